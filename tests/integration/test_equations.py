"""Formulas, and fits of given equations, through the Python client and the command."""

import json
import pickle

import driftfield
import numpy as np
import pandas as pd
import pytest
import sympy
from equation_systems import CKLS, CKLS_FORM, simulate, simulate_ckls
from hidden_systems import COLORED, DECAY, OSCILLATOR, add_measurement_noise, sample_states
from scipy.integrate import solve_ivp
from scipy.signal import lfilter
from systems import write_csv

pytestmark = pytest.mark.filterwarnings("ignore::driftfield.DriftfieldWarning")
CKLS_FLAGS = "--drift-equation", "x=a*(b-x)", "--diffusion-equation", "x=s*x^g"


@pytest.fixture(scope="module")
def fit(server):
    client = driftfield.Client(server.address)

    def fit(states, dt, id="m", columns=("x",), **options):
        return client.fit(id, states, dt=dt, columns=list(columns), replace=True, **options)

    return fit


@pytest.fixture(scope="module")
def rates():
    return simulate_ckls(6000)[0]


@pytest.fixture(scope="module")
def ckls_model(fit, rates):
    return fit(rates, 0.05, id="ckls", **CKLS_FORM)


def get_parameters(model):
    return {parameter.name: parameter for parameter in model.description.parameters}


def expect_parameters(model, expected, max_relative_error=0.25):
    parameters = get_parameters(model)
    assert parameters.keys() == expected.keys()
    for name, value in expected.items():
        error = parameters[name].standard_error
        assert abs(parameters[name].value - value) < 4 * error, parameters
        assert error < max_relative_error * abs(value), parameters
    assert model.description.equation_test.p_value > 0.001
    assert model.description.solver_summary.termination_reason == "converged"


def evaluate_formula(formula, names, points):
    function = sympy.lambdify([sympy.Symbol(name) for name in names], sympy.sympify(formula.sympy))
    return function(*np.transpose(points))


def test_nonlinear_parameters(ckls_model):
    expect_parameters(ckls_model, CKLS)
    assert ckls_model.description.verdicts == []
    assert "G = s*x^g" in str(ckls_model)


def test_model_evaluates_its_equations(ckls_model):
    a, b, s, g = (parameter.value for parameter in ckls_model.description.parameters)
    x = np.array([1.2, 2.0, 3.0])
    result = ckls_model.evaluate(x[:, None], standard_errors=True, diffusion=True, jacobians=True)
    assert result.drift[:, 0] == pytest.approx(a * (b - x))
    assert result.diffusion[:, 0, 0] == pytest.approx((s * x**g) ** 2 / 2)
    assert result.jacobians[:, 0, 0] == pytest.approx(-a)
    equation = ckls_model.description.equations[0]
    assert evaluate_formula(equation.drift_formula, "x", x[:, None]) == pytest.approx(a * (b - x))
    diffusion = evaluate_formula(equation.diffusion_formula, "x", x[:, None])
    assert diffusion == pytest.approx(result.diffusion[:, 0, 0])
    # At x = b, only the error of b matters.
    error = ckls_model.evaluate([[b]], standard_errors=True).standard_errors[0, 0]
    assert error == pytest.approx(a * get_parameters(ckls_model)["b"].standard_error, rel=1e-4)


def test_draws_spread_as_the_parameters_do(ckls_model):
    # At x = 1, D is s^2 / 2.
    s = get_parameters(ckls_model)["s"]
    result = ckls_model.evaluate([[1.0]], standard_errors=True, diffusion=True)
    assert result.diffusion_errors[0, 0] == pytest.approx(s.value * s.standard_error, 1e-3)
    draws = [ckls_model.draw(index).evaluate([[1.0]], diffusion=True) for index in range(60)]
    spread = np.std([draw.diffusion[0, 0, 0] for draw in draws])
    assert spread == pytest.approx(s.value * s.standard_error, rel=0.35)


def test_model_simulates_and_exports(ckls_model, rates):
    paths = ckls_model.simulate([2.0], duration=20, step=0.5, paths=200, seed=1)
    assert paths.states[:, 10:].std() == pytest.approx(rates.std(), rel=0.15)
    points = np.linspace(-2, 9, 23)[:, None]
    expected = ckls_model.evaluate(points, diffusion=True)
    standalone = ckls_model.to_numpy()
    assert standalone.drift(points) == pytest.approx(expected.drift)
    assert standalone.diffusion(points) == pytest.approx(expected.diffusion)
    copy = pickle.loads(pickle.dumps(ckls_model))
    assert copy.description.parameters == ckls_model.description.parameters
    assert copy(points) == pytest.approx(expected.drift)
    assert "s*x^g" in ckls_model.report()


