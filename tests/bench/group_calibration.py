"""Measures how often the tests of `--group` reject groups that share one law.

    PYTHONPATH=build/python:tests/integration build/venv/bin/python tests/bench/group_calibration.py

It also gives the coverage of the 95% intervals for differences, and of the groups' drifts ± 1.96
standard errors. It fails if a rate of rejection at 0.05 is outside 2% to 8%.
"""

import argparse
import sys
import warnings

import driftfield
import numpy as np
from grouped_systems import simulate_groups

VARIED = {"offset_sd": 0.4, "rate_sd": 0.2, "log_diffusion_sd": 0.4}
DESIGNS = {
    "identical": {"track_counts": [5, 5], "rows": 300},
    "varied": {"track_counts": [5, 5], "rows": 300, **VARIED},
    "one-track-each": {"track_counts": [1] * 3, "rows": 1000},
    "two-wells": {"track_counts": [4] * 4, "rows": 300, **VARIED, "group_rates": -1, "cubic": 1},
    "unbalanced": {"track_counts": [4, 40], "rows": 400, "group_rows": [400, 40], **VARIED},
    "short-tracks": {"track_counts": [100, 100], "rows": 15, **VARIED},
    "many-groups": {"track_counts": [1] * 200, "rows": 15},
    "coarse": {"track_counts": [6, 6], "rows": 150, "dt": 0.8, **VARIED},
    "noisy": {"track_counts": [5, 5], "rows": 300, "measurement_sd": 0.12, **VARIED},
}


def measure_draw(design, seed):
    frame, _ = simulate_groups(seed=seed, **design)
    model = driftfield.fit(frame, time="t", track="track", group="group")
    analysis = model.description.groups
    x = np.quantile(frame.x, [0.1, 0.3, 0.5, 0.7, 0.9])
    truth = -design.get("group_rates", 1) * x - design.get("cubic", 0) * x**3
    result = model.select_group(0).evaluate(x[:, None], standard_errors=True)
    return (
        analysis.test.drift_p_value < 0.05,
        analysis.test.diffusion_p_value < 0.05,
        np.mean([each.low < 0 < each.high for each in analysis.differences] or np.nan),
        np.mean(np.abs(result.drift[:, 0] - truth) < 1.96 * result.standard_errors[:, 0]),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", default=list(DESIGNS), help=", ".join(DESIGNS))
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", driftfield.DriftfieldWarning)
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.draws)
    print(f"{'design':16} drift p<.05  D p<.05  differences  drifts")
    is_calibrated = True
    for name in arguments.designs:
        rates = np.mean([measure_draw(DESIGNS[name], seed) for seed in seeds], axis=0)
        print(f"{name:16}", *(f"{rate:10.1%}" for rate in rates), flush=True)
        is_calibrated &= all(0.02 <= rate <= 0.08 for rate in rates[:2])
    return not is_calibrated


if __name__ == "__main__":
    sys.exit(main())
