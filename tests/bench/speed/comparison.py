"""Driftfield beside its peers. Our side goes through the Python client to a running server."""

from functools import partial

import cases
import numpy as np
import peers
from bench import Row, benchmark, time_best_run, time_once
from cases import DOUBLE_WELL, LORENZ, SOFT_WELL, THOMAS
from scipy.integrate import solve_ivp
from systems import compute_relative_error

SKLEARN = "scikit-learn", peers.make_sklearn_fitter
SEARCH = "scikit-learn, searching", peers.make_sklearn_search_fitter
PYSINDY = "PySINDy", peers.make_pysindy_fitter
SFI = "SFI", peers.make_sfi_fitter
SFI_LINEAR = "SFI, linear", partial(peers.make_sfi_second_order_fitter, is_parametric=False)
SFI_PARAMETRIC = "SFI, parametric", partial(peers.make_sfi_second_order_fitter, is_parametric=True)
ARMA = "statsmodels", peers.make_arma_fitter

MODEL_ROWS = 100_000  # Of the fits behind the rows that time something else.


@benchmark("second-order-arma", cases.NOISY_OSCILLATOR, 100_000, ARMA, 30, 1.5)
@benchmark("second-order-clean-large", cases.COUPLED_DUFFING, 1_000_000, SFI_LINEAR, 30)
@benchmark("second-order-clean-small", cases.VAN_DER_POL, 10_000, SFI_LINEAR, 3)
@benchmark("second-order-noisy", cases.NOISY_VAN_DER_POL, 10_000, SFI_PARAMETRIC, 100)
@benchmark("fit-covariates", cases.FORCED_LORENZ, 1_000_000, PYSINDY, 5)
@benchmark("fit-small-dense", cases.DENSE_6, 20_000, PYSINDY, 2)
@benchmark("fit-small-pysindy", LORENZ, 10_000, PYSINDY, 1)
@benchmark("fit-small-search-thomas", THOMAS, 10_000, SEARCH, 20)
@benchmark("fit-small-search-lorenz", LORENZ, 10_000, SEARCH, 20)
@benchmark("fit-small-sfi", LORENZ, 10_000, SFI, 5)
@benchmark("fit-large-sfi", LORENZ, 1_000_000, SFI, 50)
@benchmark("fit-large-pysindy", LORENZ, 1_000_000, PYSINDY, 8)
@benchmark("fit-large-sklearn", THOMAS, 1_000_000, SKLEARN, 15)
def measure_fit(bench, case, rows, peer, target, max_error_ratio=1):
    rows = bench.scale_count(rows)
    name, fitter = peer
    baseline_value, drift = time_best_run(fitter(bench, case, bench.get_observations(case, rows)))
    with bench.serve() as (_, client):
        our_value, model = time_best_run(bench.make_fitter(client, case, rows))
        has_true_order = model.description.order == case.order
        our_error = bench.compute_error(case, model) if has_true_order else np.inf
    peer_error = bench.compute_error(case, drift)
    yield Row(
        f"fit {rows:,} x {case.dimension}, {case.name}" + ", noisy" * bool(case.measurement_sd),
        our_value,
        name,
        baseline_value,
        target,
        our_error=our_error,
        baseline_error=peer_error,
        error_tolerance=(max_error_ratio - 1) * peer_error,
    )


@benchmark("fit-many")
def measure_many_fits(bench):
    """The error is the median over the first 100 fits. Ours are repeated, to keep the models."""
    case, fit_count, rows = cases.COARSE_DOUBLE_WELL, bench.scale_count(1000, minimum=100), 500
    tracks = bench.get_track(case, fit_count * rows).reshape(fit_count, rows, 1)

    def compute_median_error(drifts):
        return np.median([bench.compute_error(case, drift) for drift in drifts])

    def fit_pysindy(subset, order):
        return [peers.fit_pysindy(case, track, order, degree=3).predict for track in subset]

    errors = {
        n: compute_median_error(fit_pysindy(tracks[:100], n)) for n in peers.DIFFERENCE_ORDERS
    }
    order = min(errors, key=errors.get)
    baseline_value, _ = time_best_run(lambda: fit_pysindy(tracks, order))
    with bench.serve() as (_, client):
        our_value, table = time_best_run(lambda: client.fit_each(tracks, dt=case.dt))
        assert (table["error"] == "").all(), "a fit failed"
        kept = client.fit_each(tracks[:100], dt=case.dt, keep="m")
        our_error = compute_median_error(map(client.get, kept["model"]))
    yield Row(
        f"{fit_count:,} fits of {rows} x 1, {case.name}",
        our_value,
        "a loop of PySINDy",
        baseline_value,
        2,
        our_error=our_error,
        baseline_error=errors[order],
    )


