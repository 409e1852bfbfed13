"""Times many small fits by `drift fit --each`, `fit_each` and Dask, and then kills a Dask worker.

    PYTHONPATH=build/python:tests/integration build/venv/bin/python tests/bench/many_fits.py

Dask has one single-threaded worker process for each core. Its cluster is started, and has run one
small call, before the timing. CPU time is that of this process and all its descendants.
"""

import argparse
import io
import os
import signal
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import dask.dataframe
import distributed
import driftfield
import driftfield.dask
import numpy as np
import pandas
import psutil
from harness import Command
from pandas.testing import assert_frame_equal
from systems import double_well, simulate

DT = 0.05


def read_cpu_seconds():
    total, process = 0, psutil.Process()
    for each in process, *process.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += sum(each.cpu_times()[:4])
    return total


def measure(name, run):
    start, cpu_start = time.perf_counter(), read_cpu_seconds()
    result = run()
    seconds = time.perf_counter() - start
    print(f"{name:36} {seconds:7.2f} s, CPU {read_cpu_seconds() - cpu_start:7.2f} s", flush=True)
    return result, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=10_000)
    parser.add_argument("--rows", type=int, default=500)
    arguments = parser.parse_args()
    tracks = simulate(double_well, np.ones((arguments.fits, 1)), arguments.rows, DT, 0.7)
    cells = np.repeat(np.arange(arguments.fits), arguments.rows)
    frame = pandas.DataFrame({"cell": cells, "x": tracks.ravel()})
    small_frame = frame.head(50 * arguments.rows)

    with tempfile.TemporaryDirectory() as directory:
        frame.to_csv(Path(directory, "cells.csv"), index=False)
        flags = "fit", "m", "cells.csv", "--dt", DT, "--each", "cell"
        output, command_seconds = measure(
            "drift fit --each, from CSV", lambda: Command(directory)(*flags, timeout=3600).stdout
        )
    driftfield.fit_each(small_frame, "cell", dt=DT)
    expected, _ = measure("fit_each", lambda: driftfield.fit_each(frame, "cell", dt=DT))
    assert list(pandas.read_csv(io.StringIO(output)).equation) == list(expected.equation)

    worker_count = len(os.sched_getaffinity(0))
    options = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with distributed.Client(n_workers=worker_count, **options) as client:

        def fit(data):
            return driftfield.dask.fit_each(dask.dataframe.from_pandas(data, 16), "cell", dt=DT)

        fit(small_frame)
        table, seconds = measure(f"Dask, {worker_count} workers", lambda: fit(frame))
        assert_frame_equal(table, expected, check_exact=True)
        print(f"Dask takes {seconds / command_seconds:.2f} times as long as --each")

        victim = next(iter(client.run(os.getpid).values()))
        killer = threading.Timer(seconds / 2, os.kill, (victim, signal.SIGKILL))
        killer.start()
        table = fit(frame)
        assert not killer.is_alive(), "the call ended before the kill"
        assert_frame_equal(table, expected, check_exact=True)
    print("all tables are equal, also with a worker killed halfway")


if __name__ == "__main__":
    main()