def test_log_likelihood_is_that_of_the_exact_transition_density(fit):
    x = sample_states(DECAY, 2000, 0.2)[:, 0]
    model = fit(x, 0.2, drift_equation="x=-k*x", diffusion_equation="x=s", measurement_sd={"x": 0})
    # The maximum-likelihood estimate of this process is the autoregression's.
    slope = x[1:] @ x[:-1] / (x[:-1] @ x[:-1])
    variance = np.mean((x[1:] - slope * x[:-1]) ** 2)
    k = get_parameters(model)["k"]
    assert k.value == pytest.approx(-np.log(slope) / 0.2, abs=0.06 * k.standard_error)
    expected_error = np.sqrt(variance / (x[:-1] @ x[:-1])) / (0.2 * slope)
    assert k.standard_error == pytest.approx(expected_error, rel=0.02)
    first = np.log(2 * np.pi * x.var()) + (x[0] - x.mean()) ** 2 / x.var()
    expected = -(len(x) - 1) * (np.log(2 * np.pi * variance) + 1) / 2 - first / 2
    assert model.description.log_likelihood == pytest.approx(expected, abs=0.3)


def test_wrong_forms_are_rejected(fit, rates):
    test = fit(rates, 0.05, **CKLS_FORM | {"diffusion_equation": "x=s"}).description.equation_test
    assert test.diffusion_p_value < 1e-6 and test.drift_p_value > 0.001
    wells = simulate(lambda x: [x - x**3], lambda x: [0.7], [1], 0.05, 6000)[0]
    description = fit(wells, 0.05, drift_equation="x=a*(b-x)").description
    assert description.equation_test.drift_p_value < 1e-6
    assert description.equation_test.diffusion_p_value is None
    assert description.log_likelihood < description.equation_test.free_log_likelihood - 15
    assert description.verdicts[0].kind == "wrong_structure"

    completed = fit(wells, 0.05, drift_equation="x = a*x + ...")
    assert completed.description.equations[0].drift_formula.given == "a*x + c1*x^3"
    expect_parameters(completed, {"a": 1, "c1": -1})


def test_result_does_not_depend_on_the_units(fit, ckls_model, rates):
    scaled = get_parameters(fit(1e-9 * rates, 0.05e6, **CKLS_FORM))
    for name, factor in {"a": 1e-6, "b": 1e-9, "g": 1}.items():
        expected = get_parameters(ckls_model)[name]
        assert abs(scaled[name].value / factor - expected.value) < 0.15 * expected.standard_error


def test_second_order_with_measurement_noise(fit):
    x = add_measurement_noise(sample_states(OSCILLATOR, 4000, 0.1)[:, 0], 0.05)
    model = fit(x, 0.1, drift_equation="x_dot = -w^2*x - c*x_dot", diffusion_equation="x_dot = s")
    expect_parameters(model, {"w": 2, "c": 1, "s": 2})
    assert model.description.equations[0].measurement_variance == pytest.approx(0.05**2, rel=0.2)


def test_trajectory_without_noise(fit):
    def drift(_, state):
        x, y = state
        return [1.5 * x - x * y, x * y - 3 * y]

    times = 0.1 * np.arange(300)
    states = solve_ivp(drift, times[[0, -1]], [2, 1], t_eval=times, rtol=1e-11, atol=1e-11).y.T
    model = fit(states, 0.1, columns="xy", drift_equation=["x=a*x-b*x*y", "y=c*x*y-d*y"])
    expect_parameters(model, {"a": 1.5, "b": 1, "c": 1, "d": 3}, max_relative_error=0.005)


def test_constant_drift(fit):
    states = simulate(lambda x: [0.5 + 0 * x], lambda x: [1], [0], 0.1, 2000, substep_count=1)[0]
    model = fit(states, 0.1, drift_equation="x=mu")
    expect_parameters(model, {"mu": 0.5})
    assert "no_drift" not in [verdict.kind for verdict in model.description.verdicts]


def test_colored_noise(fit):
    x = sample_states(COLORED, 8000, 0.05)[:, 0]
    model = fit(x, 0.05, drift_equation="x=-x", noise_model="colored")
    assert model.description.equations[0].noise_correlation_time == pytest.approx(0.25, rel=0.2)


def test_error_bars(fit):
    errors = np.random.default_rng(3).uniform(0.1, 0.6, 5000)
    x = add_measurement_noise(sample_states(DECAY, 5000, 0.1)[:, 0], errors)
    options = {"drift_equation": "x=-x/tau", "diffusion_equation": "x=sqrt(2*D)"}
    model = fit(np.column_stack([x, errors]), 0.1, measurement_error={"x": "e"}, **options)
    expect_parameters(model, {"tau": 1, "D": 1})


def test_shared_parameter_and_free_coordinate(fit):
    def drift(x, y, z):
        return [-x + 2 * y, -y - 2 * x, np.sin(x) - z]

    states = simulate(drift, lambda *_: [1, 1, 0.5], [0, 0, 0], 0.05, 5000)[0]
    model = fit(states, 0.05, columns="xyz", drift_equation={"x": "w*y-k*x", "y": "-k*y-w*x"})
    expect_parameters(model, {"w": 2, "k": 1})
    assert model([[0.5, 0, -0.3]])[0, 2] == pytest.approx(np.sin(0.5) + 0.3, abs=0.15)