@benchmark("fit-1d-soft-well", SOFT_WELL)
@benchmark("fit-1d-double-well", DOUBLE_WELL)
def measure_drift_and_diffusion(bench, case):
    track = bench.get_track(case, bench.scale_count(10_000_000))
    baseline_value, drift = time_best_run(peers.make_kramersmoyal_fitter(bench, case, track))
    points = bench.get_test_points(case)
    truth = np.full(len(points), case.noise**2 / 2)
    with bench.serve() as (_, client):

        def run():  # kramersmoyal ends with values on a grid, so we evaluate too.
            model = client.fit("m", track, dt=case.dt, replace=True)
            return model, model.evaluate(points, diffusion=True).diffusion

        our_value, (model, diffusion) = time_best_run(run)
        errors = {
            "drift": (bench.compute_error(case, model), bench.compute_error(case, drift)),
            "diffusion": [
                compute_relative_error(d.ravel(), truth)
                for d in (diffusion, drift.diffusion(points))
            ],
        }
    for part, (our_error, baseline_error) in errors.items():
        operation = f"fit {len(track):,} x 1, {case.name}: {part}"
        yield Row(
            operation,
            our_value,
            "kramersmoyal",
            baseline_value,
            2,
            our_error=our_error,
            baseline_error=baseline_error,
        )


@benchmark("evaluate-thomas", THOMAS)
@benchmark("evaluate-lorenz", LORENZ)
def measure_evaluate(bench, case):
    track = bench.get_track(case, bench.scale_count(MODEL_ROWS))
    points = bench.get_track(case, bench.scale_count(1_000_000), stream=2)
    predict = peers.make_sklearn_fitter(bench, case, track)()
    baseline_value, peer_result = time_best_run(lambda: predict(points))
    with bench.serve() as (_, client):
        model = client.fit("m", track, dt=case.dt)
        our_value, drift = time_best_run(lambda: model(points))
    truth = case.drift(points)
    errors = {
        "our_error": compute_relative_error(drift, truth),
        "baseline_error": compute_relative_error(peer_result, truth),
    }
    operation = f"evaluate {len(points):,} points, {case.name}"
    yield Row(operation, our_value, "scikit-learn", baseline_value, 10, **errors)


@benchmark("trajectory-pysindy", LORENZ, "PySINDy", 300)
@benchmark("trajectory-sklearn-thomas", THOMAS, "solve_ivp, scikit-learn", 100)
@benchmark("trajectory-sklearn-lorenz", LORENZ, "solve_ivp, scikit-learn", 100)
def measure_trajectory(bench, case, peer, target):
    """The error is that of the velocity along each path. Positions diverge under chaos."""
    track = bench.get_track(case, bench.scale_count(MODEL_ROWS))
    start, times = track[len(track) // 2], case.dt * np.arange(501)
    tolerances = {"rtol": 1e-8, "atol": 1e-8}

    if peer == "PySINDy":
        sindy = peers.fit_pysindy(case, track)
        predict = sindy.predict

        def run(method):
            return sindy.simulate(start, times, integrator_kws=tolerances | {"method": method})
    else:
        predict = peers.make_sklearn_fitter(bench, case, track)()

        def run(method):
            options = tolerances | {"method": method, "t_eval": times}
            return solve_ivp(lambda _, x: predict(x[None])[0], times[[0, -1]], start, **options).y.T

    fastest_method = min(
        ("LSODA", "DOP853", "RK45"), key=lambda method: time_once(lambda: run(method))[0]
    )
    baseline_value, peer_result = time_best_run(lambda: run(fastest_method))
    with bench.serve() as (_, client):
        model = client.fit("m", track, dt=case.dt)
        our_value, path = time_best_run(
            lambda: model.integrate(
                start, times[-1], case.dt, relative_tolerance=1e-8, absolute_tolerance=1e-8
            )
        )
        our_error = compute_relative_error(model(path.states), case.drift(path.states))
    baseline_error = compute_relative_error(predict(peer_result), case.drift(peer_result))
    errors = {"our_error": our_error, "baseline_error": baseline_error}
    yield Row(f"one trajectory, {case.name}", our_value, peer, baseline_value, target, **errors)


@benchmark("paths-thinned", 100)
@benchmark("paths", 1)
def measure_sample_paths(bench, stride):
    """The error is that of the long-run mean of z, against paths with a fifth of the step."""
    case, paths, steps = LORENZ, bench.scale_count(1000, minimum=50), 10_000
    track = bench.get_track(case, bench.scale_count(MODEL_ROWS))
    start, duration = track[-1], steps * case.dt
    with bench.serve() as (_, client):
        model = client.fit("m", track, dt=case.dt)

        def simulate(stride, inner_step, seed):
            options = {"paths": paths, "seed": seed, "inner_step": inner_step}
            return model.simulate(start, duration, stride * case.dt, **options).states

        our_value, our_states = time_best_run(lambda: simulate(stride, case.dt, bench.seed))
        reference = simulate(10, case.dt / 5, bench.seed + 1)
        simulator = peers.make_sfi_simulator(
            model, start, paths, case.dt, steps, stride, bench.seed
        )
    baseline_value, peer_states = time_best_run(simulator)
    our_means, peer_result, truth = (
        states[:, states.shape[1] // 5 :, 2].mean(axis=1, dtype=float)
        for states in (our_states, peer_states, reference)
    )
    yield Row(
        f"{paths:,} paths of {steps:,} steps, keeping "
        + ("all" if stride == 1 else f"1 in {stride}"),
        our_value,
        "SFI",
        baseline_value,
        3,
        our_error=abs(our_means.mean() / truth.mean() - 1),
        baseline_error=abs(peer_result.mean() / truth.mean() - 1),
        error_tolerance=3 * np.sqrt((our_means.var() + truth.var()) / paths) / truth.mean(),
    )
