"""Tables of systems that a measured input or the calendar drives."""

import numpy as np
import pandas as pd

DT = 0.1
YEAR = 365.2425


def relax_toward(targets, rate, step, sd, seed):
    """Samples of dx = rate (target - x) dt + noise, with the stationary deviation `sd`."""
    decay = np.exp(-rate * step)
    x = sd * np.sqrt(1 - decay**2) * np.random.default_rng(seed).standard_normal(len(targets))
    for row in range(1, len(x)):
        x[row] += decay * x[row - 1] + (1 - decay) * (targets[row - 1] + targets[row]) / 2
    return x


def make_driven_frame(row_count=4000, seed=1):
    """dx = (2 u - x) dt + 0.5 dW."""
    t = DT * np.arange(row_count)
    u = np.sin(0.31 * t) + np.sin(0.83 * t + 1)
    return pd.DataFrame({"t": t, "x": relax_toward(2 * u, 1, DT, 0.125**0.5, seed), "u": u})


def compute_annual_target(dates):
    days = (pd.DatetimeIndex(dates) - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1)
    return 3 * np.cos(2 * np.pi * np.asarray(days) / YEAR)


def make_annual_frame(seed=1):
    """Daily rows of dx = 0.1 (3 cos(2 pi t / year) - x) dt + noise."""
    dates = pd.date_range("2001-01-01", "2010-12-31")
    return pd.DataFrame(
        {"date": dates, "x": relax_toward(compute_annual_target(dates), 0.1, 1, 0.5, seed)}
    )
