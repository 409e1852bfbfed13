"""Systems with a known drift, and a simulator. A drift maps states (..., d) to rates (..., d)."""

import numpy as np


def ornstein_uhlenbeck(x):
    return -x


def double_well(x):
    return x - x**3


def soft_well(x):
    """Two wells, and not a polynomial."""
    return 2 * np.tanh(x) - x


def hopf(state):
    x, y = np.moveaxis(state, -1, 0)
    growth = 1 - x * x - y * y
    return np.stack([growth * x - y, growth * y + x], axis=-1)


def lorenz63(state):
    x, y, z = np.moveaxis(state, -1, 0)
    return np.stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z], axis=-1)


def lorenz96(x):
    return (np.roll(x, -1, -1) - np.roll(x, 2, -1)) * np.roll(x, 1, -1) - x + 8


def thomas(x):
    """Not a polynomial. It takes any number of coordinates."""
    return np.sin(np.roll(x, -1, -1)) - 0.2 * x


def simulate(drift, start, rows, dt, noise, seed=0, substeps=4):
    """Samples dX = drift(X) dt + noise dW by Heun's scheme, so D = noise**2 / 2.

    One start (d,) gives a track (rows, d). Many starts (k, d) give (k, rows, d), in much the same
    time.
    """
    random = np.random.default_rng(seed)
    x = np.array(start, dtype=float)
    track = np.empty((*x.shape[:-1], rows, x.shape[-1]))
    h = dt / substeps
    for row in range(rows):
        track[..., row, :] = x
        for noise_increment in noise * np.sqrt(h) * random.standard_normal((substeps, *x.shape)):
            slope = drift(x)
            x = x + h / 2 * (slope + drift(x + h * slope + noise_increment)) + noise_increment
    return track


def compute_relative_error(estimate, truth):
    return float(np.linalg.norm(estimate - truth) / np.linalg.norm(truth))


def write_csv(path, names, rows):
    np.savetxt(path, rows, fmt="%.17g", delimiter=",", header=",".join(names), comments="")
    return path
