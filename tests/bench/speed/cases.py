"""The simulated systems. simulate.cc has the same drifts."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import systems


@dataclass(frozen=True)
class Case:
    """A state has `dimension` coordinates, and then their velocities or the covariates.

    `drift` takes states, and gives the coordinates' drifts or, at order 2, their accelerations.
    """

    drift: Callable
    dimension: int
    dt: float
    noise: float
    order: int = 1
    measurement_sd: float = 0
    covariate_count: int = 0

    @property
    def name(self):
        return self.drift.__name__

    @property
    def state_size(self):
        return self.order * self.dimension + self.covariate_count

    @property
    def covariate_names(self):
        return [f"u{index + 1}" for index in range(self.covariate_count)]


def dense_linear(x):
    """Every coordinate acts on every other, with pseudorandom coefficients."""
    size = x.shape[-1]
    coupling = np.sin(np.arange(1.0, size**2 + 1) ** 2).reshape(size, size) / np.sqrt(size)
    return x @ coupling.T - x


def independent_linear(x):
    return -x


def forced_lorenz63(state):
    """The two covariates are Ornstein-Uhlenbeck processes."""
    x, _, _, u1, u2 = state.T
    return systems.lorenz63(state[:, :3]) + np.stack([0 * x, 10 * u1, 2 * x * u2], axis=-1)


def oscillator(state):
    x, v = np.split(state, 2, axis=-1)
    return -x - 0.5 * v


def van_der_pol(state):
    x, v = np.split(state, 2, axis=-1)
    return (1 - x**2) * v - x


def coupled_duffing(state):
    x, v = np.split(state, 2, axis=-1)
    return 0.5 * np.roll(x, -1, -1) - x - x**3 - 0.5 * v


LORENZ = Case(systems.lorenz63, 3, 0.01, 0.5)
THOMAS = Case(systems.thomas, 3, 0.05, 0.3)
DOUBLE_WELL = Case(systems.double_well, 1, 0.01, 0.7)
COARSE_DOUBLE_WELL = Case(systems.double_well, 1, 0.05, 0.7)
SOFT_WELL = Case(systems.soft_well, 1, 0.01, 1.0)
DENSE_6 = Case(dense_linear, 6, 0.05, 1.0)
DENSE_40 = Case(dense_linear, 40, 0.05, 1.0)
INDEPENDENT_40 = Case(independent_linear, 40, 0.05, 1.0)
FORCED_LORENZ = Case(forced_lorenz63, 3, 0.01, 0.5, covariate_count=2)
VAN_DER_POL = Case(van_der_pol, 1, 0.05, 0.7, order=2)
NOISY_VAN_DER_POL = Case(van_der_pol, 1, 0.05, 0.7, order=2, measurement_sd=0.02)
COUPLED_DUFFING = Case(coupled_duffing, 2, 0.05, 0.7, order=2)
NOISY_OSCILLATOR = Case(oscillator, 1, 0.1, 1.0, order=2, measurement_sd=0.05)
