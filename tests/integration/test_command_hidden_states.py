"""Second-order models, measurement models, `predict` and `smooth`, through the command."""

import io
import json

import numpy as np
import pytest
from harness import Command
from hidden_systems import (
    COLORED,
    DECAY,
    OSCILLATOR,
    add_measurement_noise,
    compute_log_density,
    compute_rms,
    compute_transition,
    predict_exactly,
    sample_states,
)
from systems import write_csv

DT = 0.1
NOISE_SD = 0.05
FIRST_ORDER = "--order", 1, "--noise-model", "white"


def parse_table(result):
    return np.atleast_1d(np.genfromtxt(io.StringIO(result.stdout), delimiter=",", names=True))


def fit_table(drift, columns, *flags, id="m"):
    write_csv(drift.directory / "data.csv", columns, np.column_stack([*columns.values()]))
    return json.loads(drift("fit", id, "data.csv", "--json", *flags).stdout)


def run_on_table(drift, command, id, columns, *flags):
    write_csv(drift.directory / "new.csv", columns, np.column_stack([*columns.values()]))
    return parse_table(drift(command, id, "new.csv", *flags))


def expect_terms(equation, expected):
    terms = {term["term"]: term for term in equation["terms"]}
    assert terms.keys() == expected.keys()
    for name, value in expected.items():
        assert abs(terms[name]["coefficient"] - value) <= 4 * terms[name]["standard_error"]


def observe_oscillator(row_count, seed):
    """Returns the true states, and a table of frame numbers and noisy positions."""
    states = sample_states(OSCILLATOR, row_count, DT, seed)
    positions = add_measurement_noise(states[:, 0], NOISE_SD, seed + 100)
    return states, {"frame": np.arange(row_count), "x": positions}


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """A command whose store holds the model `spring`. Tests must not modify it."""
    drift = Command(tmp_path_factory.mktemp("fitted"))
    _, columns = observe_oscillator(6000, seed=0)
    fit_table(drift, columns, "--time", "frame", "--time-scale", "1/10", id="spring")
    return drift


def test_positions_alone_give_the_force(fitted, drift):
    model = json.loads(fitted("show", "spring", "--json").stdout)
    assert model["order"] == 2
    assert [coordinate["name"] for coordinate in model["coordinates"]] == ["x", "x_dot"]
    position, velocity = model["equations"]
    expect_terms(velocity, {"x": -4, "x_dot": -1})
    assert velocity["mean_diffusion"] == pytest.approx(2, rel=0.15)
    assert position["measurement_variance"] == pytest.approx(NOISE_SD**2, rel=0.15)
    assert position["noise_correlation_time"] == 0
    assert " ".join(model["selection"].split()[:3]) in fitted("show", "spring").stdout

    point = "x,x_dot\n0.5,1"
    values = parse_table(fitted("eval", "spring", "-", "--se", "--diffusion", input=point))
    assert values["drift_x"] == pytest.approx(1) and values["diffusion_x"] == 0
    assert abs(values["drift_x_dot"] + 3) < 4 * values["se_x_dot"]

    # Positions alone are nearly as informative as exact positions and velocities.
    states, _ = observe_oscillator(6000, seed=0)
    fit_table(drift, {"x": states[:, 0], "x_dot": states[:, 1]}, "--dt", DT)
    reference = parse_table(drift("eval", "m", "-", "--se", input=point))
    assert 1 < values["se_x_dot"] / reference["se_x_dot"] < 1.5


def test_second_order_dynamics(fitted):
    result = fitted("fixed-points", "spring")
    (point,) = parse_table(result)
    assert "stable spiral" in result.stdout and "established" in result.stdout
    assert abs(point["x"]) < 4 * point["se_x"] + 1e-9 and point["x_dot"] == 0
    assert point["period"] == pytest.approx(2 * np.pi / np.sqrt(3.75), rel=0.05)
    flags = "--from", "0,0", "--duration", 10, "--step", 10, "--paths", 4000
    assert np.var(parse_table(fitted("simulate", "spring", *flags))["x"][1::2]) == pytest.approx(
        0.5, rel=0.2
    )


@pytest.mark.parametrize(
    "arguments, text",
    [
        (("eval", "spring", "-"), "x\n0.5\n"),
        (("eval", "spring", "-"), "0.5\n"),
        (("eval", "spring", "-", "--columns", "a"), "a,b\n0.5,1\n"),
        (("integrate", "spring", "--starts", "-", "--duration", 1, "--step", 1), "x\n0.5\n"),
        (("simulate", "spring", "--from", 0.5, "--duration", 1, "--step", 1), ""),
    ],
)
def test_positions_without_velocities_are_rejected(fitted, arguments, text):
    message = fitted.expect_failure(*arguments, input=text)
    assert "x_dot" in message and "--order 1" in message


def test_predictions_match_the_true_filter(fitted):
    _, columns = observe_oscillator(1000, seed=1)
    columns["x"][5::7] = np.nan
    table = run_on_table(fitted, "predict", "spring", columns)
    mean, sd = predict_exactly(OSCILLATOR, columns["x"], DT, NOISE_SD)
    assert compute_rms((table["predicted_x"] - mean)[5:] / sd[5:]) < 0.1
    assert table["sd_x"][5:] == pytest.approx(sd[5:], rel=0.1)
    expected = compute_log_density(columns["x"], table["predicted_x"], table["sd_x"])
    np.testing.assert_allclose(table["log_likelihood"], expected, atol=1e-6)


