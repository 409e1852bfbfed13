"""Simulated data sets whose fitted models, between them, use every stored field of format 1."""

from dataclasses import dataclass, field

import numpy as np
from systems import double_well, lorenz96, ornstein_uhlenbeck, simulate

# An append to a model of more than 20,000 rows is incremental if it adds less than a tenth.
TRACK_COUNT = 21
ROW_COUNT = 1000

ANGLES = [{"name": name, "period": 2 * np.pi} for name in ("phi", "psi", "chi")]


@dataclass
class Case:
    """FitModel requests, as dicts of fields: the header, and the batches to fit and to append."""

    header: dict
    batches: list
    appended_batch: dict
    earlier_appends: list = field(default_factory=list)  # Before the model is saved.


def encode_matrix(values, mantissa_bits=16):
    """Rounds the mantissas, so that the stored rows compress."""
    mantissas, exponents = np.frexp(values)
    values = np.ldexp(np.round(mantissas * 2**mantissa_bits) / 2**mantissa_bits, exponents)
    return {"rows": len(values), "columns": values.shape[1], "values": values.ravel().tolist()}


def make_case(tracks, time_step, **header):
    """`tracks` is (track, row, coordinate). The last track is for the append."""
    batches = [{"tracks": {"states": encode_matrix(rows), "step": time_step}} for rows in tracks]
    return Case(header, batches[:-1], batches[-1])


def simulate_tracks(drift, start, time_step, noise, row_count=ROW_COUNT, substeps=4):
    starts = np.tile(np.asarray(start, dtype=float), (TRACK_COUNT + 1, 1))
    return simulate(drift, starts, row_count, time_step, noise, substeps=substeps)


def add_noise(tracks, deviation):
    return tracks + deviation * np.random.default_rng(1).standard_normal(tracks.shape)


def make_thinned_case():
    tracks = simulate_tracks(double_well, [1], 0.02, 0.7, 13_000, substeps=1)
    return make_case([*tracks[:-1], tracks[-1, :ROW_COUNT]], 0.02)


def make_measurement_noise_case():
    return make_case(add_noise(simulate_tracks(double_well, [1], 0.02, 0.7), 0.15), 0.02)


def make_proportional_noise_case():
    logarithms = add_noise(simulate_tracks(ornstein_uhlenbeck, [0], 0.02, 0.7), 0.1)
    return make_case(np.exp(logarithms), 0.02)


def make_flow_case():
    matrix = np.array([[-1, 2], [-2, -1]])
    tracks = simulate_tracks(lambda x: x @ matrix, [0, 0], 0.5, 1, substeps=8)
    return make_case(tracks @ np.array([[1, 0.7], [0, 1]]), 0.5)


def make_trapezoid_case():
    return make_case(simulate_tracks(double_well, [1], 3, 0.7, substeps=30), 3)


def make_wall_case():
    tracks = simulate_tracks(np.zeros_like, [0, 0.5], 0.002, 1)
    tracks[..., 1] = np.abs((tracks[..., 1] + 1) % 2 - 1)
    return make_case(tracks, 0.002)


def make_resting_case():
    tracks = simulate_tracks(lambda x: 1.5 - x, [1.5], 0.02, 0.9)
    return make_case(tracks * np.cumprod(tracks > 0, axis=1), 0.02)


def make_jump_case():
    random = np.random.default_rng(0)
    counts = np.ones((TRACK_COUNT + 1, ROW_COUNT, 1))
    for row in range(1, ROW_COUNT):
        previous = counts[:, row - 1]
        births, deaths = random.random((2, *previous.shape))
        counts[:, row] = previous + (births < 0.02) - (deaths < 0.02 * previous)
    return make_case(counts, 0.02)


def make_memory_case():
    """The first coordinate of a system with colored noise, an outlier and a change in scale."""
    matrix = np.array([[-1, 0], [3, -3]])
    tracks = simulate_tracks(lambda x: x @ matrix, [0, 0], 0.05, np.array([0.3, 1]))[..., :1]
    tracks[3, 500] += 30
    tracks[14:] *= 2
    return make_case(tracks, 0.05)


def make_angle_case():
    def drift(state):
        phase, other = np.moveaxis(state, -1, 0)
        return np.stack([1 + np.sin(other - phase), 0.5 - np.sin(2 * other)], axis=-1)

    tracks = simulate_tracks(drift, [0, 1], 0.05, 0.7) % (2 * np.pi)
    return make_case(tracks, 0.05, system={"coordinates": ANGLES[:2]})


def make_saturation_case():
    def drift(state):
        x, y = np.moveaxis(state, -1, 0)
        return np.stack([-x, 2 - y - y * np.tanh(2 * x) / 1.5], axis=-1)

    return make_case(simulate_tracks(drift, [0, 2], 0.03, np.array([1, 0.2])), 0.03)


