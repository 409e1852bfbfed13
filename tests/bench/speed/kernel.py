"""The Gaussian kernel block, as kernel_bench measures it."""

import json
import subprocess
from pathlib import Path

from bench import Row, benchmark
from harness import BIN


@benchmark("kernel")
def measure_kernel(bench):
    flags = "--benchmark_filter=KernelBlock", "--benchmark_repetitions=3", "--benchmark_format=json"
    output = subprocess.check_output([BIN / "kernel_bench", *flags])
    runs = [run for run in json.loads(output)["benchmarks"] if run["run_type"] == "iteration"]

    def seconds(kind, threads):
        return min(
            1e6 / run["items_per_second"]
            for run in runs
            if f"/{kind}/" in run["name"] and run["threads"] == threads
        )

    target = 4 if "avx512f" in Path("/proc/cpuinfo").read_text() else 2
    operation, one_core = "1,000,000 kernel values", seconds("vector", 1)
    yield Row(f"{operation}, one core", one_core, "a std::exp loop", seconds("scalar", 1), target)
    yield Row(f"{operation}, two cores", seconds("vector", 2), "one core", one_core, 1.7)