def test_a_lead_ignores_the_latest_rows(fitted):
    _, columns = observe_oscillator(60, seed=2)
    with_lead = run_on_table(fitted, "predict", "spring", columns, "--lead", 5)[-1]
    columns["x"][-5:] = np.nan
    with_gap = run_on_table(fitted, "predict", "spring", columns)[-1]
    assert with_lead["predicted_x"] == pytest.approx(with_gap["predicted_x"], abs=1e-3)
    assert with_lead["sd_x"] == pytest.approx(with_gap["sd_x"], rel=1e-3)


def test_smoothing_recovers_the_states_within_their_errors(fitted):
    states, columns = observe_oscillator(2000, seed=3)
    table = run_on_table(fitted, "smooth", "spring", columns)
    assert table.dtype.names == ("x", "x_dot", "se_x", "se_x_dot")
    assert compute_rms(table["x"] - states[:, 0]) < 0.75 * NOISE_SD
    for index, name in enumerate(["x", "x_dot"]):
        z_scores = (table[name] - states[:, index]) / table[f"se_{name}"]
        assert compute_rms(z_scores) == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("command", ["predict", "smooth"])
def test_output_follows_the_order_of_the_file(fitted, command):
    tracks = [observe_oscillator(50, seed)[1] | {"track": np.full(50, seed)} for seed in (4, 5)]
    columns = {name: np.concatenate([track[name] for track in tracks]) for name in tracks[0]}
    in_order = run_on_table(fitted, command, "spring", columns)

    order = np.random.default_rng(0).permutation(100)
    shuffled = {name: np.append(values[order], 4) for name, values in columns.items()}
    shuffled["frame"] = np.append(shuffled["frame"][:-1], np.nan)
    table = run_on_table(fitted, command, "spring", shuffled)
    for name in table.dtype.names:
        np.testing.assert_allclose(table[name], [*in_order[name][order], np.nan], rtol=1e-9)


def test_flags_override_the_column_roles(fitted):
    _, columns = observe_oscillator(50, seed=6)
    expected = run_on_table(fitted, "predict", "spring", columns)["predicted_x"]
    for other_columns, flags in [
        ({"y": columns["x"]}, ["--dt", DT, "--columns", "y"]),
        ({"s": DT * columns["frame"], "x": columns["x"]}, ["--time", "s", "--time-scale", 1]),
    ]:
        table = run_on_table(fitted, "predict", "spring", other_columns, *flags)
        assert table["predicted_x"] == pytest.approx(expected, abs=1e-9)


def test_predict_keeps_the_direction_and_skips_lost_frames(drift):
    values = sample_states(DECAY, 3000, DT)[:, 0]
    columns = {"age": np.arange(3000), "x": values}
    fit_table(drift, columns, "--time", "age", "--time-scale", DT, "--backward", *FIRST_ORDER)
    table = run_on_table(drift, "predict", "m", columns)
    assert compute_rms(table["predicted_x"][:-1] - np.exp(-DT) * values[1:]) < 0.03

    frames = np.delete(np.arange(40), [20, 21])
    flags = "--dt", DT, "--backward=false"
    table = run_on_table(drift, "predict", "m", {"frame": frames, "x": values[frames]}, *flags)
    assert len(table) == 38
    assert table["sd_x"][20] == pytest.approx(
        np.sqrt(compute_transition(DECAY, 3 * DT)[1][0, 0]), 0.1
    )


def test_export_and_append_keep_a_second_order_model(fitted, drift):
    fitted("export", "spring", drift.directory / "spring.drift")
    drift("import", "spring", "spring.drift")
    _, columns = observe_oscillator(2000, seed=7)
    np.testing.assert_array_equal(
        run_on_table(drift, "smooth", "spring", columns),
        run_on_table(fitted, "smooth", "spring", columns),
    )
    append = "fit", "spring", "new.csv", "--dt", DT, "--append"
    assert "order is 2" in drift.expect_failure(*append, "--order", 1)
    model = json.loads(drift(*append, "--order", 2, "--json").stdout)
    assert (model["order"], model["rows"]) == (2, 8000)
    expect_terms(model["equations"][1], {"x": -4, "x_dot": -1})


