"""Time and memory as the rows, the coordinates and the load grow."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import systems
from bench import MB, Row, benchmark, read_cpu_seconds, time_best_run, time_once
from cases import DENSE_40, INDEPENDENT_40, LORENZ, THOMAS, Case
from driftfield import Track


@benchmark("memory-paper", "paper")
@benchmark("memory-auto", "auto")
def measure_memory(bench, method):
    track = bench.get_track(THOMAS, bench.scale_count(1_000_000))
    with bench.serve() as (server, client):
        client.fit("m", track, dt=THOMAS.dt, method=method)
        yield Row.from_peak_memory(f"peak memory, fit {len(track):,} x 3, {method}", server, 1000)


@benchmark("rows")
def measure_row_scaling(bench):
    """Rows are simulated as they are sent, so the time is the server's CPU time."""
    rows = bench.scale_count(10_000_000)
    measured = []
    for tracks in 1, 10:
        with bench.serve() as (server, client):
            data = (bench.simulate(LORENZ, rows, 10 + stream) for stream in range(tracks))
            client.fit("m", map(Track, data), dt=LORENZ.dt)
            measured.append((server.read_memory_bytes() / MB, max(read_cpu_seconds(server), 0.01)))
            if tracks == 1:
                yield Row.from_peak_memory(f"peak memory, fit {rows:,} x 3", server, 512)
    (memory_1, time_1), (memory_10, time_10) = measured
    operation, baseline_name = f"fit {10 * rows:,} x 3", "a tenth of the rows"
    yield Row(
        f"peak memory, {operation}", memory_10, baseline_name, memory_1, max_ratio=1.25, unit="MB"
    )
    yield Row(f"CPU time, {operation}", time_10, baseline_name, time_1, max_ratio=10)


@benchmark("ring")
def measure_ring(bench):
    times = []
    for coordinates in bench.scale_count(1000, minimum=50), bench.scale_count(10_000, minimum=500):
        case = Case(systems.lorenz96, coordinates, 0.01, 0.2)
        track = bench.get_track(case, 200)
        with bench.serve() as (server, client):

            def run(track=track, dt=case.dt, client=client):
                model = client.fit("m", track, dt=dt, ring=[-2, -1, 0, 1], replace=True)
                return model.integrate(track[-1], 2, 0.1)

            times.append(time_best_run(run)[0])
            operation = f"fit and integrate a ring of {coordinates:,}"
            peak = Row.from_peak_memory(f"peak memory, {operation}", server, 1000)
    yield Row(operation, times[1], "a tenth of the coordinates", times[0], max_ratio=15)
    yield peak


@benchmark("coordinates-independent", INDEPENDENT_40, None)
@benchmark("coordinates-dense", DENSE_40, 10)
def measure_many_coordinates(bench, case, limit):
    rows = bench.scale_count(200_000)
    with bench.serve() as (_, client):
        seconds, model = time_once(bench.make_fitter(client, case, rows))
        error = bench.compute_error(case, model)
    target = (
        {"baseline_name": "the limit", "baseline_value": limit, "max_ratio": 1} if limit else {}
    )
    yield Row(f"fit {rows:,} x {case.dimension}, {case.name}", seconds, our_error=error, **target)


@benchmark("append-thomas", THOMAS)
@benchmark("append-lorenz", LORENZ)
def measure_append(bench, case):
    track = bench.get_track(case, bench.scale_count(10_000_000))
    parts = np.split(bench.get_track(case, 9 * bench.scale_count(10_000, minimum=100), stream=2), 9)
    with bench.serve() as (_, client):
        refit, model = time_best_run(lambda: client.fit("m", track, dt=case.dt, replace=True))
        median_seconds = np.median(
            [time_once(lambda p=p: model.append(p, dt=case.dt))[0] for p in parts]
        )
    operation = f"append {len(parts[0]):,} rows to {len(track):,}, {case.name}"
    yield Row(operation, median_seconds, "a full refit", refit, 20)


@benchmark("under-load")
def measure_latency_under_load(bench):
    track = bench.get_track(THOMAS, bench.scale_count(3_000_000))
    probe = bench.make_probe(THOMAS, track[:1])
    done = threading.Event()
    with bench.serve() as (server, client), ThreadPoolExecutor() as pool:
        client.fit("m", track[:100_000], dt=THOMAS.dt)
        idle = probe(server, "m", "p99")

        def fit_repeatedly(method):
            while not done.is_set():
                client.fit(method, track, dt=THOMAS.dt, method=method, replace=True)

        fits = [pool.submit(fit_repeatedly, method) for method in ("auto", "paper")]
        try:
            busy = probe(server, "m", "p99")
        finally:
            done.set()
        for fit in fits:
            fit.result()
    operation = "99th percentile of one point, during two fits"
    yield Row(operation, busy, "an idle server", idle, max_ratio=10)


@benchmark("cancel")
def measure_cancel(bench):
    class CancelFit(Exception):
        pass

    def cancel_after_upload(stage, fraction):
        if not stage.startswith("sent"):
            raise CancelFit

    track = bench.get_track(THOMAS, bench.scale_count(10_000_000, minimum=1_000_000))
    with bench.serve(progress=cancel_after_upload) as (server, client):
        try:
            client.fit("m", track, dt=THOMAS.dt, method="paper")
            raise RuntimeError("the fit ended before it could be cancelled")
        except CancelFit:
            start, used = time.perf_counter(), -1.0
        while read_cpu_seconds(server) - used > 0.015:
            used = read_cpu_seconds(server)
            time.sleep(0.1)
        idle = time.perf_counter() - start
    yield Row("until a cancelled fit's cores are idle", idle, "the limit", 1, max_ratio=1)
