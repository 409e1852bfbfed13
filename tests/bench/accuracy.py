#!/usr/bin/env python3
"""Fits simulated systems with the drift command, and compares its errors with the peers'.

The error is each coordinate's RMS error over its RMS true value, on states of independent runs,
and then the RMS over coordinates. Each peer's figure is its best over a grid of settings, chosen
against the truth. Driftfield has no settings. `informed` is the error of a fit that is told the
equations' form. Coverage is the fraction of true values within 1.96 standard errors, and width is
the RMS standard error over the RMS error.
"""

import argparse
import hashlib
import io
import json
import os
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import accuracy_peers
import numpy as np
from accuracy_bound import compute_informed_drift
from accuracy_systems import SYSTEMS, simulate

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("DRIFTFIELD_BUILD", HERE.parents[1] / "build"))

Case = dict[str, np.ndarray]


def compute_relative_error(estimate: np.ndarray, truth: np.ndarray) -> float:
    squared_errors = np.sum((estimate - truth) ** 2, axis=0) / np.sum(truth**2, axis=0)
    return float(np.sqrt(squared_errors.mean()))


def get_cache_path(name: str, *sources: str) -> Path:
    """A change to any of the source files makes a new cache."""
    digest = hashlib.sha256(b"".join((HERE / source).read_bytes() for source in sources))
    directory = BUILD / "accuracy" / digest.hexdigest()[:12]
    directory.mkdir(parents=True, exist_ok=True)
    return directory / name


def load_case(name: str, seed: int) -> Case:
    path = get_cache_path(f"{name}-{seed}.npz", "accuracy_systems.py")
    if not path.exists():
        np.savez(path, **simulate(name, seed))
    return dict(np.load(path))


def compute_peer_error(peer: str, name: str, seed: int, case: Case) -> float:
    """NaN where the peer cannot take the data."""
    path = get_cache_path(f"{name}-{seed}-{peer}.json", "accuracy_systems.py", "accuracy_peers.py")
    if not path.exists():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # A grid includes poor settings.
            estimates = accuracy_peers.fit_peer_grid(peer, SYSTEMS[name], case)
            errors = [compute_relative_error(estimate, case["drift"]) for estimate in estimates]
        path.write_text(json.dumps(min(filter(np.isfinite, errors), default=np.nan)))
    return json.loads(path.read_text())


def format_csv(names: list[str], rows: np.ndarray) -> str:
    text = io.StringIO()
    np.savetxt(text, rows, fmt="%.17g", delimiter=",", header=",".join(names), comments="")
    return text.getvalue()


def measure_accuracy(name: str, case: Case, method: str) -> dict[str, float]:
    tracks = case["tracks"].copy()
    count, rows, dimension = tracks.shape
    names = [f"x{k + 1}" for k in range(dimension)]
    flags = ["--time", "t", "--track", "track", "--method", method]
    for k in SYSTEMS[name].angles:
        tracks[..., k] %= 2 * np.pi
        flags += ["--periodic", f"{names[k]}={2 * np.pi}"]
    columns = [np.repeat(np.arange(count), rows), np.tile(case["times"], count), np.vstack(tracks)]

    with tempfile.TemporaryDirectory() as directory:
        environment = {key: value for key, value in os.environ.items() if key != "DRIFT_SERVER"}

        def drift(*arguments: str) -> str:
            result = subprocess.run(
                [BUILD.resolve() / "bin" / "drift", *arguments],
                cwd=directory,
                env=environment | {"DRIFT_STORE": f"{directory}/store"},
                capture_output=True,
                text=True,
            )
            if result.returncode != 0:
                raise SystemExit(f"{name}: drift {arguments[0]} failed: {result.stderr}")
            return result.stdout

        Path(directory, "data.csv").write_text(
            format_csv(["track", "t", *names], np.column_stack(columns))
        )
        Path(directory, "points.csv").write_text(format_csv(names, case["points"]))
        start_time = time.perf_counter()
        drift("fit", "case", "data.csv", *flags)
        seconds = time.perf_counter() - start_time
        extras = ["--se", "--diffusion"] if method == "auto" else []
        reply = drift("eval", "case", "points.csv", *extras)

    table = np.genfromtxt(io.StringIO(reply), delimiter=",", names=True)

    def get_columns(prefix: str) -> np.ndarray:
        return np.column_stack([table[f"{prefix}_{coordinate}"] for coordinate in names])

    truth = case["drift"]
    metrics = {"error": compute_relative_error(get_columns("drift"), truth)}
    if extras:
        metrics["coverage"] = np.mean(
            np.abs(get_columns("drift") - truth) <= 1.96 * get_columns("se")
        )
        metrics["width"] = (
            compute_relative_error(truth + get_columns("se"), truth) / metrics["error"]
        )
        metrics["diffusion"] = compute_relative_error(get_columns("diffusion"), case["diffusion"])
    return metrics | {"inside": table["inside"].mean(), "seconds": seconds}


