#!/usr/bin/env python3
"""Fits systems with a hidden state or a measurement model, and compares them with the truth.

No fit is told the order or the kind of noise. The error is each output's RMS error over its RMS
true value, on states of another run. `oracle` is the error of least squares that is given the
terms, the diffusion and every hidden state at every substep, which no estimator can know.
"""

import argparse
import io
import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy import exp, sin, sqrt, tanh

BUILD = Path(os.environ.get("DRIFTFIELD_BUILD", Path(__file__).resolve().parents[2] / "build"))
TRACK_COUNT = 10
SUBSTEP_COUNT = 10
BURN_IN_ROWS = 100


@dataclass(frozen=True)
class System:
    """`terms` takes the inputs and gives, for each output, the terms that add up to its drift."""

    terms: Callable
    dimension: int
    order: int
    dt: float
    noise: Callable | float  # G, of the inputs.
    measurement_sd: float = 0
    rows: int = 1000  # In each track.
    correlation_time: float = 0  # Of colored noise with standard deviation 0.6.
    is_averaged: bool = False
    missing_fraction: float = 0  # Of the values.


SYSTEMS = {
    "morse": System(
        lambda x, v: [[2 * exp(-2 * x), -2 * exp(-x), -0.3 * x, -0.6 * v]], 1, 2, 0.1, 0.6, 0.01
    ),
    "rayleigh": System(lambda x, v: [[-x, v, -(v**3)]], 1, 2, 0.1, 0.5, 0.03),
    "dry-friction": System(lambda x, v: [[-x, -0.6 * tanh(3 * v)]], 1, 2, 0.05, 0.7),
    "speed-noise": System(
        lambda x, v: [[-2 * x, -v]], 1, 2, 0.05, lambda x, v: 0.6 * sqrt(1 + v * v)
    ),
    "gyroscope": System(
        lambda x, y, u, v: [[-x, -0.4 * u, v], [-2 * y, -0.4 * v, -u]], 2, 2, 0.1, 0.6, 0.02
    ),
    "spring-chain": System(
        lambda x, y, z, u, v, w: [
            [-2 * x, y, -0.5 * u],
            [x, -2 * y, z, -0.5 * v],
            [y, -2 * z, -(z**3), -0.5 * w],
        ],
        3,
        2,
        0.1,
        0.6,
        0.01,
    ),
    "noisy-washboard": System(lambda x: [[-0.4 * x, -sin(2 * x)]], 1, 1, 0.05, 0.9, 0.3, rows=2000),
    "sparse-spiral": System(
        lambda x, y: [[-0.5 * x, y, -0.3 * x**3], [-x, -0.5 * y]],
        2,
        1,
        0.1,
        0.7,
        0.1,
        missing_fraction=0.5,
    ),
    "averaged-well": System(lambda x: [[x, -(x**3)]], 1, 1, 0.2, 0.7, is_averaged=True),
    "colored-cubic": System(
        lambda x: [[-0.3 * x, -(x**3)]], 1, 1, 0.1, 0.25, rows=2000, correlation_time=1.5
    ),
}


def evaluate_terms(system: System, inputs: np.ndarray) -> list[np.ndarray]:
    """For each output, an array with the terms on the last axis, where `inputs` has the inputs."""
    return [np.stack(terms, -1) for terms in system.terms(*np.moveaxis(inputs, -1, 0))]


def evaluate_drift(system: System, inputs: np.ndarray) -> np.ndarray:
    return np.stack([terms.sum(-1) for terms in evaluate_terms(system, inputs)], -1)


def evaluate_noise(system: System, inputs: np.ndarray) -> np.ndarray:
    noise = system.noise(*np.moveaxis(inputs, -1, 0)) if callable(system.noise) else system.noise
    return np.broadcast_to(noise, inputs.shape[:-1])[..., None]


