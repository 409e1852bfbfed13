"""The accuracy benchmark's systems, and their simulation."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy import exp, sin, sqrt, tanh

TRACKS = 5
TEST_TRACKS = 20
TEST_POINTS = 2000


@dataclass(frozen=True)
class System:
    """dX = drift(X) dt + noise(X) dW. Both take the coordinates, and give one value for each.

    `drift` first takes a function `k`, and passes through it each constant that a fit must find.
    """

    drift: Callable
    noise: Callable | tuple[float, ...]
    start: tuple[float, ...]
    dt: float
    degree: int | None = None  # Of a polynomial drift.
    rows: int = 2000  # In each track.
    substeps: int = 4
    angles: tuple[int, ...] = ()  # Coordinates of period 2 pi.
    missing_fraction: float = 0  # The fraction of rows that are missing.
    jitter: float = 0  # Steps are uniform within this fraction of dt.
    measurement_noise: float = 0  # As a fraction of each coordinate's deviation.

    def evaluate_drift(self, states: np.ndarray, k: Callable = float) -> np.ndarray:
        return np.array(self.drift(k, *states.T)).T

    def evaluate_noise(self, states: np.ndarray) -> np.ndarray:
        if callable(self.noise):
            return np.array(self.noise(*states.T)).T
        return np.broadcast_to(self.noise, states.shape)


def morris_lecar(k, v, w):
    calcium = k(4.4) * (1 + tanh((v + k(1.2)) / k(18))) / 2 * (v - k(120))
    rate = k(0.04) * np.cosh((v - k(2)) / k(60))
    opening = rate * ((1 + tanh((v - k(2)) / k(30))) / k(2) - w)
    return (100 - calcium - k(8) * w * (v + k(84)) - k(2) * (v + 60)) / 20, opening


def wilson_cowan(k, e, i):
    return (
        k(-1) * e + k(1) / (1 + exp(2 - k(10) * e + k(10) * i)),
        k(-1) * i + k(1) / (1 + exp(6 - k(10) * e - k(2) * i)),
    )


def phase_oscillators(k, a, b, c):
    return (
        1.0 + k(0.5) * sin(b - a) + k(0.3) * sin(c - a),
        1.9 + k(0.5) * sin(a - b),
        -0.4 + k(0.6) * sin(b - c + 0.5),
    )


def enzyme_chain(k, a, b, c, d):
    flux = [k(1.6) * x / (k(0.6) + abs(x)) for x in (a, b, c, d)]
    inflow = k(2) / (k(1) + d * d)
    return inflow - flux[0], flux[0] - flux[1], flux[1] - flux[2], flux[2] - flux[3]


def coupled_wells(k, *x):
    return [k(0.6) * x[i] - k(1) * x[i] ** 3 + k(0.4) * x[i - 1] for i in range(len(x))]


def toda_chain(k, q1, q2, q3, p1, p2, p3):
    springs = [k(1) * exp(k(1) * compression) for compression in (-q1, q1 - q2, q2 - q3, q3)]
    forces = [springs[i] - springs[i + 1] - k(0.3) * p for i, p in enumerate((p1, p2, p3))]
    return k(1) * p1, k(1) * p2, k(1) * p3, *forces


def van_der_pol(k, x, y):
    return k(1) * y, (k(1.5) - k(1.5) * x * x) * y - k(1) * x


def rossler(k, x, y, z):
    return k(-1) * y - k(1) * z, k(1) * x + k(0.2) * y, 0.2 + k(1) * z * (x - 5.7)


def goodwin(k, x, y, z):
    repression = k(1) / (k(1) + abs(z) ** k(10))
    return repression - k(0.4) * x, k(1) * x - k(0.4) * y, k(1) * y - k(0.4) * z


def duffing(k, x, v):
    return k(1) * v, k(1) * x - k(1) * x**3 - k(0.3) * v


def fitzhugh_nagumo(k, v, w):
    return k(1) * v - v**3 / k(3) - k(1) * w + 0.4, k(0.08) * (v + 0.7 - k(0.8) * w)


def pendulum(k, q, p):
    return k(1) * p, k(-1) * sin(q) - k(0.3) * p


def budworm(k, x):
    return (k(0.52) * x * (1 - x / k(10)) - k(1) * x * x / (k(1) + x * x),)


def dry_friction(k, v):
    return (0.3 - k(1) * tanh(k(8) * v) - k(0.3) * v,)


VAN_DER_POL = System(van_der_pol, (0.3, 0.3), (2, 0), 0.04, 3)
ROSSLER = System(rossler, (0.1, 0.1, 0.02), (5, 0, 0), 0.04, 2)
GOODWIN = System(goodwin, (0.04, 0.04, 0.04), (0.2, 0.5, 1.2), 0.1)
PENDULUM = System(pendulum, (0.15, 0.7), (0, 0), 0.1, angles=(0,))
WILSON_COWAN = System(wilson_cowan, (0.06, 0.06), (0.5, 0.4), 0.05)

SYSTEMS = {
    "cox-ingersoll-ross": System(
        lambda k, x: (k(0.8) * (1 - x),),
        lambda x: (0.6 * sqrt(abs(x)),),
        (1,),
        0.05,
        1,
        substeps=20,
    ),
    "van-der-pol": VAN_DER_POL,
    "van-der-pol-noisy": replace(VAN_DER_POL, measurement_noise=0.05),
    "duffing": System(duffing, (0.1, 0.4), (1, 0), 0.05, 3),
    "fitzhugh-nagumo": System(fitzhugh_nagumo, (0.2, 0.03), (0, 0), 0.1, 3),
    "rossler": ROSSLER,
    "rossler-coarse": replace(ROSSLER, dt=0.4, rows=600, substeps=20),
    "coupled-wells": System(coupled_wells, (0.7,) * 8, (1, -1) * 4, 0.04, 3),
    "budworm": System(budworm, lambda x: (0.2 * x,), (2,), 0.2, substeps=20),
    "dry-friction": System(dry_friction, (0.9,), (0,), 0.02),
    "pendulum": PENDULUM,
    "pendulum-uneven": replace(PENDULUM, jitter=0.9),
    "wilson-cowan": WILSON_COWAN,
    "wilson-cowan-noisy": replace(WILSON_COWAN, measurement_noise=0.06),
    "morris-lecar": System(morris_lecar, (1.0, 0.005), (-30, 0.1), 0.5),
    "goodwin": GOODWIN,
    "goodwin-gaps": replace(GOODWIN, missing_fraction=0.3),
    "phase-oscillators": System(phase_oscillators, (0.4,) * 3, (0, 0, 0), 0.05, angles=(0, 1, 2)),
    "enzyme-chain": System(enzyme_chain, (0.15,) * 4, (1, 1, 1, 1), 0.1),
    "toda-chain": System(toda_chain, (0.1,) * 3 + (0.5,) * 3, (0,) * 6, 0.05),
}


def advance_states(
    system: System, states: np.ndarray, time_step: float, random: np.random.Generator
):
    """Runge-Kutta steps of the drift, each between two half steps of the noise.

    Returns the new states, and the increments of W.
    """
    h = time_step / system.substeps
    noise = sqrt(h / 2) * random.standard_normal((system.substeps, 2, *states.shape))
    for increments in noise:
        states = states + system.evaluate_noise(states) * increments[0]
        k1 = system.evaluate_drift(states)
        k2 = system.evaluate_drift(states + h / 2 * k1)
        k3 = system.evaluate_drift(states + h / 2 * k2)
        k4 = system.evaluate_drift(states + h * k3)
        states = states + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        states = states + system.evaluate_noise(states) * increments[1]
    return states, noise.sum((0, 1))


def simulate(name: str, seed: int) -> dict[str, np.ndarray]:
    """`tracks` (track, row, coordinate) at `times`, and the truth at `points` of other runs.

    `starts` are the true states at which the `time_steps` begin, and `increments` their dW.
    """
    system = SYSTEMS[name]
    random = np.random.default_rng([seed, zlib.crc32(name.encode())])
    burn_in_rows = system.rows // 5
    steps = system.dt * (1 + system.jitter * random.uniform(-1, 1, burn_in_rows + system.rows))
    states = np.tile(np.array(system.start, float), (TRACKS + TEST_TRACKS, 1))
    history = []
    for step in steps:
        states, increment = advance_states(system, states, step, random)
        history.append((states, increment))
    runs, increments = np.array(history[burn_in_rows:]).transpose(1, 2, 0, 3)
    if not np.isfinite(runs).all():
        raise RuntimeError(f"the simulation of {name} diverged")

    is_observed = random.random(system.rows) >= system.missing_fraction
    tracks = runs[:TRACKS, is_observed]
    tracks += system.measurement_noise * tracks.std((0, 1)) * random.standard_normal(tracks.shape)
    points = random.choice(np.concatenate(runs[TRACKS:]), TEST_POINTS, replace=False)
    return {
        "times": np.cumsum(steps[burn_in_rows:])[is_observed],
        "tracks": tracks,
        "starts": np.vstack(runs[:TRACKS, :-1]),
        "time_steps": np.tile(steps[burn_in_rows + 1 :], TRACKS),
        "increments": np.vstack(increments[:TRACKS, 1:]),
        "points": points,
        "drift": system.evaluate_drift(points),
        "diffusion": system.evaluate_noise(points) ** 2 / 2,
    }
