"""Writes two_lines.csv: 12 cells of each of two lines, each in a harmonic trap.

dx = (offset - rate x) dt + sqrt(2 D) dW

The mutant's rate is 2, and the wild type's 1. Each cell has its own offset, with a standard
deviation of 0.3, and its own log D, with a standard deviation of 0.3 about log 0.5 in both lines.
"""

from pathlib import Path

import numpy as np

CELLS, ROWS, DT = 12, 200, 0.1

random = np.random.default_rng(1)
lines = ["line,cell,t,x"]
for line, rate in ("wild", 1), ("mutant", 2):
    for cell in range(1, CELLS + 1):
        center = random.normal(0, 0.3) / rate
        sd, decay = np.sqrt(0.5 * random.lognormal(0, 0.3) / rate), np.exp(-rate * DT)
        x = random.normal(center, sd)
        for row in range(ROWS):
            lines.append(f"{line},{cell},{row * DT:.1f},{x:.3f}")
            x = random.normal(center + decay * (x - center), sd * np.sqrt(1 - decay**2))

Path(__file__).with_name("two_lines.csv").write_text("\n".join(lines) + "\n")
