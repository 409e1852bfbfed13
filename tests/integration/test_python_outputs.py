"""What Python makes of a model: NumPy code, frames, HTML and plots."""

import io
import pickle
import subprocess
import sys
import tarfile
from functools import cache

import driftfield
import numpy as np
import pandas as pd
import pytest
from harness import ROOT
from matplotlib.figure import Figure
from systems import hopf, lorenz63, lorenz96, simulate, soft_well, thomas

pytestmark = pytest.mark.filterwarnings("ignore::driftfield.DriftfieldWarning")

DT = 0.05


def simulate_tracks(drift, dimension, noise, rows=400, dt=DT):
    return simulate(drift, np.random.default_rng(1).normal(size=(20, dimension)), rows, dt, noise)


def radial_bump(x):
    return -x + 6 * x * np.exp(-np.sum(x * x, axis=-1, keepdims=True))


CASES = {
    "polynomial": lambda: (simulate_tracks(hopf, 2, 0.3), {"columns": ["x", "y"]}),
    "spline": lambda: (simulate_tracks(soft_well, 1, 1.0, rows=3000), {}),
    "state-dependent noise": lambda: (np.exp(simulate_tracks(np.negative, 1, 1.0)), {}),
    "correlated noise": lambda: (simulate_tracks(np.negative, 2, 1.0) @ [[1, 0.8], [0, 1]], {}),
    "kernels": lambda: (simulate_tracks(radial_bump, 2, 1.0, rows=2000), {}),
    "paper": lambda: (simulate_tracks(hopf, 2, 0.3, rows=100), {"method": "paper"}),
    "angle": lambda: (simulate_tracks(thomas, 2, 1.0) * [1, 2], {"periodic": {"x2": 4 * np.pi}}),
    "chaos": lambda: (simulate_tracks(lorenz63, 3, 0.5, dt=0.01), {"dt": 0.01}),
    "many inputs": lambda: (simulate_tracks(lambda x: np.roll(x, 1, -1) - 2 * x, 12, 1.0), {}),
    "ring": lambda: (
        simulate_tracks(lorenz96, 8, 0.2, rows=200, dt=0.01),
        {"dt": 0.01, "ring": [-2, -1, 0, 1]},
    ),
}


@cache
def fit_case(name):
    tracks, options = CASES[name]()
    return driftfield.fit(tracks, **{"dt": DT} | options), np.concatenate(tracks)


def assert_equals_evaluate(model, states):
    """Compares at points near to and far from `states`. Returns which are inside the data."""
    random = np.random.default_rng(0)
    scales = np.geomspace(0.01, 30, 3000)[:, None] * states.std(axis=0)
    points = random.choice(states, len(scales)) + scales * random.normal(size=scales.shape)
    expected, standalone = model.evaluate(points, diffusion=True), model.to_numpy()
    np.testing.assert_allclose(standalone.drift(points), expected.drift, rtol=1e-8, atol=1e-8)
    np.testing.assert_allclose(standalone.diffusion(points), expected.diffusion, rtol=1e-8)
    assert standalone.drift(points[0]).shape == points[0].shape
    return expected.inside


@pytest.mark.parametrize("name", CASES)
def test_numpy_functions_equal_evaluate_inside_and_outside_the_data(name):
    inside = assert_equals_evaluate(*fit_case(name))
    assert inside.any() and not inside.all()


def test_numpy_functions_cover_every_stored_field(server, tmp_path):
    with tarfile.open(ROOT / "tests/data/format-1/all-fields/models.tar.xz") as archive:
        files = [
            archive.extractfile(each).read() for each in archive if each.name.endswith(".model")
        ]
    assert files
    with driftfield.Client(server.address) as client:
        for file in files:
            (tmp_path / "model").write_bytes(file)
            model = client.import_model("m", tmp_path / "model", replace=True)
            assert_equals_evaluate(model, model.description.sample)


