"""Real driftd and drift processes, for the tests and the benchmarks."""

import contextlib
import os
import re
import socket
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("DRIFTFIELD_BUILD", ROOT / "build")).resolve()
BIN = BUILD / "bin"


def make_environment(extra=None):
    """This process's environment plus `extra`, without the user's own DRIFT_* variables."""
    inherited = {
        name: value for name, value in os.environ.items() if not re.match("DRIFTD?_", name)
    }
    return inherited | {name: str(value) for name, value in (extra or {}).items()}


def read_build_option(name):
    """The value of a CMake option in BUILD."""
    return re.search(rf"^{name}:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.M)[1]


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    """A driftd on a free loopback port. It can be restarted on the same port and store.

    `store` is a directory, a URL, or "" for DRIFT_STORE. The log goes into `log_directory`, by
    default the store's parent. `prefix` goes before the program, as in ["prlimit", "--fsize=1000"].
    """

    def __init__(
        self,
        store,
        *flags,
        env=None,
        prefix=(),
        program=BIN / "driftd",
        host="127.0.0.1",
        log_directory=None,
    ):
        self.store = Path(store)
        self.host = host
        self.port = find_free_port()
        self.address = f"{host}:{self.port}"
        self.log_file = (log_directory or self.store.parent) / f"driftd-{self.port}.log"
        store_flags = ["--store", store] if store else []
        self.command = [*prefix, program, "--listen", self.address, *store_flags, *flags]
        self.env = make_environment(env)
        self.start()

    def start(self):
        with self.log_file.open("a") as log:
            self.process = subprocess.Popen(
                list(map(str, self.command)), env=self.env, stdout=log, stderr=log
            )
        deadline = time.monotonic() + 60
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                return socket.create_connection((self.host.strip("[]"), self.port)).close()
            time.sleep(0.005)
        self.kill()
        raise RuntimeError(f"driftd did not start:\n{self.read_log()}")

    def stop(self):
        """Sends SIGTERM, and returns the exit status."""
        self.process.terminate()
        try:
            return self.process.wait(60)
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def read_log(self):
        return self.log_file.read_text()

    def read_memory_bytes(self, field="VmHWM"):
        """Peak resident memory by default, or the current value with "VmRSS"."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(re.search(rf"{field}:\s+(\d+)", status)[1])

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()


class Command:
    """The drift command in `directory`: against `server`, or else on a store of its own there."""

    def __init__(self, directory, server=None):
        self.directory = Path(directory)
        self.env = {"DRIFT_STORE": self.directory / "store"}
        if server:
            self.env["DRIFT_SERVER"] = server.address

    def __call__(self, *arguments, input=None, env=None, check=True, timeout=300):
        result = subprocess.run(
            [BIN / "drift", *map(str, arguments)],
            cwd=self.directory,
            env=make_environment(self.env | (env or {})),
            input=input or "",
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert not check or result.returncode == 0, result.stderr
        return result

    def expect_failure(self, *arguments, **options):
        """Returns the standard error of a run that must fail, but not by a signal."""
        result = self(*arguments, check=False, **options)
        assert result.returncode > 0, result.stdout + result.stderr
        return result.stderr
