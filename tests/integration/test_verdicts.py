"""Every estimator gives the verdicts, and results that rest on a model repeat them."""

import driftfield
import numpy as np
import pandas as pd
import pytest
from forced_systems import make_annual_frame, relax_toward


def make_independent_values():
    """Sampled so coarsely that the rate has only a lower bound."""
    return np.random.default_rng(0).standard_normal((2000, 1))


def test_commands_repeat_verdicts_and_establish_no_fixed_point(drift, tmp_path):
    path = tmp_path / "values.npy"
    np.save(path, make_independent_values())
    drift("fit", "m", path, "--dt", 1)
    result = drift("fixed-points", "m")
    assert "uncertain" in result.stdout and "established" not in result.stdout
    for stderr in result.stderr, drift("eval", "m", path).stderr:
        assert "the model has the verdict coarse_sampling: The sampling is coarse" in stderr


def test_python_queries_warn_of_verdicts():
    with pytest.warns(driftfield.DriftfieldWarning, match="coarse"):
        model = driftfield.fit(make_independent_values(), dt=1)
    for query in lambda: model.evaluate([[0.0]]), lambda: model.simulate([0.0], 1, 0.5):
        with pytest.warns(driftfield.DriftfieldWarning, match="rests on a model.*coarse"):
            query()


def get_messages(data, **options):
    with pytest.warns(driftfield.DriftfieldWarning):
        verdicts = driftfield.fit(data, **options).description.verdicts
    return " ".join(verdict.message for verdict in verdicts)


def test_given_equations_report_an_undeclared_season():
    frame = make_annual_frame()
    assert "--season 36" in get_messages(frame, time="date", drift_equation="x = a - k*x")


def test_groups_report_a_conserved_sum():
    x, y = (relax_toward(np.zeros(3000), 1, 0.05, 0.7, seed) for seed in (1, 2))
    frame = pd.DataFrame({"x": x, "y": y, "z": 5 - x - y, "line": np.arange(3000) // 1500})
    assert "conserve" in get_messages(frame, dt=0.05, group="line")


def test_given_equations_report_a_deadband():
    x, rows = relax_toward(np.zeros(200_000), 1, 0.002, 0.7, 1), [0]
    for row, value in enumerate(x):
        if abs(value - x[rows[-1]]) > 0.3:
            rows.append(row)
    frame = pd.DataFrame({"t": 0.002 * np.array(rows), "x": x[rows]})
    assert "recorded whenever x" in get_messages(frame, time="t", drift_equation="x = a - k*x")
