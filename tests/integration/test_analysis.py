"""Intervals, posterior draws, landscapes and the Markov test, through the command and Python."""

import io
import json

import driftfield
import numpy as np
import pandas as pd
import pytest
from harness import ROOT, Command
from hidden_systems import OSCILLATOR, add_measurement_noise, sample_states
from matplotlib.figure import Figure
from systems import double_well, simulate, write_csv

pytestmark = pytest.mark.filterwarnings("ignore::driftfield.DriftfieldWarning")

CSV_OPTIONS = {"delimiter": ",", "names": True, "dtype": None, "encoding": "utf-8"}
DT = 0.05
WELL_PASSAGE_TIME = 14.33  # From -1 to 1 at D = 1/4, by quadrature.
PASSAGE = "--from", -1, "--duration", 1000, "--until", "x>1"


def read_table(result):
    return pd.DataFrame(np.atleast_1d(np.genfromtxt(io.StringIO(result.stdout), **CSV_OPTIONS)))


def assert_covers(estimate, standard_error, truth):
    assert np.all(np.abs(estimate - truth) < 3.5 * standard_error)


def rotate(state):
    x, y = np.moveaxis(state, -1, 0)
    return np.stack([-x - 1.5 * y, 1.5 * x - y], axis=-1)


def simulate_noise_induced_states():
    """V = -x and D = exp(-x^2): one stable zero, and density peaks at x^2 = log 2."""
    random, x, step = np.random.default_rng(0), np.zeros(20), 0.002
    rows = []
    for index in range(15_000):
        x = x - x * step + np.sqrt(2 * step * np.exp(-x * x)) * random.standard_normal(20)
        if index % 10 == 0:
            rows.append(x)
    return list(np.array(rows).T)


@pytest.fixture(scope="module")
def client(server):
    with driftfield.Client(server.address) as client:
        yield client


@pytest.fixture(scope="module")
def command(server, client, tmp_path_factory):
    """The command, on a server that has the models `well`, `rotor`, `oscillator` and `induced`."""
    starts = np.tile([[-1.0], [1.0]], (5, 1))
    client.fit(
        "well", list(simulate(double_well, starts, 2000, DT, 0.5**0.5)), dt=DT, columns=["x"]
    )
    tracks = simulate(rotate, np.zeros((10, 2)), 1000, DT, 1)
    client.fit("rotor", list(tracks), dt=DT, columns=["x", "y"])
    positions = add_measurement_noise(sample_states(OSCILLATOR, 5000, 0.1)[:, :1], 0.05)
    client.fit("oscillator", positions, dt=0.1, columns=["x"], order=2)
    client.fit("induced", simulate_noise_induced_states(), dt=0.02, columns=["x"])
    return Command(tmp_path_factory.mktemp("command"), server)


def write_points(command, names, points):
    return write_csv(command.directory / "points.csv", names, points)


def test_first_passage_includes_the_error_of_the_fit(command, client):
    result = json.loads(command("simulate", "well", *PASSAGE, "--json").stdout)
    low, high = result["mean_interval"]
    assert low < WELL_PASSAGE_TIME < high < 2.5 * low
    assert result["standard_error"] > 2 * result["monte_carlo_error"]
    exact = json.loads(command("simulate", "well", *PASSAGE, "--json", "--no-fit-error").stdout)
    assert exact["mean"] == result["mean"] and exact["fit_error"] == "none"
    assert exact["standard_error"] == result["monte_carlo_error"]
    assert "with the error of the fit" in command("simulate", "well", *PASSAGE).stderr
    passage = client.get("well").first_passage([-1], 1000, lower=1, seed=0)
    assert passage.mean_interval == (low, high) and passage.summary.fit_error == "complete"


def test_eval_gives_the_errors_of_the_diffusion_and_the_jacobian(command, client):
    points = write_points(command, ["x", "y"], [[0.3, -0.2]])
    table = read_table(command("eval", "rotor", points, "--se", "--diffusion", "--jacobian"))
    assert list(table.columns[-7:-4]) == ["inside", "se_diffusion_x", "se_diffusion_y"]
    assert_covers(table.diffusion_y, table.se_diffusion_y, 0.5)
    assert_covers(table.jacobian_x_y, table.se_jacobian_x_y, -1.5)
    assert table.se_diffusion_y[0] < 0.01 and table.se_jacobian_x_y[0] < 0.2
    flags = dict.fromkeys(["standard_errors", "diffusion", "jacobians"], True)
    frame = client.get("rotor").evaluate([[0.3, -0.2]], **flags).to_frame()
    pd.testing.assert_frame_equal(frame[table.columns[-6:]], table[table.columns[-6:]])


