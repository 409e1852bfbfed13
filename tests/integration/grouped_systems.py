"""Simulates tracks in groups, each track with its own offset, restoring rate and D."""

import numpy as np
import pandas
from systems import simulate


def simulate_groups(
    track_counts,
    rows,
    seed,
    *,
    dt=0.05,
    cubic=0,
    group_offsets=0,
    group_rates=1,
    group_log_diffusions=0,
    offset_sd=0,
    rate_sd=0,
    log_diffusion_sd=0,
    measurement_sd=0,
    group_rows=None,
):
    """dx = (offset - rate x - cubic x^3) dt + sqrt(2 D) dW, in equilibrium, with a median D of 0.5.

    Returns a frame with the columns group, track, t and x, and a frame of the tracks' parameters.
    """
    random = np.random.default_rng([seed, 1])
    groups = np.repeat(np.arange(len(track_counts)), track_counts)

    def draw(group_values, sd):
        values = np.broadcast_to(group_values, len(track_counts))[groups]
        return (values + sd * random.standard_normal(len(groups)))[:, None]

    offset, rate = draw(group_offsets, offset_sd), draw(group_rates, rate_sd)
    diffusion = 0.5 * np.exp(draw(group_log_diffusions, log_diffusion_sd))

    def run(start, rows, dt, seed):
        def drift(x):
            return offset - rate * x - cubic * x**3

        return simulate(
            drift, start, rows, dt, np.sqrt(2 * diffusion), seed, max(1, round(dt / 0.05))
        )

    start = run(0 * offset, 120, 0.05, [seed, 2])[:, -1]
    x = run(start, rows, dt, [seed, 3])[..., 0]
    x += measurement_sd * random.standard_normal(x.shape)
    track, step = np.indices(x.shape).reshape(2, -1)
    frame = pandas.DataFrame(
        {"group": groups[track], "track": track, "t": step * dt, "x": x.ravel()}
    )
    if group_rows is not None:
        frame = frame[step < np.array(group_rows)[groups[track]]].reset_index(drop=True)
    parameters = {"offset": offset[:, 0], "rate": rate[:, 0], "diffusion": diffusion[:, 0]}
    return frame, pandas.DataFrame(parameters)
