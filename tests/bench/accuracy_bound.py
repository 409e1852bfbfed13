"""A lower bound on the error: that of a fit which is given the form of each equation.

It has only to find the constants, a constant term and the origin of each coordinate. It sees the
true states, knows the diffusion, and starts from the truth. So its error is the projection of the
noise onto the drift's derivatives by those parameters.
"""

from itertools import count

import numpy as np
from accuracy_systems import System

PERTURBATION = 1e-5


def compute_perturbed_drift(
    system: System, states: np.ndarray, constant_index: int, relative_change: float
) -> np.ndarray:
    """The drift with one of its constants changed."""
    calls = count()
    return system.evaluate_drift(
        states, lambda value: value * (1 + relative_change * (next(calls) == constant_index))
    )


def compute_sensitivities(system: System, states: np.ndarray) -> np.ndarray:
    """(state, coordinate, unknown): the drift's derivative by each unknown."""
    constants: list[float] = []
    system.evaluate_drift(states, lambda value: constants.append(value) or value)
    changes = [
        compute_perturbed_drift(system, states, constant_index, PERTURBATION)
        - compute_perturbed_drift(system, states, constant_index, -PERTURBATION)
        for constant_index in range(len(constants))
    ]
    for shift in PERTURBATION * np.eye(states.shape[1]):
        changes.append(
            system.evaluate_drift(states + shift) - system.evaluate_drift(states - shift)
        )
    return np.stack([*changes, np.full_like(states, PERTURBATION)], axis=-1) / PERTURBATION


def compute_informed_drift(system: System, case: dict[str, np.ndarray]) -> np.ndarray:
    """That fit's drift at the case's points."""
    sqrt_steps = np.sqrt(case["time_steps"])[:, None]
    weights = sqrt_steps / np.abs(system.evaluate_noise(case["starts"]))
    columns = compute_sensitivities(system, case["starts"]) * weights[..., None]
    test_features = compute_sensitivities(system, case["points"])
    errors = [
        test_features[:, i] @ np.linalg.lstsq(columns[:, i], noise, rcond=1e-7)[0]
        for i, noise in enumerate((case["increments"] / sqrt_steps).T)
    ]
    return case["drift"] + np.column_stack(errors)