def test_an_exported_module_needs_only_numpy(tmp_path):
    names = ["x'''\"\"\"); raise SystemExit(1) #\\", "é {y}"]
    model = driftfield.fit(simulate_tracks(hopf, 2, 0.3), dt=DT, columns=names)
    model.export_numpy(tmp_path / "fitted.py")
    script = f"""
import sys, fitted
assert fitted.coordinates == {names!a} and "driftfield" not in sys.modules
print(*fitted.drift([0.5, 0.5]), *fitted.diffusion([0.5, 0.5]).ravel())
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    expected = model.evaluate([0.5, 0.5], diffusion=True)
    actual = np.array(output.split(), dtype=float)
    np.testing.assert_allclose(actual, [*expected.drift, *expected.diffusion.ravel()], rtol=1e-8)


def test_frames_equal_the_commands_tables(drift, tmp_path):
    model, _ = fit_case("polynomial")
    model.export(tmp_path / "model")
    drift("import", "m", "model")
    table = model.tabulate([-1, 0, 3], [0.5, 1])
    assert table[["x", "y"]].to_numpy()[:3].tolist() == [[-1, 0.5], [-1, 1], [0, 0.5]]
    table[["x", "y"]].to_csv(tmp_path / "points.csv", index=False)
    evaluation = model.evaluate(table, standard_errors=True, jacobians=True)
    path = "m", "--from", "1,0", "--duration", 1, "--step", 0.25
    ensemble, options = (*path, "--paths", 3, "--seed", 1), {"paths": 3, "seed": 1}
    for frame, arguments in [
        (table, ("eval", "m", "points.csv", "--full-diffusion")),
        (evaluation.to_frame(), ("eval", "m", "points.csv", "--se", "--jacobian")),
        (model.integrate([1, 0], 1, 0.25).to_frame(), ("integrate", *path)),
        (model.simulate([1, 0], 1, 0.25, **options).to_frame(), ("simulate", *ensemble)),
        (model.forecast([1, 0], 1, 0.25, **options).to_frame(), ("simulate", *ensemble, "--fan")),
        (
            model.first_passage([1, 0], 1, lower=[-np.inf, 0.5], **options).to_frame(),
            ("simulate", *ensemble, "--until", "y>0.5"),
        ),
    ]:
        expected = pd.read_csv(io.StringIO(drift(*arguments).stdout))
        assert set(expected) - set(frame) <= {"x", "y", "diffusion_y_x"}
        np.testing.assert_allclose(frame.astype(float), expected[frame.columns], atol=1e-12)
    assert pickle.loads(pickle.dumps(evaluation)).to_frame().equals(evaluation.to_frame())
    terms = model.description.to_frame().set_index(["subject", "term"])
    assert terms.coefficient["y", "x"] == pytest.approx(1, abs=0.1)


def test_forecast_many_equals_separate_forecasts():
    model, _ = fit_case("polynomial")
    fans = model.forecast_many(pd.DataFrame({"y": [0, 1], "x": [1, 0]}), 1, 0.5, seed=2)
    for fan, start in zip(fans, [[1, 0], [0, 1]], strict=True):
        np.testing.assert_array_equal(fan.mean, model.forecast(start, 1, 0.5, seed=2).mean)


def test_notebook_html_shows_equations_and_verdicts_as_text():
    tracks = simulate_tracks(np.negative, 1, 1.0)
    noisy = tracks + np.random.default_rng(0).normal(0, 0.2, tracks.shape)
    model = driftfield.fit(noisy, dt=DT, columns=["<img src=a>"])
    html = model._repr_html_()
    assert "<img" not in html and ") &lt;img src=a&gt;</td>" in html
    assert html.count("<li>") == len(model.description.verdicts) > 0


def test_report_is_the_commands_page(start_server, tmp_path):
    token = "0123456789abcdef0123"
    server = start_server(env={"DRIFT_TOKEN": token})
    with driftfield.Client(server.address, token=token) as client:
        model = client.fit("m", simulate_tracks(np.negative, 1, 1.0), dt=DT, columns=["height"])
        page = model.report(tmp_path / "report.html")
        client.delete("m")
        with pytest.raises(driftfield.Error, match="cannot render the report"):
            model.report()
    assert page.lower().startswith("<!doctype html") and "height" in page
    assert (tmp_path / "report.html").read_text() == page
    assert page._repr_html_().count("<") == 2


def test_plot_draws_the_drift_and_the_residuals():
    model, _ = fit_case("spline")
    drift_axes, histogram_axes, lag_axes = model.plot(Figure().subplots(1, 3))
    x, y = drift_axes.lines[0].get_data()
    assert np.isfinite(y).mean() > 0.5
    np.testing.assert_allclose(y[np.isfinite(y)], model(x[np.isfinite(y)]))
    density, edges, _ = histogram_axes.patches[0].get_data()
    assert density @ np.diff(edges) == pytest.approx(1, abs=0.01)
    assert np.abs(lag_axes.lines[0].get_ydata()).max() < 0.05


@pytest.mark.parametrize("name", ["polynomial", "paper", "chaos", "ring"])
def test_plot_draws_a_plane(name):
    model, _ = fit_case(name)
    figure, plane = Figure(), model.coordinates[1::-1]
    drift_axes = model.plot(figure.subplots(1, 3), plane=plane)[0]
    assert [drift_axes.get_xlabel(), drift_axes.get_ylabel()] == plane and drift_axes.collections
    figure.savefig(io.BytesIO())
    with pytest.raises(driftfield.InvalidArgument, match="plane"):
        model.plot(figure.subplots(), plane=["nothing", plane[0]])
