"""Times Driftfield beside its peers and against its own targets. docs/speed.md gives the method."""

import argparse
import os
import re
import secrets
import sys
import tempfile
import traceback
import warnings
from importlib import import_module, metadata
from pathlib import Path

from bench import BENCHMARKS, Bench
from harness import BUILD

PEERS = (
    "scikit-learn",
    "pysindy",
    "StochasticForceInference",
    "kramersmoyal",
    "statsmodels",
    "scipy",
    "pandas",
)
COLUMNS = {
    "operation": 56,
    "ours": 9,
    "against": 26,
    "theirs": 9,
    "ratio": 12,
    "target": 8,
    "our error": 9,
    "theirs ": 8,
    "result": 6,
}


def print_line(cells):
    padded = (cell.ljust(width) for cell, width in zip(cells, COLUMNS.values(), strict=True))
    print("|", " | ".join(padded), "|", flush=True)


def format_number(value):
    return f"{value:.3g}" if value < 999 else f"{value:,.0f}"


def format_quantity(value, unit):
    if value is None:
        return ""
    if unit == "s" and value < 1:
        value, unit = (1e3 * value, "ms") if value >= 1e-3 else (1e6 * value, "µs")
    return f"{format_number(value)} {unit}"


def print_row(row):
    ratio = ""
    if row.baseline_value is not None:
        ratio = (
            f"{format_number(row.ratio)} of it" if row.max_ratio else f"{format_number(row.ratio)}x"
        )
    target = (
        f"≤ {row.max_ratio}" if row.max_ratio else f"≥ {row.min_ratio}x" if row.min_ratio else ""
    )
    errors = (
        "" if error is None else f"{error:.2g}" for error in (row.our_error, row.baseline_error)
    )
    result = (
        "MISSED: " + ", ".join(row.missed_targets)
        if row.missed_targets
        else "met"
        if target
        else ""
    )
    our_value, baseline_value = (
        format_quantity(row.our_value, row.unit),
        format_quantity(row.baseline_value, row.unit),
    )
    print_line(
        [
            row.operation,
            our_value,
            row.baseline_name,
            baseline_value,
            ratio,
            target,
            *errors,
            result,
        ]
    )


def print_heading(seed):
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = len(os.sched_getaffinity(0))
    print(f"{processor[1] if processor else os.uname().machine}, {cores} cores; seed {seed}")
    print(", ".join(f"{peer} {metadata.version(peer)}" for peer in PEERS), end="\n\n")
    print_line(COLUMNS)
    print_line("-" * width for width in COLUMNS.values())


def main():
    for module in (
        "comparison",
        "hidden_states",
        "kernel",
        "limits",
        "scaling",
        "side_by_side",
        "wide",
    ):
        import_module(module)
    parser = argparse.ArgumentParser(
        prog="./dev bench", description=__doc__, epilog="names: " + " ".join(BENCHMARKS)
    )
    parser.add_argument(
        "names",
        nargs="*",
        help="run those whose names start so (default: all but `side-by-side` and `wide`)",
    )
    parser.add_argument(
        "--seed", type=int, default=secrets.randbelow(10**6), help="default: random"
    )
    parser.add_argument(
        "--scale", type=float, default=1, help="shrink the inputs, to try the benchmarks out"
    )
    parser.add_argument(
        "--baseline",
        type=lambda path: Path(path).resolve(),
        metavar="BUILD_DIRECTORY",
        help="another build, with which `passage` and `side-by-side` compare this one",
    )
    options = parser.parse_args()
    if options.baseline and not (options.baseline / "bin/driftd").is_file():
        parser.error(f"--baseline {options.baseline} has no bin/driftd")
    chosen = [name for name, (_, default) in BENCHMARKS.items() if default and not options.names]
    for prefix in options.names:
        matches = [name for name in BENCHMARKS if name.startswith(prefix)]
        chosen += matches or parser.error(f"no benchmark's name starts with {prefix}")

    warnings.simplefilter("ignore")
    os.environ["PYTHONWARNINGS"] = "ignore"  # For scikit-learn's workers.
    print_heading(options.seed)
    failed = []
    # Not in /tmp, which may be memory: the store and the spool belong on a disk.
    with tempfile.TemporaryDirectory(prefix="bench-", dir=BUILD) as directory:
        os.environ["SFI_JAX_CACHE_DIR"] = (
            f"{directory}/jax"  # Halves SFI's warm time on small data.
        )
        bench = Bench(directory, options.seed, options.scale, options.baseline)
        for name in chosen:
            try:
                for row in BENCHMARKS[name][0](bench):
                    print_row(row)
                    if row.missed_targets and options.scale == 1:
                        failed.append(name)
            except Exception:
                traceback.print_exc()
                failed.append(name)
    if failed:
        sys.exit("\nMissed or failed: " + " ".join(dict.fromkeys(failed)))


if __name__ == "__main__":
    main()
