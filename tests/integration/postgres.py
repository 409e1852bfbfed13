"""A scratch PostgreSQL cluster on a free loopback port, with password authentication."""

import itertools
import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import find_free_port


class Postgres:
    def __init__(self):
        self.bin = max(Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent
        self.port = find_free_port()
        self.password = secrets.token_hex(12)
        self.database_numbers = itertools.count()
        # PostgreSQL refuses to run as root, and pytest's directories are private to their owner.
        self.user = "postgres" if os.geteuid() == 0 else None
        self.directory = Path(tempfile.mkdtemp(prefix="driftfield-postgres-"))
        self.data = self.directory / "data"
        self.passfile = self.directory / "pgpass"
        self.passfile.write_text(f"*:*:*:drift:{self.password}\n")
        self.passfile.chmod(0o600)
        (self.directory / "password").write_text(self.password)
        if self.user:
            for path in self.directory, self.directory / "password":
                shutil.chown(path, self.user)
        options = "--username=drift --pwfile=password --auth=scram-sha-256 --no-locale -E UTF8"
        self.run_as_owner("initdb", "--no-sync", *options.split())
        self.start()

    def run_as_owner(self, program, *arguments):
        # Not subprocess's `user`: that forks, which is unsafe while gRPC's threads run.
        prefix = ["setpriv", f"--reuid={self.user}", f"--regid={self.user}", "--clear-groups"]
        command = [*(prefix if self.user else []), self.bin / program, "-D", self.data, *arguments]
        subprocess.run(command, cwd=self.directory, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k ''"
        self.run_as_owner("pg_ctl", "start", "--log=log", "--options", options)

    def stop(self, mode="fast"):
        """The mode "immediate" is a crash: the next start recovers from the write-ahead log."""
        self.run_as_owner("pg_ctl", "stop", "--mode", mode)

    def remove(self):
        if (self.data / "postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self.directory)

    def make_url(self, database):
        return f"postgresql://drift@127.0.0.1:{self.port}/{database}?passfile={self.passfile}"

    def execute(self, sql, url=None):
        """Returns the values of the result, as strings."""
        command = [self.bin / "psql", "-XAtq", "-c", sql, url or self.make_url("postgres")]
        return subprocess.check_output(command, text=True).split()

    def create_database(self):
        """Returns its URL."""
        name = f"store{next(self.database_numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        return self.make_url(name)