def test_noise_parameters_have_errors(command):
    position, velocity = json.loads(command("show", "oscillator", "--json").stdout)["equations"]
    assert_covers(position["measurement_variance"], position["measurement_variance_se"], 0.05**2)
    assert position["measurement_variance_se"] < 0.1 * 0.05**2
    assert 0 < velocity["mean_diffusion_se"] < 0.1 * velocity["mean_diffusion"]
    assert position["noise_correlation_time_se"] is None


def test_fixed_points_have_intervals_for_their_time_scales(command, client):
    row = read_table(command("fixed-points", "rotor")).iloc[0]
    assert_covers(row.period, row.se_period, 2 * np.pi / 1.5)
    assert_covers(row.eigenvalue1_re, row.se_eigenvalue1_re, -1)
    assert row.relaxation_time_low < row.relaxation_time < row.relaxation_time_high < 1.5
    (point,) = client.get("rotor").fixed_points()
    assert point.period_estimate.high == row.period_high
    assert point.eigenvalue_errors[0].imag == row.se_eigenvalue1_im


def test_a_draw_is_a_model_for_queries_only(command, client):
    model = client.get("well")
    drifts = [model.draw(index)([0.5])[0] for index in range(200)]
    standard_error = model.evaluate([0.5], standard_errors=True).standard_errors.item()
    assert np.std(drifts) == pytest.approx(standard_error, rel=0.2)
    table = read_table(command("eval", "well/draws/7", write_points(command, ["x"], [0.5])))
    assert table.drift_x[0] == drifts[7]
    assert len(model.draw(3).landscape().states) == 2
    with pytest.raises(driftfield.InvalidArgument, match="can only be queried"):
        model.draw(7).export(command.directory / "draw.model")
    with pytest.raises(driftfield.InvalidArgument, match="can only be queried"):
        client.delete("well/draws/7")
    with pytest.raises(driftfield.InvalidArgument, match="number of a draw is '-1'"):
        model.draw(-1)


def test_density_matches_the_boltzmann_density(command, client):
    x = np.linspace(-1.4, 1.4, 15)
    table = read_table(command("density", "well", write_points(command, ["x"], [*x, np.nan, 50])))
    assert_covers(table.potential[:15], table.se_potential[:15], (x * x - 1) ** 2 + np.log(1.9737))
    assert table.se_potential[:15].max() < 0.3
    assert np.isnan(table.density[15]) and table.density[16] == 0 and not table.inside[15:].any()
    frame = client.get("well").landscape(x).to_frame()
    np.testing.assert_array_equal(frame.se_potential, table.se_potential[:15])


def test_metastable_states_and_their_transitions(command, client):
    states = read_table(command("metastable-states", "well"))
    assert_covers(states.x, states.se_x, np.array([-1, 1]))
    assert_covers(states.barrier, states.se_barrier, 1)
    assert states.established.all() and states.occupancy.sum() == pytest.approx(1)
    transitions = read_table(command("metastable-states", "well", "--transitions"))
    np.testing.assert_allclose(transitions.rate * states.dwell_time, 1)
    frame = client.get("well").landscape().states_to_frame()
    pd.testing.assert_frame_equal(frame, states.drop(columns="state"), check_dtype=False)


def test_fixed_points_refer_to_metastable_states_that_differ(command, client):
    assert "metastable-states" not in command("fixed-points", "well").stderr
    result = command("fixed-points", "induced")
    assert len(read_table(result)) == 1 and "drift metastable-states induced" in result.stderr
    with pytest.warns(driftfield.DriftfieldWarning, match="density peaks at"):
        client.get("induced").fixed_points()
    positions = [state.position[0] for state in client.get("induced").landscape().states]
    assert positions == pytest.approx([-0.83, 0.83], abs=0.15)


