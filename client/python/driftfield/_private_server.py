"""A driftd that serves only this process, and ends with it."""

import os
import re
import signal
import subprocess
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

from .errors import Unavailable

# Settings meant for a shared server. Limits and DRIFT_STORE are inherited.
_NOT_INHERITED = ("DRIFT_TOKEN", "DRIFT_READ_TOKEN", "DRIFT_TLS_", "DRIFT_METRICS")

# Runs the server, and then removes the directory $0. Python cannot do that itself, since a worker
# process is killed or calls os._exit, and runs no finalizer.
_SUPERVISOR_SCRIPT = 'trap : TERM; "$@"; command -p rm -rf -- "$0"'

# A socket's path has at most 107 bytes, and gRPC parses it as a URI.
_VALID_SOCKET_PATH = re.compile(r"[\w./-]{1,107}", re.ASCII)


PROGRAM_DIRECTORY = Path(__file__).parent


def make_program_environment() -> dict[str, str]:
    """LD_ORIGIN_PATH locates the wheel's libraries where /proc is not mounted."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(_NOT_INHERITED)}
    return inherited | {"LD_ORIGIN_PATH": str(PROGRAM_DIRECTORY)}


class PrivateServer:
    """Listens on a socket in a directory of mode 0700."""

    def __init__(
        self,
        store: str | os.PathLike[str] | None,
        *,
        temporary: bool = False,
        settings: dict[str, str] | None = None,
    ) -> None:
        """`settings` are environment variables of driftd, which override this process's."""
        directory = Path(tempfile.mkdtemp(prefix="driftfield-"))
        socket_path = str(directory / "socket")
        if not _VALID_SOCKET_PATH.fullmatch(socket_path):
            descriptor = os.open(directory.parent, os.O_PATH)
            weakref.finalize(self, os.close, descriptor)
            socket_path = f"/proc/{os.getpid()}/fd/{descriptor}/{directory.name}/socket"
        self.address = f"unix:{socket_path}"
        if temporary:
            store = directory / "store"
        command = [str(PROGRAM_DIRECTORY / "driftd"), "--listen", self.address]
        command += ["--exit-with-stdin", "--log-level", "warn"]
        env = make_program_environment() | (settings or {})
        if store is not None:
            env["DRIFT_STORE"] = os.fspath(store)  # Not a flag: a URL may contain a password.
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            process = subprocess.Popen(
                ["/bin/sh", "-c", _SUPERVISOR_SCRIPT, str(directory), *command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=env,
                start_new_session=True,  # Ctrl-C cancels a call, and must not stop the server.
            )
            self.pid = process.pid
            self.stop = weakref.finalize(self, _stop_server, process, os.getpid())
            if not (process.stdout and process.stdout.readline()):
                self.stop()
                log.seek(0)
                raise Unavailable(f"driftd did not start: {log.read().strip()}")


def _stop_server(process: "subprocess.Popen[bytes]", owner_pid: int) -> None:
    if os.getpid() != owner_pid:  # A forked child must not stop its parent's server.
        return
    with process, suppress(ProcessLookupError):
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGTERM)
