"""Fits of second order, and smoothing. No fit of ours is told the order or the kind of noise."""

import numpy as np
import peers
from bench import Row, benchmark, time_best_run
from cases import COARSE_DOUBLE_WELL, NOISY_OSCILLATOR, NOISY_VAN_DER_POL


@benchmark("second-order-cost-large", 1_000_000)
@benchmark("second-order-cost-small", 10_000)
def measure_cost_over_first_order(bench, rows):
    rows, times = bench.scale_count(rows), []
    with bench.serve() as (_, client):
        for case in NOISY_VAN_DER_POL, COARSE_DOUBLE_WELL:
            seconds, model = time_best_run(bench.make_fitter(client, case, rows))
            assert model.description.order == case.order, f"{case.name} got another order"
            times.append(seconds)
    operation = f"fit {rows:,} x 1, {NOISY_VAN_DER_POL.name}, noisy"
    yield Row(operation, times[0], "a first-order fit", times[1], max_ratio=10)


@benchmark("second-order-memory")
def measure_memory(bench):
    rows = bench.scale_count(10_000_000)
    with bench.serve() as (server, client):
        model = bench.make_fitter(client, NOISY_VAN_DER_POL, rows)()
        assert model.description.order == 2, "the fit selected first order"
        yield Row.from_peak_memory(f"peak memory, fit {rows:,} x 1, second order", server, 512)


@benchmark("smooth")
def measure_smooth(bench):
    case, rows = NOISY_OSCILLATOR, bench.scale_count(1_000_000)
    truth, observations = bench.get_track(case, rows, 2), bench.get_observations(case, rows, 2)

    def compute_error(states):
        return np.sqrt(np.mean(np.mean((states - truth) ** 2, axis=0) / truth.var(axis=0)))

    baseline_value, peer_states = time_best_run(
        peers.make_kalman_smoother(case, observations),
        warm_up=peers.make_kalman_smoother(case, observations[: peers.WARM_UP_ROWS]),
    )
    with bench.serve() as (_, client):
        model = bench.make_fitter(client, case, bench.scale_count(100_000))()
        our_value, smoothing = time_best_run(lambda: model.smooth(observations))
    peer_error = compute_error(peer_states)
    yield Row(
        f"smooth {rows:,} x 1, {case.name}, noisy",
        our_value,
        "statsmodels",
        baseline_value,
        10,
        our_error=compute_error(smoothing.states),
        baseline_error=peer_error,
        error_tolerance=0.1 * peer_error,
    )