def simulate(system: System, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The inputs and the white-noise increments at each substep, for twice TRACK_COUNT tracks."""
    d, h = system.dimension, system.dt / SUBSTEP_COUNT
    shape = ((system.rows + BURN_IN_ROWS) * SUBSTEP_COUNT, 2 * TRACK_COUNT, d)
    increments = sqrt(h) * random.standard_normal(shape)
    inputs = np.zeros((*shape[:2], system.order * d))
    state, colored = 0.3 * random.standard_normal(inputs.shape[1:]), np.zeros(shape[1:])
    decay = exp(-h / system.correlation_time) if system.correlation_time else 1

    def evaluate_rates(state: np.ndarray) -> np.ndarray:
        return np.hstack([state[:, d:], evaluate_drift(system, state) + colored])

    for step in range(shape[0]):  # Heun's scheme, with Ito's noise.
        inputs[step] = state
        increments[step] *= evaluate_noise(system, state)
        noise = np.hstack([0 * state[:, d:], increments[step]])
        rates = evaluate_rates(state)
        colored = decay * colored + 0.6 * sqrt(1 - decay**2) * random.standard_normal(shape[1:])
        state = state + h / 2 * (rates + evaluate_rates(state + h * rates + noise)) + noise
    return inputs[BURN_IN_ROWS * SUBSTEP_COUNT :], increments[BURN_IN_ROWS * SUBSTEP_COUNT :]


def compute_oracle_errors(
    system: System, inputs: np.ndarray, increments: np.ndarray, points: np.ndarray
) -> np.ndarray:
    """The drift's error at `points`, which is the regression of the noise on the terms."""
    inputs = inputs.reshape(-1, inputs.shape[-1])
    noise = evaluate_noise(system, inputs)
    targets = increments.reshape(len(inputs), -1) / noise / (system.dt / SUBSTEP_COUNT)
    pairs = zip(
        evaluate_terms(system, inputs), evaluate_terms(system, points), targets.T, strict=True
    )
    return np.column_stack(
        [
            at_points @ np.linalg.lstsq(terms / noise, target)[0]
            for terms, at_points, target in pairs
        ]
    )


def observe(system: System, inputs: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Rows of track, time and values."""
    positions = inputs[..., : system.dimension].reshape(system.rows, SUBSTEP_COUNT, TRACK_COUNT, -1)
    values = positions.mean(1) if system.is_averaged else positions[:, 0]
    values = values + system.measurement_sd * random.standard_normal(values.shape)
    values[random.random(values.shape) < system.missing_fraction] = np.nan
    tracks, rows = np.divmod(np.arange(TRACK_COUNT * system.rows), system.rows)
    return np.column_stack([tracks, system.dt * rows, values[rows, tracks]])


def compute_relative_size(errors: np.ndarray, truth: np.ndarray) -> float:
    return float(sqrt(np.mean(np.mean(errors**2, 0) / np.mean(truth**2, 0))))


def measure(system: System, seed: int) -> dict[str, float] | None:
    """None if the fit selects another order."""
    random = np.random.default_rng(seed)
    inputs, increments = simulate(system, random)
    points = inputs[:: system.rows // 20, TRACK_COUNT:].reshape(-1, inputs.shape[-1])
    inputs, increments = inputs[:, :TRACK_COUNT], increments[:, :TRACK_COUNT]
    names = [f"x{i}" for i in range(system.dimension)]
    input_names = names + [f"{name}_dot" for name in names] * (system.order - 1)
    with tempfile.TemporaryDirectory() as directory:

        def run_drift(command: str, columns: list[str], table: np.ndarray, *flags: str) -> str:
            path = f"{directory}/{command}.csv"
            np.savetxt(path, table, "%.12g", ",", header=",".join(columns), comments="")
            arguments = [command, "m", path, *flags, "--store", directory]
            return subprocess.check_output(
                [BUILD / "bin/drift", *arguments], text=True, stderr=subprocess.DEVNULL
            )

        flags = ("--time", "t", "--track", "track", "--json")
        fit = json.loads(
            run_drift("fit", ["track", "t", *names], observe(system, inputs, random), *flags)
        )
        if fit["order"] != system.order:
            return None
        reply = run_drift("eval", input_names, points, "--se", "--diffusion")
    table = np.genfromtxt(io.StringIO(reply), delimiter=",", names=True)
    drift, se, diffusion = (
        np.column_stack([table[f"{prefix}_{name}"] for name in input_names[-system.dimension :]])
        for prefix in ("drift", "se", "diffusion")
    )
    truth, true_diffusion = evaluate_drift(system, points), evaluate_noise(system, points) ** 2 / 2
    return {
        "error": compute_relative_size(drift - truth, truth),
        "oracle": compute_relative_size(
            compute_oracle_errors(system, inputs, increments, points), truth
        ),
        "coverage": float(np.mean(np.abs(drift - truth) <= 1.96 * se)),
        "diffusion": compute_relative_size(diffusion - true_diffusion, true_diffusion),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("systems", nargs="*", default=list(SYSTEMS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    arguments = parser.parse_args()
    for name in arguments.systems:
        results = [result for seed in arguments.seeds if (result := measure(SYSTEMS[name], seed))]
        figures = (
            [f"{key} {np.mean([result[key] for result in results]):.3g}" for key in results[0]]
            if results
            else []
        )
        print(
            f"{name:16} right order {len(results)}/{len(arguments.seeds)}",
            *figures,
            sep="  ",
            flush=True,
        )


if __name__ == "__main__":
    main()
