"""Second-order models, measurement models, `predict`, `smooth` and the scikit-learn estimator."""

import io
import pickle

import driftfield
import numpy as np
import pandas as pd
import pytest
from driftfield.sklearn import DriftEstimator
from hidden_systems import (
    COLORED,
    DECAY,
    OSCILLATOR,
    add_measurement_noise,
    compute_log_density,
    compute_rms,
    predict_exactly,
    sample_states,
)
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit, cross_val_score

pytestmark = pytest.mark.filterwarnings("ignore::driftfield.DriftfieldWarning")

DT = 0.1
NOISE_SD = 0.05


def observe_oscillator(row_count, seed):
    """Returns the true states, and a frame of frame numbers and noisy positions."""
    states = sample_states(OSCILLATOR, row_count, DT, seed)
    positions = add_measurement_noise(states[:, 0], NOISE_SD, seed + 100)
    return states, pd.DataFrame({"frame": np.arange(row_count), "x": positions})


@pytest.fixture(scope="module")
def model():
    return driftfield.fit(observe_oscillator(6000, seed=0)[1], time="frame", dt=DT)


def test_positions_alone_give_the_force(model):
    assert (model.description.order, model.coordinates) == (2, ["x", "x_dot"])
    assert model.description.selection in str(model)
    values = model.evaluate([[0.5, 1]], standard_errors=True, diffusion=True)
    assert abs(values.drift[0, 1] + 3) < 4 * values.standard_errors[0, 1]
    # Positions alone are nearly as informative as exact positions and velocities.
    reference = driftfield.fit(observe_oscillator(6000, seed=0)[0], dt=DT)
    reference_errors = reference.evaluate([[0.5, 1]], standard_errors=True).standard_errors
    assert 1 < values.standard_errors[0, 1] / reference_errors[0, 1] < 1.5
    assert list(model(0.0, [0.5, 1])) == list(values.drift[0])
    assert values.diffusion[0, 0, 0] == model.to_numpy().diffusion([0.5, 1])[0, 0] == 0


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model(0.5),
        lambda model: model([0.5, 1]),
        lambda model: model(np.zeros((5, 1))),
        lambda model: model(np.zeros(5)),
        lambda model: model(0.0, [0.5]),
        lambda model: model.evaluate(pd.DataFrame({"x": [0.5, 1]})),
        lambda model: model.simulate([0.5], 1, 1),
        lambda model: model.tabulate([0, 1]),
    ],
)
def test_positions_without_velocities_are_rejected(model, call):
    with pytest.raises(driftfield.InvalidArgument, match="x_dot.*order=1"):
        call(model)


def test_predictions_match_the_true_filter(model):
    _, frame = observe_oscillator(1000, seed=1)
    frame.loc[5::7, "x"] = np.nan
    prediction = model.predict(frame)
    mean, sd = predict_exactly(OSCILLATOR, frame.x, DT, NOISE_SD)
    assert compute_rms((prediction.mean[:, 0] - mean)[5:] / sd[5:]) < 0.1
    assert prediction.sd[5:, 0] == pytest.approx(sd[5:], rel=0.1)
    assert [*prediction.to_frame()] == ["predicted_x", "sd_x", "log_likelihood"]
    assert (model.predict(frame, lead=5).sd[9:] > 2 * prediction.sd[9:].min()).all()


def test_smoothing_recovers_the_velocity_within_its_errors(model):
    states, frame = observe_oscillator(2000, seed=3)
    smoothing = pickle.loads(pickle.dumps(model)).smooth(frame)
    z_scores = (smoothing.states - states) / smoothing.standard_errors
    assert compute_rms(z_scores[:, 1]) == pytest.approx(1, abs=0.12)


def test_every_form_of_data_gives_the_same_rows(model, tmp_path):
    frames = [observe_oscillator(40, seed)[1].assign(track=seed) for seed in (4, 5)]
    arrays = [frame[["x"]].to_numpy() for frame in frames]
    expected = np.concatenate([model.smooth(frame).states for frame in frames])
    joined = pd.concat(frames, ignore_index=True)
    joined.to_csv(tmp_path / "tracks.csv", index=False)
    for data, options in [
        (frames, {}),
        (joined, {}),
        (tmp_path / "tracks.csv", {}),
        (iter([joined[:50], joined[50:]]), {}),
        (arrays, {"dt": DT}),
        (np.array(arrays), {"time": np.arange(40)}),
        ([frames[0], driftfield.Track(arrays[1], dt=DT)], {}),
        (joined.rename(columns={"x": "y"}), {"columns": ["y"]}),
    ]:
        np.testing.assert_allclose(model.smooth(data, **options).states, expected, atol=1e-9)

    order = np.random.default_rng(0).permutation(80)
    no_time = pd.DataFrame({"frame": [np.nan], "x": [0.0], "track": [4]})
    states = model.smooth(pd.concat([no_time, joined.iloc[order]], ignore_index=True)).states
    np.testing.assert_allclose(states, [[np.nan] * 2, *expected[order]], atol=1e-9)


def test_the_command_reads_files_as_python_read_the_frame(model, drift):
    _, frame = observe_oscillator(100, seed=6)
    model.export(drift.directory / "spring.drift")
    drift("import", "spring", "spring.drift")
    output = drift("predict", "spring", "-", input=frame.to_csv(index=False)).stdout
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(output)), model.predict(frame).to_frame())


