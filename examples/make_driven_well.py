"""Writes driven_well.csv: an overdamped particle in a double well that a voltage tilts.

dx = (x - x^3 + 0.6 voltage) dt + 0.5 dW
"""

from pathlib import Path

import numpy as np

ROWS, DT, SUBSTEPS = 4000, 0.1, 100

random = np.random.default_rng(1)
h = DT / SUBSTEPS
times = h * np.arange(ROWS * SUBSTEPS)
voltages = np.sin(0.11 * times) + 0.5 * np.sin(0.37 * times)
noises = random.normal(0, 0.5 * np.sqrt(h), len(times))
positions = [1.0]
for voltage, noise in zip(voltages.tolist(), noises.tolist(), strict=True):
    x = positions[-1]
    positions.append(x + h * (x - x**3 + 0.6 * voltage) + noise)

rows = np.column_stack([times, positions[:-1], voltages])[::SUBSTEPS]
path = Path(__file__).with_name("driven_well.csv")
np.savetxt(path, rows, fmt="%.1f,%.4f,%.4f", header="t,x,voltage", comments="")
