"""Prints the CPU time that each kind of call costs a replica and its PostgreSQL store.

PYTHONPATH=build/python:tests/integration build/venv/bin/python tests/server/measure_store_cost.py
"""

import os
from pathlib import Path

from harness import Server
from postgres import Postgres
from raw_api import Api, make_track


def read_cpu_seconds(pid):
    """Of the process and its children, whether running or finished."""
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    own_seconds = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
    return own_seconds + sum(map(read_cpu_seconds, children))


def print_costs(postgres, server):
    postmaster = (postgres.data / "postmaster.pid").read_text().split()[0]

    def read_counters():
        (wal_bytes,) = postgres.execute("SELECT pg_current_wal_insert_lsn() - '0/0'")
        return read_cpu_seconds(server.process.pid), read_cpu_seconds(postmaster), int(wal_bytes)

    api = Api(server)
    short, long = make_track(500), make_track(100_000, 0, 3)
    api.fit("m", short, options={})
    print("call | driftd CPU ms | PostgreSQL CPU ms | WAL kB")
    for name, count, call in [
        ("evaluation of 3 points", 20_000, lambda _: api.evaluate("m")),
        ("fit of 500 x 1", 500, lambda i: api.fit(f"s{i}", short, options={}, request_id="r")),
        ("fit of 100,000 x 3", 30, lambda i: api.fit(f"l{i}", long, options={}, request_id="r")),
    ]:
        before = read_counters()
        for index in range(count):
            call(index)
        replica, database, wal = (
            (b - a) / count for a, b in zip(before, read_counters(), strict=True)
        )
        print(f"{name} | {replica * 1e3:.3f} | {database * 1e3:.3f} | {wal / 1e3:.1f}", flush=True)


if __name__ == "__main__":
    postgres = Postgres()
    try:
        url = postgres.create_database()
        with Server(url, "--log-level", "warn", log_directory=postgres.directory) as server:
            print_costs(postgres, server)
    finally:
        postgres.remove()