def test_covariate_and_season(fit):
    times = 0.05 * np.arange(6000)
    forcing = 2 + np.sin(0.31 * times) + np.sin(0.113 * times)
    drive = 2 * np.exp(-forcing / 1.5) + 0.8 * np.sin(2 * np.pi * times / 7)
    # The system is linear, so its response to the drive adds to its response to the noise.
    response = lfilter([0.025, 0.025], [1.025, -0.975], drive)
    states = np.column_stack([response + 0.2 * sample_states(DECAY, 6000, 0.05)[:, 0], forcing])
    frame = pd.DataFrame(states, columns=["x", "u"]).assign(day=times)[200:]
    form = "x = -k*x + a*exp(-u/h) + b*sin(2*pi*day/7)"
    model = fit(frame, None, time="day", covariates=["u"], season=7, drift_equation=form)
    expect_parameters(model, {"k": 1, "a": 2, "h": 1.5, "b": 0.8})


def test_append_refits(fit, rates):
    model = fit(rates[:3000], 0.05, **CKLS_FORM)
    error = get_parameters(model)["g"].standard_error
    model.append(rates[3000:], dt=0.05, columns=["x"])
    assert get_parameters(model)["g"].standard_error < 0.85 * error
    expect_parameters(model, CKLS)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"drift_equation": "x=a*(b-x"}, r"drift equation 1, at character 9: expected"),
        ({"drift_equation": "y=a*x"}, "'y' is none of the coordinates x"),
        ({"drift_equation": "x=a*x*t"}, "at character 7: the time is an input only"),
        ({"drift_equation": "x=-a*X"}, r"do not determine the parameter\(s\) a, X"),
        ({"drift_equation": "x=-a*b*x"}, r"do not determine the parameter\(s\) a, b"),
        ({"drift_equation": ["x=a*x", "x=b"]}, "has such an equation already"),
        ({"drift_equation": "x=a*x_dot", "order": 1}, "a velocity needs order 2"),
        ({"drift_equation": "x=a*x", "initial_values": {"b": 1}}, "'b' is none of the parameters"),
        ({"drift_equation": "x=a*x", "method": "paper"}, "cannot be combined with the paper's"),
        ({"drift_equation": "x=a*x", "periodic": {"x": 20}}, "must be periodic in 'x'"),
        ({"drift_equation": "x=-1e6*x"}, "too fast for the median time step"),
        ({"diffusion_equation": "x=s*x^g"}, r"diffusion equation of 'x' is undefined.*abs\(x\)"),
        ({"diffusion_equation": "x=s+..."}, "only a drift equation may end in"),
        ({"diffusion_equation": "x=__import__('os')"}, "at character 14"),
    ],
)
def test_refusals(fit, options, message):
    with pytest.raises(driftfield.Error, match=message):
        fit(sample_states(DECAY, 500, 0.1), 0.1, **options)


def test_selected_formulas_agree_with_the_model(fit):
    def drift(x, y):
        return [3 / (1 + y**2) - x, 3 / (1 + x**2) - y]

    states = simulate(drift, lambda *_: [0.5, 0.5], [1, 1], 0.05, 10_000, substep_count=2)[0]
    names = ["S", "it's"]  # SymPy reads neither as a symbol.
    model = fit(states, 0.05, columns=names)
    points = states[::100]
    result = model.evaluate(points, standard_errors=True)
    for j, equation in enumerate(model.description.equations):
        differences = evaluate_formula(equation.drift_formula, names, points) - result.drift[:, j]
        assert np.mean((differences / result.standard_errors[:, j]) ** 2) < 1.5
        assert "\\frac" in equation.drift_formula.latex
        assert float(equation.diffusion_formula.sympy) == equation.mean_diffusion


def test_command(drift, rates):
    write_csv(drift.directory / "rates.csv", ["x"], rates)
    flags = "rates.csv", "--dt", 0.05, *CKLS_FLAGS
    text = drift("fit", "m", *flags, "--initial-values", "a=2,g=0.5").stdout
    assert "dx/dt = a*(b-x)" in text and "G = s*x^g" in text and "Log-likelihood" in text
    shown = json.loads(drift("show", "m", "--json").stdout)
    assert [parameter["name"] for parameter in shown["parameters"]] == [*CKLS]
    for parameter in shown["parameters"]:
        assert abs(parameter["value"] - CKLS[parameter["name"]]) < 4 * parameter["standard_error"]
    assert shown["equation_test"]["p_value"] > 0.001
    lines = dict(line.split(" = ") for line in drift("show", "m", "--sympy").stdout.splitlines())
    slope = sympy.sympify(lines["drift_x"]).diff("x")
    assert float(slope) == pytest.approx(-shown["parameters"][0]["value"])
    assert drift("show", "m", "--latex").stdout.startswith("V_{x} = ")
    other = "--dt", 0.05, "--append", "--drift-equation", "x=c"
    assert "not fitted with the equations" in drift.expect_failure("fit", "m", "rates.csv", *other)
    assert "--initial-values" in drift.expect_failure("fit", "n", *flags, "--initial-values", "q=1")
