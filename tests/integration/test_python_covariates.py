"""Covariates, seasons and trends, through Python."""

import driftfield
import numpy as np
import pandas as pd
import pytest
from driftfield.sklearn import DriftEstimator
from forced_systems import DT, YEAR, compute_annual_target, make_annual_frame, make_driven_frame
from matplotlib.figure import Figure

pytestmark = pytest.mark.filterwarnings("ignore::driftfield.DriftfieldWarning")


@pytest.fixture(scope="module")
def driven():
    return driftfield.fit(make_driven_frame(), time="t", covariates="u")


@pytest.fixture(scope="module")
def annual():
    return driftfield.fit(make_annual_frame(), time="date", season="year")


def test_arrays_give_the_same_models_as_frames(driven, annual):
    frame, points = make_driven_frame(), [[0.5, 1], [-1, 0]]
    model = driftfield.fit(frame[["x", "u"]].to_numpy(), time=frame.t, covariates=["u"])
    np.testing.assert_allclose(model(points), driven(points))
    np.testing.assert_allclose(driven(points)[:, 0], [1.5, 1], atol=0.15)

    frame = make_annual_frame()
    model = driftfield.fit(frame.x.to_numpy(), time=frame.date, season="year")
    assert model.description.system.covariates[0].period == pytest.approx(YEAR)
    np.testing.assert_allclose(model(points), annual(points))


def test_points_may_be_frames_with_dates_or_the_time_of_a_solver(annual):
    points = pd.DataFrame({"date": pd.to_datetime(["2030-01-01", "2030-07-02"]), "x": 0.0})
    np.testing.assert_allclose(annual(points)[:, 0], [0.3, -0.3], atol=0.06)
    assert annual(YEAR / 2, np.zeros(1)) == pytest.approx(-0.3, abs=0.06)
    with pytest.raises(driftfield.InvalidArgument, match="'date'"):
        annual([[0.0]])


def test_the_numpy_export_agrees_inside_and_outside(driven, annual):
    points = np.array([[0.5, 1], [30, 1], [0.5, 3], [0.5, 1000]])
    for model in driven, annual:
        np.testing.assert_allclose(model.to_numpy().drift(points), model(points), atol=1e-9)


def test_paths_take_constants_series_and_dates(driven, annual):
    assert driven.integrate(0, 10, 5, covariates={"u": 1}).states[-1] == pytest.approx(2, abs=0.15)
    series = pd.Series([1, 1, -1, -1], index=[100, 105, 105.1, 110])
    fan = driven.forecast(0, 10, 5, covariates={"u": series}, seed=1)
    np.testing.assert_allclose(fan.times, [100, 105, 110])
    np.testing.assert_allclose(fan.mean[:, 0], [0, 2, -2], atol=0.2)
    assert driven.first_passage(0, 10, lower=1.5, covariates={"u": 1}, paths=50).arrived == 50
    with pytest.raises(driftfield.InvalidArgument, match="covariate 'u' has no value"):
        driven.simulate(0, 1, 1)

    paths = annual.simulate(0, 60, 60, start_time="2030-05-13", paths=200, seed=1)
    expected = compute_annual_target(["2030-07-02"])[0]
    assert paths.states[:, -1].mean() == pytest.approx(expected, abs=0.3)


def test_fixed_points_scan_a_covariate(driven):
    points = driven.fixed_points(scan="u", scan_values=[-1, 1])
    np.testing.assert_allclose([point.position[0] for point in points], [-2, 2], atol=0.15)
    assert all(
        each.restoring_rate_low < each.restoring_rate < each.restoring_rate_high for each in points
    )


def test_a_track_without_times_starts_at_0_in_fit_predict_and_append():
    x = make_annual_frame().x.to_numpy()
    model = driftfield.fit(driftfield.Track(x[:3000], id="a"), dt=1, season=YEAR)
    explicit = model.predict(x[:500], time=np.arange(500))
    np.testing.assert_allclose(model.predict(x[:500]).mean, explicit.mean)

    with pytest.raises(driftfield.InvalidArgument, match="needs the rows' times"):
        model.append(x[3000:], dt=1)
    model.append(driftfield.Track(x[3000:], id="a"), dt=1)
    whole = driftfield.fit(x, dt=1, season=YEAR)
    np.testing.assert_allclose(model([[0, 10], [1, 200]]), whole([[0, 10], [1, 200]]), rtol=1e-3)


def test_predict_and_append_find_the_covariates_by_name():
    frame = make_driven_frame()
    model = driftfield.fit(frame[:2000], time="t", covariates="u")
    later = frame[2000:][["u", "x", "t"]]
    assert np.std(model.predict(later).mean[1:, 0] - later.x[1:]) < 1.1 * 0.5 * DT**0.5
    model.append(later, time="t")
    assert model.description.rows == 4000
    assert model.description.equations[0].inputs == ["x", "u"]


def test_the_estimator_scores_held_out_rows_with_their_covariates():
    frame = make_driven_frame()
    with_input, without_input = (
        DriftEstimator(time="t", columns=["x"], covariates=covariates, order=1, noise_model="white")
        .fit(frame[:2000])
        .score(frame[2000:])
        for covariates in (["u"], None)
    )
    assert with_input > without_input + 0.05


def test_plot_and_tabulate(driven):
    assert len(driven.plot(Figure().subplots()).lines) > 0
    assert list(driven.tabulate([0, 1], [-1, 0, 1]).columns[:3]) == ["x", "u", "drift_x"]