def print_row(label: str, cells: list) -> None:
    texts = [cell if isinstance(cell, str) else f"{cell:.3g}".replace("nan", "-") for cell in cells]
    print(f"{label:22}" + "".join(f"{text:>13}" for text in texts), flush=True)


def print_summary(results: list[tuple[str, dict[str, float]]]) -> None:
    def collect_metric(key: str, polynomial: tuple[bool, ...] = (False, True)) -> list[float]:
        return [
            metrics[key]
            for name, metrics in results
            if key in metrics and bool(SYSTEMS[name].degree) in polynomial
        ]

    def compute_geometric_mean(values: list[float]) -> float:
        return np.exp(np.mean(np.log(values)))

    print()
    for label, values, statistic in (
        (
            "error / best peer, general, geometric mean",
            collect_metric("ratio", (False,)),
            compute_geometric_mean,
        ),
        (
            "error / best peer, polynomial, geometric mean",
            collect_metric("ratio", (True,)),
            compute_geometric_mean,
        ),
        (
            "informed / best peer, general, geometric mean",
            collect_metric("informed/peer", (False,)),
            compute_geometric_mean,
        ),
        ("error / best peer, worst", collect_metric("ratio"), np.max),
        ("error, geometric mean", collect_metric("error"), compute_geometric_mean),
        ("coverage, mean", collect_metric("coverage"), np.mean),
        ("width, geometric mean", collect_metric("width"), compute_geometric_mean),
        ("diffusion error, median", collect_metric("diffusion"), np.median),
        ("diffusion error, worst", collect_metric("diffusion"), np.max),
    ):
        if values:
            print(f"{label:48}{statistic(values):.3g}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("systems", nargs="*", metavar="SYSTEM", help=", ".join(SYSTEMS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--method", choices=["auto", "paper"], default="auto")
    parser.add_argument("--no-peers", action="store_true", help="then only NumPy is needed")
    arguments = parser.parse_args()
    if unknown := set(arguments.systems) - set(SYSTEMS):
        parser.error(f"no such system: {', '.join(sorted(unknown))}")

    results: list[tuple[str, dict[str, float]]] = []
    for name in arguments.systems or SYSTEMS:
        for seed in arguments.seeds:
            case = load_case(name, seed)
            metrics = measure_accuracy(name, case, arguments.method)
            metrics["informed"] = compute_relative_error(
                compute_informed_drift(SYSTEMS[name], case), case["drift"]
            )
            if not arguments.no_peers:
                peers = {
                    peer: compute_peer_error(peer, name, seed, case)
                    for peer in accuracy_peers.PEERS
                }
                best = np.nanmin(list(peers.values()))
                metrics |= peers | {"ratio": metrics["error"] / best}
                metrics["informed/peer"] = metrics["informed"] / best
            if not results:
                print_row("system/seed", list(metrics))
            print_row(f"{name}/{seed}", list(metrics.values()))
            results.append((name, metrics))
    print_summary(results)


if __name__ == "__main__":
    main()