def test_a_second_order_density_follows_the_columns_of_the_file(command):
    covariance = np.cov(sample_states(OSCILLATOR, 100_000, 0.5, 3).T)
    for names in ["x"], ["x", "x_dot"]:
        points = write_points(command, names, np.zeros((1, len(names))))
        row = read_table(command("density", "oscillator", points)).iloc[0]
        expected = np.log(2 * np.pi * covariance.diagonal()[: len(names)]).sum() / 2
        assert_covers(row.potential, row.se_potential, expected)
        assert row.se_potential < 0.2


def test_entropy_production_tests_detailed_balance(command, client):
    result = command("entropy-production", "rotor")
    row = read_table(result).iloc[0]
    assert_covers(row.rate, row.se, 2 * 1.5**2)
    assert row.se < 0.5 and "is rejected" in result.stderr
    assert client.get("rotor").entropy_production().rate.value == row.rate
    assert client.get("oscillator").entropy_production().p_value > 0.01


def test_markov_test_accepts_inertia_only_in_a_second_order_model(command, client):
    assert "does not reject" in command("markov-test", "oscillator").stderr
    positions = sample_states(OSCILLATOR, 5000, 0.1)[:, :1]
    test = client.fit("first", positions, dt=0.1, order=1, noise_model="white").markov_test()
    assert test.p_value < 1e-6 and test.to_frame().observed[0] > 0.5


def test_plot_draws_the_potential_or_the_reason_for_none(command, client):
    model = client.get("well")
    x, potential = model.plot(Figure().subplots(1, 4))[1].lines[0].get_data()
    np.testing.assert_allclose(potential[100:300], model.landscape(x[100:300]).potential)
    assert client.get("rotor").plot(Figure().subplots(1, 2))[1].collections
    walk = client.fit("walk", np.random.default_rng(0).normal(size=3000).cumsum(), dt=1)
    assert "no stationary state" in walk.plot(Figure().subplots(1, 2))[1].texts[0].get_text()


def test_a_format_1_model_says_which_error_it_lacks(command, client):
    model = client.import_model("old", ROOT / "tests/data/format-1/auto.model")
    start = model.description.sample[0]
    assert model.description.equations[0].mean_diffusion_se is None
    result = command(
        "eval", "old", write_points(command, model.coordinates, [start]), "--se", "--diffusion"
    )
    assert np.isnan(read_table(result).iloc[0, -1]) and "0.1.0 did not store" in result.stderr
    assert model.landscape().summary.fit_error == "drift_only"
    fans = [model.forecast(start, 1, 0.5, seed=1, fit_error=flag) for flag in (True, False)]
    np.testing.assert_array_equal(fans[0].quantiles, fans[1].quantiles)
    assert fans[0].summary.fit_error == "none"


def test_covariates_are_held_at_their_given_values(command, client):
    """dx = (u - x) dt + noise, so the density peaks at u."""
    random = np.random.default_rng(2)
    u = np.repeat(random.uniform(-1, 1, 50), 200)
    x = np.zeros(len(u))
    for row, noise in enumerate(0.1 * random.standard_normal(len(u) - 1)):
        x[row + 1] = x[row] + 0.1 * (u[row] - x[row]) + noise
    model = client.fit("driven", pd.DataFrame({"x": x, "u": u}), dt=0.1, covariates=["u"])
    result = command("metastable-states", "driven", "--covariates", "u=0.5")
    assert read_table(result).x[0] == pytest.approx(0.5, abs=0.1) and "stayed at" in result.stderr
    assert "'u' has no value" in command.expect_failure("entropy-production", "driven")
    assert model.markov_test().p_value > 0.01


def test_slow_parts_of_a_cycle_are_reported_as_swept_and_not_as_insignificant(command, client):
    tracks = simulate(lambda x: 1 - 0.6 * np.sin(2 * x), np.zeros((5, 1)), 2000, DT, 0.2)
    client.fit("cycle", list(tracks), dt=DT, columns=["phi"], periodic={"phi": 2 * np.pi})
    result = command("metastable-states", "cycle")
    states = read_table(result)
    assert list(states["established"]) == [0, 0] and (states["barrier_low"] > 0).all()
    assert "current flows" in result.stderr and "not significantly" not in result.stderr