def test_error_bars_get_a_fitted_scale(drift):
    errors = np.random.default_rng(1).uniform(0.05, 0.4, 4000)
    values = add_measurement_noise(sample_states(DECAY, 4000, DT)[:, 0], 2 * errors)
    rows = np.column_stack([DT * np.arange(4000), values, errors])
    np.savetxt(drift.directory / "data.txt", rows)
    flags = "--time", 1, "--columns", 2, "--measurement-error", "2=3", "--json"
    (equation,) = json.loads(drift("fit", "m", "data.txt", *flags).stdout)["equations"]
    assert equation["measurement_error_scale"] == pytest.approx(2, rel=0.1)
    assert equation["mean_diffusion"] == pytest.approx(1, rel=0.15)
    table = parse_table(drift("predict", "m", "data.txt"))
    for part in errors < 0.15, errors > 0.3:
        z_scores = (values - table["predicted_x2"]) / table["sd_x2"]
        assert compute_rms(z_scores[part]) == pytest.approx(1, abs=0.1)
    assert (
        json.loads(drift("fit", "m", "data.txt", "--time", 1, "--append", "--json").stdout)["rows"]
        == 8000
    )

    rows[17, 2] = -0.1
    np.savetxt(drift.directory / "data.txt", rows)
    assert "line 18" in drift.expect_failure("fit", "negative", "data.txt", *flags)


def test_one_error_column_may_serve_two_coordinates(drift):
    errors = np.random.default_rng(1).uniform(0.1, 0.6, 2000)
    columns = {"error": errors} | {
        name: add_measurement_noise(sample_states(DECAY, 2000, DT, seed)[:, 0], errors, seed + 9)
        for seed, name in enumerate("xy")
    }
    flags = "--measurement-error", "y=error", "--measurement-error", "x=error"
    model = fit_table(drift, columns, "--dt", DT, *flags)
    scales = [equation["measurement_error_scale"] for equation in model["equations"]]
    assert scales == pytest.approx([1, 1], rel=0.15)


def test_rows_may_hold_some_of_the_coordinates(drift):
    columns = {name: sample_states(DECAY, 4000, DT, seed)[:, 0] for seed, name in enumerate("xy")}
    columns["x"][::2] = columns["y"][1::2] = np.nan
    model = fit_table(drift, columns, "--dt", DT)
    assert (model["partial_rows"], model["read"]["used"]) == (4000, 4000)
    for equation in model["equations"]:
        expect_terms(equation, {equation["subject"]: -1})


def test_an_exposure_corrects_the_diffusion(drift):
    means = sample_states(DECAY, 60_000, DT / 20).reshape(-1, 20).mean(axis=1)
    flags = "--dt", DT, "--exposure", "1/10", "--measurement-sd", "x=0"
    model = fit_table(drift, {"x": means}, *flags)
    assert model["exposure"] == DT
    assert model["equations"][0]["measurement_variance"] == 0
    assert model["equations"][0]["mean_diffusion"] == pytest.approx(1, rel=0.1)
    assert "0.2" in drift.expect_failure("fit", "long", "data.csv", "--dt", DT, "--exposure", 0.2)


def test_colored_noise_enters_simulations(drift):
    values = sample_states(COLORED, 10_000, DT)[:, 0]
    model = fit_table(drift, {"x": values}, "--dt", DT, "--noise-model", "colored")
    assert model["order"] == 1
    assert model["equations"][0]["noise_correlation_time"] == pytest.approx(0.25, rel=0.3)
    flags = "--from", 0, "--duration", 10, "--step", 10, "--paths", 4000
    final_states = parse_table(drift("simulate", "m", *flags))["x"][1::2]
    assert np.var(final_states) == pytest.approx(0.2, rel=0.2)


@pytest.mark.parametrize(
    "names, flags, expected",
    [
        ("x", ["--order", 3], "--order"),
        ("x", ["--order", 2, "--noise-model", "colored"], "colored noise"),
        ("x", ["--order", 2, "--method", "paper"], "paper"),
        ("x", ["--exposure", -1], "exposure"),
        ("x", ["--measurement-sd", "x=-1"], "'x'"),
        ("x", ["--measurement-sd", "z=1"], "'z'"),
        ("x", ["--measurement-error", "x"], "COORDINATE=COLUMN"),
        ("x e", ["--measurement-error", "x=e", "--measurement-sd", "x=1"], "both"),
        ("x e", ["--columns", "x,e", "--measurement-error", "x=e"], "already a coordinate"),
        ("x e", ["--measurement-error", "e=x", "--measurement-error", "x=e"], "none of the"),
        ("x x_dot", ["--order", 2], "x_dot"),
        ("x y", ["--ring=0", "--exposure", DT], "structure"),
        ("a b c d e", ["--order", 2], "limit with order 2 is 4"),
        ("a b c d e f g", ["--measurement-sd", "a=1"], "is 6"),
    ],
)
def test_unsupported_options_are_rejected(drift, names, flags, expected):
    rows = np.random.default_rng(0).uniform(size=(100, len(names.split())))
    write_csv(drift.directory / "data.csv", names.split(), rows)
    assert expected in drift.expect_failure("fit", "m", "data.csv", "--dt", DT, *flags)


@pytest.mark.parametrize("flags", [[], ["--method", "paper"], ["--ring=0"]])
def test_the_first_order_options_are_always_accepted(drift, flags):
    columns = {name: observe_oscillator(500, seed)[1]["x"] for seed, name in enumerate("xy")}
    model = fit_table(drift, columns, "--dt", DT, *FIRST_ORDER, "--exposure", 0, *flags)
    assert (model["order"], model["dimension"]) == (1, 2)
    drift("fit", "m", "data.csv", "--dt", DT, "--append", *FIRST_ORDER)
