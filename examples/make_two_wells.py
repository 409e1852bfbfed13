"""Writes two_wells.csv: a damped particle in a double well, driven by noise.

dx = v dt + 0.3 dW1
dv = (x - x^3 - 0.5 v) dt + 0.4 dW2
"""

from pathlib import Path

import numpy as np

ROWS, DT, SUBSTEPS = 5000, 0.1, 200

random = np.random.default_rng(1)
h = DT / SUBSTEPS
x, v = 1.0, 0.0
rows = []
for row in range(ROWS):
    rows.append((row * DT, x, v))
    for dw_x, dw_v in random.normal(0, np.sqrt(h), (SUBSTEPS, 2)).tolist():
        x, v = x + h * v + 0.3 * dw_x, v + h * (x - x**3 - 0.5 * v) + 0.4 * dw_v

path = Path(__file__).with_name("two_wells.csv")
np.savetxt(path, rows, fmt="%.1f,%.4f,%.4f", header="t,x,v", comments="")
