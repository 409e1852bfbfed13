"""Measures how often the 95% intervals of derived quantities hold the truth.

    PYTHONPATH=build/python build/venv/bin/python tests/bench/interval_coverage.py [CASE...]

`width` is the median half-width over 1.96 times the estimates' own standard deviation, both on a
logarithmic scale for times. For a test, `covered` counts the records in which it does not reject.
"""

import argparse
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import driftfield
import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Field = Callable[[Array], Array]
# A name, the truth, the estimate, and the interval's ends. A test has only a name and a p-value.
Result = tuple[str, float, float, float, float] | tuple[str, float]
Measure = Callable[[driftfield.Model], Iterator[Result]]

DT = 0.05
Z_95 = 1.96


def simulate(drift: Field, sd: Array, rows: int, count: int, seed: int) -> Array:
    """(count, rows, d) from dX = drift dt + sd dW, by Heun's scheme, after a burn-in."""
    random, substeps, burn_in = np.random.default_rng(seed), 4, 1000
    step = DT / substeps
    x = np.zeros((count, len(sd)))
    tracks = np.empty((count, rows + burn_in, len(sd)))
    for row in range(rows + burn_in):
        for noise in np.sqrt(step) * sd * random.standard_normal((substeps, *x.shape)):
            slope = drift(x)
            x = x + step / 2 * (slope + drift(x + step * slope + noise)) + noise
        tracks[:, row] = x
    return tracks[:, burn_in:]


def make_normal_result(name: str, truth: float, value: float, error: float | None) -> Result:
    assert error is not None
    return name, truth, value, value - Z_95 * error, value + Z_95 * error


def make_result(name: str, truth: float, estimate: driftfield.IntervalEstimate) -> Result:
    return name, truth, estimate.value, estimate.low, estimate.high


def measure_diffusion(model: driftfield.Model, truth: float) -> Result:
    equation = model.description.equations[-1]
    return make_normal_result("D", truth, equation.mean_diffusion, equation.mean_diffusion_se)


def measure_well(model: driftfield.Model) -> Iterator[Result]:
    """V = x - x^3 and D = 1/4, so the potential is (x^2 - 1)^2."""
    x, step = np.linspace(-3, 1, 40_001, retstep=True)
    weights = np.exp(-((x * x - 1) ** 2))
    mean_time = 4 * np.sum((np.cumsum(weights) / weights)[x > -1]) * step**2
    passage = model.first_passage([-1], 5000, lower=1, seed=0)
    yield "passage time", mean_time, passage.mean, *passage.mean_interval
    yield measure_diffusion(model, 0.25)
    landscape = model.landscape([0.0])
    potential, error = landscape.potential[0], landscape.potential_standard_error[0]
    yield make_normal_result("potential at 0", 1 + np.log(1.97373), potential, error)
    if len(landscape.states) == 2:
        yield make_result("barrier", 1, landscape.states[0].barrier)
        yield make_result("occupancy", 0.5, landscape.states[0].occupancy)


def measure_noisy_well(model: driftfield.Model) -> Iterator[Result]:
    equation = model.description.equations[0]
    variance, error = equation.measurement_variance, equation.measurement_variance_se
    yield make_normal_result("measurement variance", 0.01, variance, error)
    yield from measure_well(model)


def measure_entropy(omega: float, model: driftfield.Model) -> Iterator[Result]:
    yield make_result("entropy production", 2 * omega**2, model.entropy_production().rate)


def measure_rotation(omega: float, model: driftfield.Model) -> Iterator[Result]:
    yield from measure_entropy(omega, model)
    yield measure_diffusion(model, 0.5)
    point = min(model.fixed_points(), key=lambda each: float(np.linalg.norm(each.position)))
    if point.period_estimate and point.relaxation_time and point.spiral:
        yield make_result("period", 2 * np.pi / omega, point.period_estimate)
        yield make_result("relaxation time", 1, point.relaxation_time)


def measure_period(truth: float, model: driftfield.Model) -> Iterator[Result]:
    point = min(model.fixed_points(), key=lambda each: float(np.linalg.norm(each.position)))
    if point.period_estimate and point.spiral:
        yield make_result("period", truth, point.period_estimate)


