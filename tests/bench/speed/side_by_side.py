"""This build beside the one that --baseline names, on the operations that release 0.1.0 has.

Each build runs in a worker process with its own Python client, server and command. Run as a
program, this file is that worker: it reads an operation's name, and prints the seconds of one run.
"""

import inspect
import os
import subprocess
import sys
import warnings
from contextlib import ExitStack, contextmanager
from functools import cache, partial

import numpy as np
import pandas as pd
import systems
from bench import Bench, Row, benchmark, has_enough_runs, time_once
from cases import DOUBLE_WELL, LORENZ, SOFT_WELL, THOMAS, Case
from harness import BUILD, Command


def _make_operations(bench, server, client):
    """Returns, by name, a function that prepares the inputs and returns the timed function."""
    drift = Command(bench.directory, server)

    def get_track(case, rows, stream=0):
        return bench.get_track(case, bench.scale_count(rows), stream)

    @cache
    def get_model(case, rows=100_000):
        return client.fit(f"{case.name}-{rows}", get_track(case, rows), dt=case.dt)

    def prepare_fit(case, rows, **options):
        return partial(client.fit, "m", get_track(case, rows), dt=case.dt, replace=True, **options)

    def prepare_frame_fit(transform):
        frame = pd.DataFrame(get_track(LORENZ, 1_000_000), columns=["x", "y", "z"])
        data = transform(frame.assign(t=LORENZ.dt * frame.index))
        return partial(client.fit, "m", data, time="t", replace=True)

    def split_frame(frame):
        return [frame[first : first + 100] for first in range(0, len(frame) // 10, 100)]

    def prepare_ring():
        case = Case(systems.lorenz96, bench.scale_count(1000, minimum=50), 0.01, 0.2)
        return prepare_fit(case, 200, ring=[-2, -1, 0, 1])

    def prepare_append():
        model = client.fit("appended", get_track(LORENZ, 1_000_000), dt=LORENZ.dt)
        parts = iter(np.split(get_track(LORENZ, 80_000, stream=2), 8))
        return lambda: model.append(next(parts), dt=LORENZ.dt)

    def prepare_evaluate(case, rows, **options):
        return partial(get_model(case).evaluate, get_track(case, rows, stream=2), **options)

    def prepare_one_point():
        model = get_model(THOMAS)
        return lambda: [model(point) for point in np.zeros((100, 3))]

    def prepare_query(case, method, *arguments, fit_error=False, **options):
        query = getattr(get_model(case), method)
        if "fit_error" in inspect.signature(query).parameters:
            options["fit_error"] = fit_error
        return partial(query, get_track(case, 100_000)[-1], *arguments, **options)

    def prepare_paths(step):
        paths = bench.scale_count(1000, minimum=50)
        return prepare_query(LORENZ, "simulate", 100, step, paths=paths, seed=1, inner_step=0.01)

    def prepare_passage(fit_error):
        query = prepare_query(DOUBLE_WELL, "first_passage", fit_error=fit_error)
        return partial(query.func, [-1], 1000, lower=[1], seed=1, **query.keywords)

    @cache
    def write_csv():
        path = bench.make_path(".csv")
        frame = pd.DataFrame(get_track(LORENZ, 1_000_000), columns=["x1", "x2", "x3"])
        frame.to_csv(path, index=False)
        return path

    return {
        "fit 1,000,000 x 3, thomas": lambda: prepare_fit(THOMAS, 1_000_000),
        "fit 1,000,000 x 3, lorenz63": lambda: prepare_fit(LORENZ, 1_000_000),
        "fit 10,000 x 3, thomas": lambda: prepare_fit(THOMAS, 10_000),
        "fit 10,000 x 3, lorenz63": lambda: prepare_fit(LORENZ, 10_000),
        "fit 10,000,000 x 1, double_well": lambda: prepare_fit(DOUBLE_WELL, 10_000_000),
        "fit 10,000,000 x 1, soft_well": lambda: prepare_fit(SOFT_WELL, 10_000_000),
        "fit 100,000 x 3, paper": lambda: prepare_fit(THOMAS, 100_000, method="paper"),
        "fit a ring of 1,000": prepare_ring,
        "fit a frame with times": lambda: prepare_frame_fit(lambda frame: frame),
        "fit a shuffled frame": lambda: prepare_frame_fit(
            lambda frame: frame.sample(frac=1, random_state=0)
        ),
        "fit 1,000 small frames": lambda: prepare_frame_fit(split_frame),
        "append 10,000 rows": prepare_append,
        "evaluate 1,000,000 points, thomas": lambda: prepare_evaluate(THOMAS, 1_000_000),
        "evaluate 1,000,000 points, lorenz63": lambda: prepare_evaluate(LORENZ, 1_000_000),
        "evaluate with errors": lambda: prepare_evaluate(THOMAS, 300_000, standard_errors=True),
        "evaluate the diffusion": lambda: prepare_evaluate(THOMAS, 300_000, diffusion=True),
        "evaluate one point, 100 times": prepare_one_point,
        "one trajectory": lambda: prepare_query(LORENZ, "integrate", 5, 0.01),
        "1,000 paths, keeping all": lambda: prepare_paths(0.01),
        "1,000 paths, keeping 1 in 100": lambda: prepare_paths(1),
        "forecast": lambda: prepare_query(THOMAS, "forecast", 50, 5, paths=10_000, seed=1),
        "first passage": lambda: prepare_passage(fit_error=False),
        PASSAGE_WITH_ERROR: lambda: prepare_passage(fit_error=True),
        "fixed points": lambda: get_model(THOMAS).fixed_points,
        "export": lambda: partial(get_model(THOMAS).export, bench.make_path()),
        "drift fit, from CSV": lambda: partial(
            drift, "fit", "m", write_csv(), "--dt", LORENZ.dt, "--replace"
        ),
        "drift eval, to CSV": lambda: partial(drift, "eval", get_model(LORENZ).id, write_csv()),
        "drift report": lambda: partial(drift, "report", get_model(THOMAS).id, bench.make_path()),
        "drift list, in its own process": lambda: partial(Command(bench.directory), "list"),
    }


PASSAGE_WITH_ERROR = "first passage with the fit's error"


@contextmanager
def _start_worker(bench, build):
    """Yields a function that takes an operation's name, and returns the seconds of one run."""
    directory = bench.make_path()
    directory.mkdir()
    module_path = os.pathsep.join([str(build / "python"), *sys.path])
    with subprocess.Popen(
        [
            sys.executable,
            __file__,
            *map(str, (directory, bench.seed, bench.scale, bench.simulator)),
        ],
        env=os.environ | {"DRIFTFIELD_BUILD": str(build), "PYTHONPATH": module_path},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as worker:

        def time_operation(name):
            print(name, file=worker.stdin, flush=True)
            if not (reply := worker.stdout.readline()):
                raise RuntimeError(f"{name!r} failed in {build}")
            return float(reply)

        yield time_operation


def _compare_builds(bench, names, max_ratio):
    if bench.baseline is None:
        yield from (Row(name, None, "needs --baseline") for name in names)
        return
    with ExitStack() as stack:
        workers = [stack.enter_context(_start_worker(bench, b)) for b in (BUILD, bench.baseline)]
        for name in names:
            runs = []  # Alternating, so that background load affects both equally.
            while not has_enough_runs([min(pair) for pair in runs]):
                runs.append([time_operation(name) for time_operation in workers])
            our_value, baseline_value = np.min(runs, axis=0)
            yield Row(name, our_value, "the baseline build", baseline_value, max_ratio=max_ratio)


@benchmark("passage")
def measure_passage(bench):
    return _compare_builds(bench, [PASSAGE_WITH_ERROR], max_ratio=3)


@benchmark("side-by-side", default=False)
def measure_common_operations(bench):
    names = [name for name in _make_operations(bench, None, None) if name != PASSAGE_WITH_ERROR]
    return _compare_builds(bench, names, max_ratio=1.1)


def _run_worker(directory, seed, scale, simulator):
    warnings.simplefilter("ignore")
    bench = Bench(directory, int(seed), float(scale), simulator=simulator)
    with bench.serve() as (server, client):
        operations, prepared_name = _make_operations(bench, server, client), None
        for name in map(str.strip, sys.stdin):
            if name != prepared_name:
                operation, prepared_name = operations[name](), name
                operation()
            print(time_once(operation)[0], flush=True)


if __name__ == "__main__":
    _run_worker(*sys.argv[1:])
