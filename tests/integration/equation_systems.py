"""Records of systems whose equations are known, for the tests and the benchmarks."""

import numpy as np

# dX = a (b - X) dt + s X^g dW.
CKLS = {"a": 1.0, "b": 2.0, "s": 0.4, "g": 0.75}
CKLS_FORM = {"drift_equation": "x = a*(b - x)", "diffusion_equation": "x = s*x^g"}


def simulate(drift, amplitude, start, dt, row_count, seed=0, track_count=1, substep_count=5):
    """Returns (track_count, row_count, d). Heun's scheme for the drift, and Itô's for the noise.

    Both functions take the coordinates, and return one value or array for each.
    """
    random = np.random.default_rng(seed)
    state = np.tile(np.array(start, float)[:, None], track_count)
    states = np.empty((row_count, *state.shape))
    step = dt / substep_count
    for row in range(row_count):
        states[row] = state
        for normals in random.standard_normal((substep_count, *state.shape)) * step**0.5:
            slope = np.array(drift(*state))
            noise = np.reshape(amplitude(*state), (len(state), -1)) * normals
            state = state + (slope + drift(*(state + step * slope + noise))) * step / 2 + noise
    return states.transpose(2, 0, 1)


def simulate_ckls(row_count, dt=0.05, **options):
    a, b, s, g = CKLS.values()
    drift, amplitude = lambda x: [a * (b - x)], lambda x: [s * np.abs(x) ** g]
    return simulate(drift, amplitude, [b], dt, row_count, **options)