def make_kernel_case():
    def drift(state):
        x, y = np.moveaxis(state, -1, 0)
        return np.stack([2 * np.sin(2 * x * y) - x, -y], axis=-1)

    return make_case(simulate_tracks(drift, [0, 0], 0.03, np.array([0.5, 1])), 0.03)


def make_positive_case(drift):
    """dX = drift(X) dt + X dW, which spans decades."""

    def log_drift(logarithm):
        return drift(np.exp(logarithm)) / np.exp(logarithm) - 0.5

    return make_case(np.exp(simulate_tracks(log_drift, [0], 0.02, 1)), 0.02)


def make_discovered_input_case():
    tracks = simulate_tracks(lambda x: np.roll(x, 1, -1) / 2 - x, np.zeros(5), 0.05, 1)
    return make_case(tracks, 0.05)


def make_ring_case(offsets, row_count=ROW_COUNT):
    inputs = [{"coordinates": [(i + offset) % 4 for offset in offsets]} for i in range(4)]
    tracks = simulate_tracks(lorenz96, np.arange(4), 0.01, 1, row_count)
    return make_case(tracks, 0.01, system={"structure": {"units": [0] * 4, "inputs": inputs}})


def make_paper_case(row_count, **options):
    tracks = simulate_tracks(double_well, [1], 0.05, 0.7, row_count)
    case = make_case(tracks, 0.05, options={"method": "METHOD_PAPER", "paper": options})
    for batch in case.batches[-1], case.appended_batch:
        batch["tracks"]["track_ids"] = ["continued"]
    return case


def make_gap_case():
    """A named track with irregular times and gaps, which the append continues after a gap."""
    random = np.random.default_rng(0)
    states = simulate(ornstein_uhlenbeck, [0], 30_000, 0.02, 1, substeps=1)
    times = np.arange(len(states))[:, None] / 64
    rows = np.flatnonzero(random.random(len(states)) < 0.8)
    rows = rows[(rows < 5000) | (rows > 5200)]
    states[[0, *rows[[0, 700, 701, -1001]]]] = np.nan
    first, second = (
        {
            "states": encode_matrix(states[part]),
            "times": encode_matrix(times[part]),
            "track_ids": ["cell"],
        }
        for part in (rows[:-1000], rows[-1000:])
    )
    header = {"allow_gaps": True, "system": {"time_unit": "s"}}
    short = {"states": encode_matrix(states[:50]), "step": 1 / 64, "track_ids": ["short"]}
    return Case(header, [{"tracks": short}, {"tracks": first}], {"tracks": second})


def make_snapshot_case():
    """Both kinds of snapshot, for three angles in two units that do not read their own outputs."""
    starts = np.random.default_rng(0).uniform(0, 2 * np.pi, (7500, 3))
    windows = simulate(lambda x: np.sin(np.roll(x, -1, -1)), starts, 4, 0.05, 0.3) % (2 * np.pi)

    def make_snapshots(part):
        return {"snapshots": {"states": encode_matrix(part.reshape(-1, 3)), "step": 0.05}}

    partial = {
        "unit": 1,
        "inputs": encode_matrix(windows[:2000, 0, :1]),
        "values": encode_matrix(windows[:2000, :, 2]),
        "step": 0.05,
    }
    structure = {"units": [0, 0, 1], "inputs": [{"coordinates": [i]} for i in (1, 2, 0)]}
    return Case(
        {"system": {"coordinates": ANGLES, "structure": structure}},
        [make_snapshots(windows[2000:-250]), {"unit_snapshots": partial}],
        make_snapshots(windows[-250:]),
    )


CASES = {
    "thinned": make_thinned_case,
    "gaps": make_gap_case,
    "snapshots": make_snapshot_case,
    "measurement-noise": make_measurement_noise_case,
    "proportional-noise": make_proportional_noise_case,
    "flow": make_flow_case,
    "trapezoid": make_trapezoid_case,
    "wall": make_wall_case,
    "resting": make_resting_case,
    "jumps": make_jump_case,
    "memory": make_memory_case,
    "angles": make_angle_case,
    "saturation": make_saturation_case,
    "kernels": make_kernel_case,
    "hill": lambda: make_positive_case(lambda x: 0.3 + 8 / (1 + x**4) - x),
    "logarithm": lambda: make_positive_case(lambda x: x * (0.5 - 0.3 * np.log(x))),
    "discovered-inputs": make_discovered_input_case,
    "ring": lambda: make_ring_case((-2, -1, 0, 1)),
    "wrong-ring": lambda: make_ring_case((-1, 1), row_count=60),
    "paper": lambda: make_paper_case(
        ROW_COUNT,
        smoothing_bandwidth=0.01,
        kernel_bandwidth=2,
        markov_bandwidth=0.05,
        ridge=1e-4,
        centres=20,
    ),
    "paper-eta": lambda: make_paper_case(30, eta=0.05),
}
