"""What every benchmark uses: simulated inputs, servers, timers and the rows of the table."""

import os
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import driftfield
import numpy as np
from harness import BIN, Server

BENCHMARKS = {}
MB = 1e6


def benchmark(name, *arguments, default=True):
    """Registers a generator of Rows. It is called with a Bench and then `arguments`."""

    def register(function):
        BENCHMARKS[name] = (lambda bench: function(bench, *arguments)), default
        return function

    return register


@dataclass
class Row:
    """The target is baseline / ours >= `min_ratio`, or ours / baseline <= `max_ratio`."""

    operation: str
    our_value: float | None
    baseline_name: str = ""
    baseline_value: float | None = None
    min_ratio: float | None = None
    max_ratio: float | None = None
    unit: str = "s"
    our_error: float | None = None
    baseline_error: float | None = None
    error_tolerance: float = 0  # How far our error may exceed the baseline's.

    @classmethod
    def from_peak_memory(cls, operation, server, limit):
        peak = server.read_memory_bytes() / MB
        return cls(operation, peak, "the limit", limit, max_ratio=1, unit="MB")

    @property
    def ratio(self):
        return (
            self.our_value / self.baseline_value
            if self.max_ratio
            else self.baseline_value / self.our_value
        )

    @property
    def missed_targets(self):
        below_minimum = self.min_ratio and self.ratio < self.min_ratio
        above_maximum = self.max_ratio and self.ratio > self.max_ratio
        less_accurate = (
            self.baseline_error and not self.our_error <= self.baseline_error + self.error_tolerance
        )
        return ["ratio"] * bool(below_minimum or above_maximum) + ["error"] * bool(less_accurate)


def time_once(operation):
    start = time.perf_counter()
    result = operation()
    return time.perf_counter() - start, result


def has_enough_runs(times):
    return len(times) >= 7 or sum(times) >= 2


def time_best_run(operation, warm_up=None):
    """Returns the minimum time of up to 7 runs after a warm-up, and the last result.

    `warm_up` is the operation on a small input, for slow code that compiles and caches nothing.
    """
    (warm_up or operation)()
    times = []
    while not has_enough_runs(times):
        seconds, result = time_once(operation)
        times.append(seconds)
    return min(times), result


def read_cpu_seconds(server):
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Bench:
    def __init__(self, directory, seed, scale, baseline=None, simulator=BIN / "simulate_track"):
        self.directory, self.seed, self.scale = Path(directory), seed, scale
        self.baseline, self.simulator = baseline, simulator
        self._path_counter = count()
        self._tracks = {}

    def scale_count(self, full, minimum=2000):
        return max(min(minimum, full), int(full * self.scale))

    def simulate(self, case, rows, stream):
        """Each `stream` is an independent track."""
        seed = 1000 * self.seed + stream
        arguments = case.name, case.state_size, rows, case.dt, case.noise, seed
        data = subprocess.check_output([self.simulator, *map(str, arguments)])
        return np.frombuffer(data).reshape(rows, case.state_size)

    def get_track(self, case, rows, stream=0):
        if (case, rows, stream) not in self._tracks:
            self._tracks[case, rows, stream] = self.simulate(case, rows, stream).copy()
        return self._tracks[case, rows, stream]

    def get_observations(self, case, rows, stream=0):
        """The track without its velocities, and with measurement noise."""
        track = self.get_track(case, rows, stream)
        if case.order == 1:
            return track
        noise = np.random.default_rng([self.seed, stream]).normal(size=(rows, case.dimension))
        return track[:, : case.dimension] + case.measurement_sd * noise

    def make_fitter(self, client, case, rows):
        observations = self.get_observations(case, rows)
        options = {"covariates": case.covariate_names} if case.covariate_count else {}
        return lambda: client.fit("m", observations, dt=case.dt, replace=True, **options)

    def get_test_points(self, case):
        return self.get_track(case, 100_000, stream=1)[::50]

    def compute_error(self, case, predict):
        """Each coordinate's RMS error over its RMS drift, on held-out states; then their RMS."""
        points = self.get_test_points(case)
        truth = case.drift(points)
        estimate = np.asarray(predict(points)).reshape(len(points), -1)[:, -case.dimension :]
        squares = np.mean((estimate - truth) ** 2, axis=0)
        return float(np.sqrt(np.mean(squares / np.mean(truth**2, axis=0))))

    def make_path(self, suffix=""):
        return self.directory / f"{next(self._path_counter)}{suffix}"

    @contextmanager
    def serve(self, progress=False, **options):
        """A new server, so that no row's memory or cache shows in another's."""
        with Server(self.make_path(), **options) as server:
            with driftfield.Client(server.address, progress=progress) as client:
                yield server, client

    def make_probe(self, case, rows):
        """Returns probe(server, id, operation), which runs client_probe on `rows`."""
        file = self.make_path()
        rows.tofile(file)

        def probe(server, id, operation, prefix=()):
            arguments = server.address, id, operation, file, rows.shape[1], case.dt
            output = subprocess.check_output([*prefix, BIN / "client_probe", *map(str, arguments)])
            numbers = [float(word) for word in output.split()]
            return numbers[0] if len(numbers) == 1 else numbers

        return probe
