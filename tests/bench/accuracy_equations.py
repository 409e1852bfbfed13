"""The coverage of printed coefficients and of given equations' parameters, and the tests' rates.

PYTHONPATH=build/python:tests/integration build/venv/bin/python tests/bench/accuracy_equations.py
"""

import argparse
import re
import warnings
from collections import Counter

import driftfield
import numpy as np
from equation_systems import CKLS, CKLS_FORM, simulate, simulate_ckls


def print_coverage(name, truth, estimates, record_count):
    """`estimates` holds (value, standard error) for each record in which it was printed."""
    values, errors = np.transpose(estimates)
    covered_count = np.sum(np.abs(values - truth) < 1.96 * errors)
    width = np.sqrt(np.mean(errors**2) / np.mean((values - truth) ** 2))
    print(
        f"  {name:12} printed {len(values)}/{record_count}, covered {covered_count}, RMS standard "
        f"error / RMS error {width:.2f}, largest z {np.max(np.abs(values - truth) / errors):.1f}"
    )


def measure_tweezer(fit, count, seed):
    def drift(x, y):
        return [-1.275 * x + 0.74 * y - 2.109 * x * x * x, -1.111 * y]

    states = simulate(drift, lambda *_: [0.99, 1.01], [0, 0], 0.01, 20_000, seed, count, 1)
    states += np.random.default_rng([seed, 1]).normal(0, 5.4e-4**0.5, states.shape)
    estimates = {}
    for record in states:
        for equation in fit(record, dt=0.01, columns=["x", "y"]).equations:
            for term in equation.terms:
                pair = term.coefficient, term.standard_error
                estimates.setdefault(f"{equation.subject}: {term.term}", []).append(pair)
    truths = {"x: x": -1.275, "x: y": 0.74, "x: x^3": -2.109, "y: y": -1.111}
    for name, truth in truths.items():
        print_coverage(name, truth, estimates.pop(name), count)
    print("  other terms:", {name: len(pairs) for name, pairs in estimates.items()})


def measure_ckls(fit, count, seed):
    for row_count, noise_sd in [(2000, 0), (20_000, 0), (5000, 0.1)]:
        states = simulate_ckls(row_count, seed=seed, track_count=count, substep_count=20)
        states += np.random.default_rng([seed, 1]).normal(0, noise_sd, states.shape)
        fits = [fit(record, dt=0.05, columns=["x"], **CKLS_FORM) for record in states]
        rejected_count = sum(each.equation_test.p_value < 0.05 for each in fits)
        print(f" {row_count} rows, measurement sd {noise_sd}: {rejected_count} have p < 0.05")
        for index, (name, truth) in enumerate(CKLS.items()):
            parameters = [each.parameters[index] for each in fits]
            print_coverage(name, truth, [(p.value, p.standard_error) for p in parameters], count)


def measure_power(fit, count, seed):
    rates = simulate_ckls(2000, seed=seed, track_count=count)
    wells = simulate(lambda x: [x - x**3], lambda x: [0.7], [1], 0.05, 2000, seed, count)
    for name, states, amplitude in [
        ("constant noise for x^0.75", rates, "x = s"),
        ("sqrt(x) for x^0.75", rates, "x = s*sqrt(x)"),
        ("linear drift for a double well", wells, "x = s"),
    ]:
        form = CKLS_FORM | {"diffusion_equation": amplitude}
        tests = [fit(record, dt=0.05, columns=["x"], **form).equation_test for record in states]
        print(f"  {name}: {sum(test.p_value < 0.05 for test in tests)}/{count} have p < 0.05")


def measure_forms(fit, count, seed):
    systems = {
        "toggle": (lambda x, y: [3 / (1 + y * y) - x, 3 / (1 + x * x) - y], "xy"),
        "thomas": (lambda *v: [np.sin(v[(i + 1) % 3]) - 0.18 * v[i] for i in range(3)], "xyz"),
    }
    for name, (drift, names) in systems.items():
        start, amplitudes = np.arange(len(names)), [0.5] * len(names)
        states = simulate(drift, lambda *_, g=amplitudes: g, start, 0.05, 20_000, seed, count, 2)
        forms = Counter()
        for record in states:
            text = ", ".join(
                t.term for t in fit(record, dt=0.05, columns=[*names]).equations[0].terms
            )
            forms[re.sub(r"\d+\.\d+", "#", text)] += 1
        print(f"  {name}, the first coordinate:", dict(forms.most_common()))


MEASUREMENTS = {
    "tweezer": measure_tweezer,
    "ckls": measure_ckls,
    "power": measure_power,
    "forms": measure_forms,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(MEASUREMENTS)}; all by default")
    parser.add_argument("--records", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", driftfield.DriftfieldWarning)
    for name in arguments.names or MEASUREMENTS:
        print(name)
        MEASUREMENTS[name](
            lambda record, **options: driftfield.fit(record, **options).description,
            arguments.records,
            arguments.seed,
        )


if __name__ == "__main__":
    main()
