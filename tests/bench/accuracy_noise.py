#!/usr/bin/env python3
"""Compares the fit with kernel ridge regression where the noise grows with the state.

No drift is a polynomial. The regression gets the best of 119 settings, chosen against the truth.
The error is each coordinate's RMS error over its RMS drift, on states of other tracks.
"""

import argparse
import io
import os
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

BUILD = Path(os.environ.get("DRIFTFIELD_BUILD", Path(__file__).resolve().parents[2] / "build"))
TRACK_COUNT = 20
ROW_COUNT = 1000
BURN_IN_ROWS = 200
SUBSTEP_COUNT = 4


@dataclass(frozen=True)
class System:
    drift: Callable
    noise: Callable  # The diagonal of G.
    start: list[float]
    dt: float = 0.02
    is_positive: bool = True


def compute_holling_drift(states):
    x, y = states.T
    return np.column_stack([x * (1 - x / 3 - y / (1 + x)), y * (x / (1 + x) - 0.4 - 0.05 * y)])


def compute_substrate_drift(states):
    x, y = states.T
    return np.column_stack([1 - 3 * x * y / (1 + x), 2 * np.tanh(x) - y])


SYSTEMS = {
    "gompertz": System(lambda x: -x * np.log(x), lambda x: 0.7 * x, [1]),
    "hill": System(lambda x: 0.2 + 4 * x**2 / (4 + x**2) - 0.8 * x, lambda x: 0.35 * x, [2]),
    "budworm": System(
        lambda x: 0.55 * x * (1 - x / 10) - x * x / (1 + x * x), lambda x: 0.2 * x, [4], 0.05
    ),
    "ricker": System(lambda x: 6 * x * np.exp(-x) - x, lambda x: 0.5 * x, [2]),
    "sine": System(
        lambda x: 1.5 * np.sin(2 * x) - 0.5 * x,
        lambda x: 0.4 * np.sqrt(1 + 2 * x * x),
        [0],
        is_positive=False,
    ),
    "tanh": System(
        lambda x: -2 * np.tanh(x),
        lambda x: 0.5 + 0.3 * x * x / (1 + 0.1 * x * x),
        [0],
        is_positive=False,
    ),
    "root": System(lambda x: 2 - 2 * np.sqrt(x), lambda x: 0.8 * np.sqrt(x), [1]),
    "holling": System(compute_holling_drift, lambda x: 0.2 * x, [1, 1], 0.05),
    "toggle": System(lambda x: 3 / (1 + x[:, ::-1] ** 2) - x, lambda x: 0.35 * x, [1, 1]),
    "substrate": System(compute_substrate_drift, lambda x: 0.4 * x, [1, 1]),
}


def simulate(system, seed):
    """Returns the tracks to fit, and states of as many other tracks."""
    random, step = np.random.default_rng(seed), system.dt / SUBSTEP_COUNT
    restrict = np.abs if system.is_positive else np.asarray
    states, rows = np.tile(np.array(system.start, dtype=float), (2 * TRACK_COUNT, 1)), []
    for _ in range(BURN_IN_ROWS + ROW_COUNT):
        for _ in range(SUBSTEP_COUNT):
            noise = system.noise(states) * random.standard_normal(states.shape) * step**0.5
            slope = system.drift(states)
            end_slope = system.drift(restrict(states + step * slope + noise))
            states = restrict(states + step / 2 * (slope + end_slope) + noise)
        rows.append(states)
    tracks = np.stack(rows[BURN_IN_ROWS:], axis=1)
    return tracks[:TRACK_COUNT], tracks[TRACK_COUNT:, ::10].reshape(-1, len(system.start))


def compute_error(estimate, truth):
    return np.sqrt(np.mean(np.mean((estimate - truth) ** 2, 0) / np.mean(truth**2, 0)))


def compute_best_ridge_error(tracks, dt, points, truth):
    """Nystrom kernel ridge regression on forward differences."""
    inputs = tracks[:, :-1].reshape(-1, points.shape[1])
    targets = np.diff(tracks, axis=1).reshape(inputs.shape) / dt
    center_count = 60 if points.shape[1] == 1 else 150
    centers = inputs[np.random.default_rng(0).choice(len(inputs), center_count, replace=False)]
    distances = [
        np.sum(((each[:, None] - centers) / inputs.std(axis=0)) ** 2, axis=2)
        for each in (centers, inputs, points)
    ]
    errors = []
    for gamma in 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3:
        values, vectors = np.linalg.eigh(np.exp(-gamma * distances[0]))
        is_kept = values > 1e-10 * values[-1]
        mixing = vectors[:, is_kept] / np.sqrt(values[is_kept])
        features, point_features = (np.exp(-gamma * each) @ mixing for each in distances[1:])
        gram, moments = features.T @ features, features.T @ targets
        for ridge in np.logspace(-5, 3, 17):
            weights = np.linalg.solve(gram + ridge * np.eye(len(gram)), moments)
            errors.append(compute_error(point_features @ weights, truth))
    return min(errors)


def fit_and_evaluate(tracks, dt, points):
    with tempfile.TemporaryDirectory() as directory:
        for command, values, flags in ("fit", tracks, ["--dt", str(dt)]), ("eval", points, []):
            np.save(f"{directory}/input.npy", values)
            arguments = [command, "m", f"{directory}/input.npy", "--store", directory, *flags]
            result = subprocess.run(
                [BUILD / "bin/drift", *arguments], capture_output=True, text=True, check=True
            )
    table = np.genfromtxt(io.StringIO(result.stdout), delimiter=",", names=True)
    return np.column_stack([table[f"drift_x{i + 1}"] for i in range(points.shape[1])])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[3, 4, 5])
    seeds, log_ratios = parser.parse_args().seeds, []
    for name, system in SYSTEMS.items():
        for seed in seeds:
            tracks, points = simulate(system, seed)
            truth = system.drift(points)
            error = compute_error(fit_and_evaluate(tracks, system.dt, points), truth)
            ridge_error = compute_best_ridge_error(tracks, system.dt, points, truth)
            log_ratios.append(np.log(error / ridge_error))
        print(f"{name:10} {np.exp(np.mean(log_ratios[-len(seeds) :])):.2f}", flush=True)
    print(f"{'all':10} {np.exp(np.mean(log_ratios)):.2f}")


if __name__ == "__main__":
    main()
