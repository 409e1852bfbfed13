"""How close each path comes to what the machine, gRPC or pandas allows."""

import os
import subprocess

import numpy as np
import pandas as pd
from bench import Row, benchmark, time_best_run
from cases import LORENZ, THOMAS
from harness import BIN, Command, Server, make_environment

NAMES = ["x1", "x2", "x3"]


def _start_discard_server(bench):
    return Server(bench.make_path(), program=BIN / "discard_server")


@benchmark("one-point")
def measure_one_point(bench):
    track = bench.get_track(THOMAS, bench.scale_count(100_000))
    with bench.serve() as (server, client):
        client.fit("m", track, dt=THOMAS.dt)
        our_value, empty = bench.make_probe(THOMAS, track)(server, "m", "one-point")
    yield Row("evaluate one point, from C++", our_value, "a health check", empty, max_ratio=1.3)


@benchmark("stream")
def measure_stream(bench):
    track = bench.get_track(LORENZ, bench.scale_count(10_000_000))
    probe = bench.make_probe(LORENZ, track)
    with bench.serve() as (server, _), _start_discard_server(bench) as discarding:
        our_value, baseline_value = (
            min(probe(each, "m", "stream") for _ in range(5)) for each in (server, discarding)
        )
    yield Row(
        f"stream {len(track):,} x 3 in",
        our_value,
        "a server that discards",
        baseline_value,
        max_ratio=2,
    )


@benchmark("csv-read")
def measure_csv_read(bench):
    track, file = bench.get_track(LORENZ, bench.scale_count(1_000_000)), bench.make_path(".csv")
    pd.DataFrame(track, columns=NAMES).to_csv(file, index=False)
    baseline_value, _ = time_best_run(lambda: pd.read_csv(file))
    arguments = "fit", "m", file, "--dt", LORENZ.dt, "--replace"
    with _start_discard_server(bench) as discarding:
        our_value, message = time_best_run(
            lambda: Command(bench.directory, discarding).expect_failure(*arguments)
        )
    assert f"discarded {len(track)}" in message, message
    yield Row(
        f"drift fit reads and sends {len(track):,} x 3",
        our_value,
        "pandas.read_csv",
        baseline_value,
        1,
    )
    with bench.serve() as (server, _):
        our_value, _ = time_best_run(lambda: Command(bench.directory, server)(*arguments))
    yield Row("the same, with the fit", our_value, "pandas.read_csv", baseline_value)


@benchmark("csv-write")
def measure_csv_write(bench):
    points = bench.get_track(LORENZ, bench.scale_count(1_000_000))
    source, our_file = bench.make_path(".npy"), bench.make_path(".csv")
    np.save(source, points)
    with bench.serve() as (server, client):
        client.fit("m", points[:100_000], dt=LORENZ.dt)

        def write():
            with our_file.open("w") as output:
                command = BIN / "drift", "eval", "m", source
                settings = make_environment({"DRIFT_SERVER": server.address})
                subprocess.run(command, stdout=output, env=settings, check=True)

        our_value, _ = time_best_run(write)
    frame, pandas_file = (
        pd.read_csv(our_file, float_precision="round_trip"),
        bench.make_path(".csv"),
    )
    baseline_value, _ = time_best_run(
        lambda: frame.to_csv(pandas_file, index=False),
        warm_up=lambda: frame.head(1000).to_csv(pandas_file, index=False),
    )
    operation = f"drift eval evaluates and writes {len(frame):,} rows"
    yield Row(operation, our_value, "DataFrame.to_csv", baseline_value, 5)


@benchmark("cores")
def measure_cores(bench):
    """The C++ client is pinned to the same cores as the server."""
    track = bench.get_track(THOMAS, bench.scale_count(3_000_000))
    probe = bench.make_probe(THOMAS, track)
    operations = {"fit": "fit", "errors": "evaluate, with errors,", "evaluate": "evaluate"}
    operations = {
        operation: f"{label} {len(track):,} x 3" for operation, label in operations.items()
    }
    operations["ensemble"] = "forecast from 10,000 paths"
    allowed = list(map(str, sorted(os.sched_getaffinity(0))))
    prefixes = [("taskset", "-c", ",".join(allowed[:count])) for count in (1, 2)]
    with (
        bench.serve(prefix=prefixes[0]) as (narrow, _),
        bench.serve(prefix=prefixes[1]) as (wide, _),
    ):
        sides = list(zip((narrow, wide), prefixes, strict=True))
        for operation, label in operations.items():
            # Alternating, so that background load affects both equally.
            runs = [
                [probe(server, "m", operation, prefix) for server, prefix in sides]
                for _ in range(7)
            ]
            one, two = np.min(runs, axis=0)
            yield Row(f"{label}, two cores", two, "one core", one, 1.7)