def test_an_append_reads_the_positions(model):
    copy = pickle.loads(pickle.dumps(model))
    copy.append(observe_oscillator(1000, seed=7)[1].x.to_numpy(), dt=DT)
    assert (copy.description.order, copy.info.rows) == (2, 7000)


@pytest.mark.parametrize("as_frame", [True, False])
def test_error_bars_get_a_fitted_scale(as_frame):
    errors = np.random.default_rng(1).uniform(0.05, 0.4, 4000)
    values = add_measurement_noise(sample_states(DECAY, 4000, DT)[:, 0], 2 * errors)
    data = np.column_stack([values, errors])
    data = pd.DataFrame({"error": errors, "x1": values}) if as_frame else data
    model = driftfield.fit(data[:3000], dt=DT, measurement_error={"x1": "error"})
    model.append(data[3000:], dt=DT)
    assert model.coordinates == ["x1"]
    assert model.description.equations[0].measurement_error_scale == pytest.approx(2, rel=0.1)
    prediction = model.predict(data)
    z_scores = (values - prediction.mean[:, 0]) / prediction.sd[:, 0]
    assert compute_rms(z_scores[errors > 0.3]) == pytest.approx(1, abs=0.1)


def test_options_override_the_selection():
    values = sample_states(COLORED, 5000, DT)[:, 0]
    options = {"noise_model": "colored", "exposure": 0, "measurement_sd": {"x1": 0}}
    (equation,) = driftfield.fit(values, dt=DT, **options).description.equations
    assert equation.noise_correlation_time == pytest.approx(0.25, rel=0.4)
    assert equation.measurement_variance == 0
    (equation,) = driftfield.fit(values, dt=DT, order=1, noise_model="white").description.equations
    assert equation.noise_correlation_time == 0


@pytest.mark.parametrize(
    "options, expected",
    [
        ({"order": 3}, "order"),
        ({"order": 1.5}, "order"),
        ({"noise_model": "pink"}, "noise_model"),
        ({"exposure": "long"}, "exposure"),
        ({"measurement_sd": 0.1}, "measurement_sd"),
        ({"measurement_sd": {"y": 1}}, "'y'"),
        ({"measurement_error": {"y": "error"}}, "measurement_error"),
        ({"measurement_error": {"x1": np.ones(100)}}, "measurement_error"),
    ],
)
def test_invalid_options_are_rejected(options, expected):
    with pytest.raises(driftfield.InvalidArgument, match=expected):
        driftfield.fit(np.random.default_rng(0).uniform(size=(100, 2)), dt=DT, **options)


def test_the_estimator_scores_the_held_out_log_likelihood():
    _, frame = observe_oscillator(3000, seed=8)
    splits = TimeSeriesSplit(2)
    estimator = clone(DriftEstimator(dt=DT, columns=["x"]))
    with pytest.raises(NotFittedError):
        estimator.score(frame)
    scores = cross_val_score(estimator, frame, cv=splits, error_score="raise")
    for score, (_, test) in zip(scores, splits.split(frame), strict=True):
        values = frame.x[test]
        expected = compute_log_density(values, *predict_exactly(OSCILLATOR, values, DT, NOISE_SD))
        assert score == pytest.approx(expected.mean(), abs=0.02)


def test_a_grid_search_prefers_the_true_order():
    values = observe_oscillator(2000, seed=9)[1][["x"]].to_numpy()
    estimator = DriftEstimator(dt=DT, noise_model="white")
    search = GridSearchCV(estimator, {"order": [1, 2]}, cv=TimeSeriesSplit(2), error_score="raise")
    assert search.fit(values).best_params_ == {"order": 2}
    assert search.predict(values).shape == values.shape


def test_slowly_varying_noise_does_not_bias_a_fast_friction():
    """dv = -(10 v + x) dt + exp(u) dW in 20 tracks, where u has the correlation time 2."""
    random, substep = np.random.default_rng(3), 0.002
    x, v, u = np.zeros((3, 20))
    rows = []
    for _ in range(300):
        rows.append(x)
        for first, second in np.sqrt(substep) * random.standard_normal((50, 2, 20)):
            x, v = x + substep * v, v - substep * (10 * v + x) + np.exp(u) * first
            u = u - substep * u / 2 + 0.5 * second
    model = driftfield.fit([track[:, None] for track in np.transpose(rows)], dt=DT, order=2)
    speed = 0.3  # About the velocity's standard deviation.
    forces = model(np.array([[0, -speed], [0, speed]]))[:, 1]
    assert (forces[0] - forces[1]) / (2 * speed) == pytest.approx(10, rel=0.25)


def test_a_trajectory_passes_between_the_rows_of_a_fast_transient():
    """A damped rotation of (x, y), and a z that decays within a few rows."""
    times = 0.06 * np.arange(200)
    radius = 2 * np.exp(-times / 2)
    states = np.column_stack(
        [radius * np.cos(5 * times), radius * np.sin(5 * times), np.exp(-20 * times)]
    )
    states[:, 2] += 0.005 * states[:, 0]
    path = driftfield.fit(states, dt=0.06).integrate(states[0], times[-1], 0.06)
    assert path.states == pytest.approx(states, abs=0.02)