def measure_oscillator(model: driftfield.Model) -> Iterator[Result]:
    yield measure_diffusion(model, 0.5)
    yield from measure_period(2 * np.pi / np.sqrt(3.75), model)
    yield from measure_markov_property(model)


def measure_balance(model: driftfield.Model) -> Iterator[Result]:
    yield "detailed balance", model.entropy_production().p_value


def measure_markov_property(model: driftfield.Model) -> Iterator[Result]:
    yield "Markov property", model.markov_test().p_value


def make_linear_drift(matrix: list[list[float]]) -> Field:
    return partial(np.dot, b=np.transpose(matrix))


def compute_well_drift(x: Array) -> Array:
    return x - x * x * x


def compute_coupled_drift(x: Array) -> Array:
    return compute_well_drift(x) - 0.3 * x[:, ::-1]


def compute_stiffening_drift(x: Array) -> Array:
    """A rotation that is 10% faster at a typical radius than at the centre."""
    return -x + 1.5 * (1 + 0.1 * np.sum(x * x, axis=1, keepdims=True)) * x[:, ::-1] * [-1, 1]


WELL_SD = [0.5**0.5]
ROTATION = make_linear_drift([[-1, -1.5], [1.5, -1]])
ROTATION_3D = make_linear_drift([[-1, -1.5, 0], [1.5, -1, 0], [0, 0, -1]])
GRADIENT = make_linear_drift([[-1, 0.2], [0.2, -1]])
OSCILLATOR = make_linear_drift([[0, 1], [-4, -1]])
# The drift, the noise's amplitudes, the rows, the measurement noise's sd, and what is measured. A
# coordinate without noise is a position, and its velocity is hidden.
CASES: dict[str, tuple[Field, list[float], int, float, Measure]] = {
    "well-2000": (compute_well_drift, WELL_SD, 2000, 0, measure_well),
    "well-20000": (compute_well_drift, WELL_SD, 20_000, 0, measure_well),
    "noisy-well": (compute_well_drift, WELL_SD, 5000, 0.1, measure_noisy_well),
    "rotation": (ROTATION, [1, 1], 5000, 0, partial(measure_rotation, 1.5)),
    "rotation-3d": (ROTATION_3D, [1, 1, 1], 5000, 0, partial(measure_entropy, 1.5)),
    "stiffening": (
        compute_stiffening_drift,
        [1, 1],
        5000,
        0,
        partial(measure_period, 4 * np.pi / 3),
    ),
    "oscillator": (OSCILLATOR, [0, 1], 4000, 0.02, measure_oscillator),
    "linear-equilibrium": (GRADIENT, [1, 1], 5000, 0, measure_balance),
    "coupled-wells": (compute_coupled_drift, [1, 1], 5000, 0, measure_balance),
    "markov-well": (compute_well_drift, WELL_SD, 3000, 0, measure_markov_property),
}


def format_row(name: str, values: Array, record_count: int) -> str:
    """A record that lacks the quantity counts as not covered."""
    if values.shape[1] == 1:
        return f"{name} | {np.sum(values >= 0.05)} of {record_count} | |"
    truth, estimate, low, high = np.log(values.T) if name.endswith(("time", "period")) else values.T
    width = np.median(high - low) / (2 * Z_95 * estimate.std(ddof=1))
    return f"{name} | {np.sum((low <= truth) & (truth <= high))} of {record_count} | {width:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--records", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", driftfield.DriftfieldWarning)
    random = np.random.default_rng([arguments.seed, 1])
    print("| case | quantity | covered | width |\n| --- | --- | --- | --- |")
    for case in arguments.cases or CASES:
        drift, sd, rows, measurement_sd, measure = CASES[case]
        results = defaultdict(list)
        for track in simulate(drift, np.array(sd), rows, arguments.records, arguments.seed):
            observed = track[:, :1] if sd[0] == 0 else track
            observed = observed + measurement_sd * random.standard_normal(observed.shape)
            try:
                for name, *values in measure(driftfield.fit(observed, dt=DT)):
                    results[name].append(values)
            except driftfield.FailedPrecondition as error:
                print(f"{case}: {error}")
        for name, rows_of_values in results.items():
            row = format_row(name, np.array(rows_of_values), arguments.records)
            print(f"| {case} | {row}", flush=True)


if __name__ == "__main__":
    main()
