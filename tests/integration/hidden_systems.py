"""Linear systems with hidden states, sampled exactly, whose stationary statistics are known."""

import numpy as np

# x'' = -4 x - x' + noise with D = 2, so var x = 1/2 and var x' = 2.
OSCILLATOR = np.array([[0.0, 1.0], [-4.0, -1.0]]), np.diag([0.5, 2.0])
# x' = -x + eta, where eta has variance 1 and the correlation time 1/4, and no white noise.
COLORED = np.array([[-1.0, 1.0], [0.0, -4.0]]), np.array([[0.2, 0.2], [0.2, 1.0]])
# x' = -x + noise with D = 1.
DECAY = np.array([[-1.0]]), np.array([[1.0]])


def compute_transition(system, dt):
    """Returns exp(A dt), and the covariance of the noise that one step adds."""
    rates, covariance = system
    eigenvalues, vectors = np.linalg.eig(rates)
    transition = (vectors * np.exp(eigenvalues * dt) @ np.linalg.inv(vectors)).real
    return transition, covariance - transition @ covariance @ transition.T


def sample_states(system, row_count, dt, seed=0):
    """Returns one stationary track, of shape (row_count, state size)."""
    random = np.random.default_rng(seed)
    transition, step_covariance = compute_transition(system, dt)
    origin = np.zeros(len(transition))
    states = random.multivariate_normal(origin, step_covariance, row_count)
    states[0] = random.multivariate_normal(origin, system[1])
    for row in range(1, row_count):
        states[row] += transition @ states[row - 1]
    return states


def add_measurement_noise(values, sd, seed=100):
    return values + sd * np.random.default_rng(seed).standard_normal(np.shape(values))


def predict_exactly(system, values, dt, measurement_sd):
    """The true system's Kalman filter: the one-step mean and sd of each value of coordinate 0."""
    transition, step_covariance = compute_transition(system, dt)
    mean, covariance = np.zeros(len(transition)), system[1]
    predictions = []
    for value in values:
        variance = covariance[0, 0] + measurement_sd**2
        predictions.append((mean[0], np.sqrt(variance)))
        if not np.isnan(value):
            gain = covariance[0] / variance
            mean = mean + gain * (value - mean[0])
            covariance = covariance - np.outer(gain, covariance[0])
        mean = transition @ mean
        covariance = transition @ covariance @ transition.T + step_covariance
    return np.transpose(predictions)


def compute_log_density(values, mean, sd):
    return -0.5 * ((values - mean) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))


def compute_rms(values):
    return float(np.sqrt(np.mean(np.square(values))))
