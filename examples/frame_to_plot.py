"""From a frame to a plot: writes two_wells.png, the picture in the README."""

from pathlib import Path

import driftfield
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

frame = pd.read_csv(Path(__file__).with_name("two_wells.csv"))
model = driftfield.fit(frame, time="t")
print(model)

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
left.plot(frame.t, frame.x, color="0.3", linewidth=0.6)
left.set(title="The data", xlabel="t", ylabel="x")

right.scatter(frame.x, frame.v, s=1, color="0.75")
X, V = np.meshgrid(np.linspace(-1.8, 1.8, 60), np.linspace(-1.4, 1.4, 60))
right.streamplot(X, V, *model(X, V), linewidth=0.7, arrowsize=0.7)
for point in model.fixed_points():
    fill = "black" if point.stability == "stable" else "white"
    right.plot(*point.position, "o", color="black", markerfacecolor=fill)
right.set(title="The learned drift and its fixed points", xlabel="x", ylabel="v")
right.set(xlim=(-1.8, 1.8), ylim=(-1.4, 1.4))
figure.savefig("two_wells.png", dpi=100)
