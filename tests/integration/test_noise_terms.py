"""Jumps, boundaries and the full diffusion matrix, through the command and Python."""

import json

import driftfield
import numpy as np
import pytest

pytestmark = pytest.mark.filterwarnings("ignore::driftfield.DriftfieldWarning")

DT = 0.02


def simulate_tracks(advance, start, row_count=1000):
    """20 tracks. `advance` maps the states, Wiener increments and a generator to new states."""
    random = np.random.default_rng(0)
    rows = [np.tile(np.array(start, dtype=float), (20, 1))]
    for _ in range(row_count):
        rows.append(advance(rows[-1], random.normal(0, DT**0.5, rows[-1].shape), random))
    return np.stack(rows, axis=1)


def advance_with_jumps(x, noise, random):
    has_jump = random.random(x.shape) < 1.5 * DT
    return x - DT * x + 0.3 * noise + has_jump * random.normal(0.4, 0.2, x.shape)


def test_every_interface_describes_the_jumps(drift):
    model = driftfield.fit(simulate_tracks(advance_with_jumps, [0.6]), dt=DT)
    jumps = model.description.equations[0].jumps
    assert jumps.rate == pytest.approx(1.5, abs=4 * jumps.rate_standard_error)
    assert jumps.mean_size == pytest.approx(0.4, abs=4 * jumps.mean_size_standard_error)
    assert sum(component.rate for component in jumps.components) == pytest.approx(jumps.rate)
    assert str(jumps) in str(model)
    # The stationary mean is the jumps' mean per unit of time, over the rate of decay.
    assert model.forecast([0], 6, 6, paths=2000).mean[-1, 0] == pytest.approx(0.6, abs=0.08)

    model.export(drift.directory / "model")
    drift("import", "m", "model")
    shown = json.loads(drift("show", "m", "--json").stdout)["equations"][0]["jumps"]
    assert (shown["rate"], shown["size_sd"]) == (jumps.rate, jumps.size_sd)
    assert "Jumps add to x1" in drift("show", "m").stdout


def test_paths_stay_above_a_fitted_wall():
    tracks = simulate_tracks(lambda x, noise, _: np.abs(x - 0.5 * DT * x + 0.4 * noise), [0.3])
    model = driftfield.fit(tracks, dt=DT)
    assert "wall" in [verdict.kind for verdict in model.description.verdicts]
    states = model.simulate([0.3], 10, 0.5, paths=200).states
    assert states.min() >= 0
    assert states.mean() == pytest.approx(tracks.mean(), rel=0.15)


def test_extinct_paths_stay_extinct():
    def advance(x, noise, _):
        return np.maximum(x - 0.3 * DT * x + 0.5 * np.sqrt(x) * noise, 0)

    model = driftfield.fit(simulate_tracks(advance, [3], row_count=600), dt=DT)
    states = model.simulate([1], 5, 0.5, paths=1000).states[..., 0]
    assert not ((states[:, :-1] == 0) & (states[:, 1:] != 0)).any()
    # Feller's extinction probability, exp(-2 k x / (s^2 (exp(k t) - 1))).
    assert np.mean(states[:, -1] == 0) == pytest.approx(np.exp(-2.4 / np.expm1(1.5)), abs=0.15)


def test_numpy_functions_have_the_state_dependent_correlation():
    def advance(x, noise, _):
        second = np.tanh(x[:, 0]) * noise[:, 0] + noise[:, 1] / np.cosh(x[:, 0])
        return x - DT * x + np.column_stack([noise[:, 0], second])

    model = driftfield.fit(simulate_tracks(advance, [0, 0]), dt=DT)
    assert model.description.equations[1].state_dependent_correlation
    points = np.geomspace(0.01, 30, 500)[:, None] * np.random.default_rng(0).normal(size=(500, 2))
    expected = model.evaluate(points, diffusion=True).diffusion
    np.testing.assert_allclose(model.to_numpy().diffusion(points), expected, rtol=1e-6, atol=1e-9)
    assert model.to_numpy().diffusion([0.8, 0])[0, 1] == pytest.approx(np.tanh(0.8) / 2, abs=0.04)


def test_the_formula_has_the_terms_of_a_drift_with_jumps():
    """The constant is significant only without the error of the jumps' mean."""
    random = np.random.default_rng(0)
    for _ in range(5):
        jumps = (random.random(4000) < 0.15) * random.normal(0.3, 0.15, 4000)
        x = np.cumsum(random.normal(0.009, 0.1, 4000) + jumps)
        (equation,) = driftfield.fit(x, dt=1).description.equations
        assert equation.jumps
        assert bool(equation.terms) == (equation.drift_formula.sympy != "0")
