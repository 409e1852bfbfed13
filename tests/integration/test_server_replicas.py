"""Replicas on one PostgreSQL store: kills, database outages, lost locks and passwords."""

import os
import random
import re
import signal
import subprocess
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from harness import BIN, make_environment
from raw_api import (
    METRICS,
    Api,
    OpenFit,
    expect_rpc_error,
    expect_start_failure,
    make_batch,
    make_closing,
    make_header,
    make_track,
    read_metrics,
    wait_until,
)


def test_the_store_suite_passes_on_postgresql(postgres):
    result = subprocess.run(
        [BIN / "storage_test", "--gtest_filter=*/postgresql"],
        env=make_environment({"DRIFTFIELD_TEST_POSTGRES": postgres.create_database()}),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout
    assert re.search(r"PASSED +\] [1-9]", result.stdout)


class AcknowledgedWrites:
    """What the replicas have acknowledged, for each model."""

    def __init__(self):
        self.lock = threading.Lock()
        self.rows = {}
        self.versions = {}

    def record(self, id, row_count, version):
        with self.lock:
            self.rows[id] = self.rows.get(id, 0) + row_count
            self.versions[id] = max(self.versions.get(id, 0), version)


class ReplicaClient:
    """Sends each attempt to a random replica, and retries until it is acknowledged."""

    def __init__(self, replicas, acknowledged, seed):
        self.replicas = replicas
        self.acknowledged = acknowledged
        self.random = random.Random(seed)
        self.write_count = self.retry_count = 0

    def retry(self, call):
        deadline = time.monotonic() + 120
        while True:
            api = Api(self.random.choice(self.replicas))
            try:
                with api.channel:
                    return call(api)
            except grpc.RpcError as error:
                assert error.code().name == "UNAVAILABLE" and time.monotonic() < deadline, error
                self.retry_count += 1
                time.sleep(0.02)

    def write(self, id, mode):
        states = make_track()[: self.random.randrange(200, 400) if mode == "CREATE" else 10]
        request_id = uuid.uuid4().hex
        model = self.retry(lambda api: api.fit(id, states, mode, request_id=request_id))
        self.acknowledged.record(id, len(states), model.version)
        self.write_count += 1

    def check_version(self, id):
        acknowledged_version = self.acknowledged.versions[id]
        assert self.retry(lambda api: api.evaluate(id)).model_version >= acknowledged_version

    def run(self, stop):
        while not stop.is_set():
            id = f"m{uuid.uuid4().hex}"
            for target, mode in (id, "CREATE"), (id, "APPEND"), ("common", "APPEND"):
                self.write(target, mode)
                self.check_version(target)


def expect_outage(replica):
    for method, request in [
        ("EvaluateDrift", {"name": "common"}),
        ("ListModels", {}),
        ("FitModel", make_header("new")),
        ("DeleteModel", {"name": "absent"}),
    ]:
        with expect_rpc_error("UNAVAILABLE", "database"):
            list(Api(replica).start(method, [request], timeout=15))


def test_replica_kills_and_database_restarts_lose_nothing(start_server, postgres, long_run):
    kill_count, restart_count = (100, 10) if long_run else (6, 2)
    url = postgres.create_database()
    replicas = [start_server("--log-level", "error", store=url) for _ in range(3)]
    acknowledged, stop, schedule = AcknowledgedWrites(), threading.Event(), random.Random(0)
    clients = [ReplicaClient(replicas, acknowledged, seed) for seed in range(4)]
    clients[0].write("common", "CREATE")

    def count_writes():
        return sum(client.write_count for client in clients)

    with ThreadPoolExecutor(len(clients)) as pool:
        runs = [pool.submit(client.run, stop) for client in clients]
        try:
            for number in range(1, kill_count + 1):
                target = count_writes() + 3
                wait_until(lambda n=target: count_writes() >= n or any(r.done() for r in runs), 120)
                time.sleep(schedule.uniform(0, 0.05))
                replica = schedule.choice(replicas)
                replica.kill()
                replica.start()
                restart_number, remainder = divmod(number, kill_count // restart_count)
                if remainder == 0:
                    postgres.stop("immediate" if restart_number % 2 else "fast")
                    try:
                        expect_outage(schedule.choice(replicas))
                    finally:
                        postgres.start()
        finally:
            stop.set()
        for run in runs:
            run.result()

    for api in map(Api, replicas):
        assert {id: api.get(id).rows for id in acknowledged.rows} == acknowledged.rows
    counts = "SELECT model_count FROM driftfield_store UNION SELECT count(*) FROM driftfield_models"
    assert postgres.execute(counts, url) == [str(len(acknowledged.rows))]
    print(f"{count_writes()} writes, {sum(client.retry_count for client in clients)} retries")


def test_a_lost_lock_cannot_lose_an_append(start_server, postgres):
    url = postgres.create_database()
    first = start_server("--max-fits", 1, *METRICS, store=url)
    api, other_api = Api(first), Api(start_server(store=url))
    api.fit("m")

    # A long fit occupies the only slot, so the append waits with its lock and its base model.
    options = {"method": "METHOD_PAPER", "paper": {"centres": 2000}}
    states = np.resize(make_track(10_000, 0, 3), (200_000, 3))
    slow = OpenFit(api, make_header("slow", options=options), make_batch(states))
    slow.send(make_closing(len(states)))
    wait_until(lambda: read_metrics(first)["driftfield_fits_running"] == 1)
    append = make_header("m", "APPEND", request_id="r"), make_batch(make_track()), make_closing(400)
    delayed = OpenFit(api, *append)
    assert next(delayed.call).progress.stage == "waiting for other fits"

    sessions = "SELECT DISTINCT pid FROM pg_locks WHERE locktype = 'advisory'"
    assert postgres.execute(f"SELECT pg_terminate_backend(pid) FROM ({sessions}) s") == ["t"]
    assert other_api.fit("m", make_track(100), "APPEND").rows == 500
    slow.call.cancel()
    with expect_rpc_error("UNAVAILABLE", "another writer changed the model 'm'"):
        delayed.result()
    assert api.send(*append).rows == 900


def test_an_unresponsive_database_gives_unavailable(start_server, postgres):
    url = postgres.create_database()
    api = Api(start_server(store=url))
    api.fit("m")
    sessions = "datname = current_database() AND application_name = 'driftd'"
    pids = list(
        map(int, postgres.execute(f"SELECT pid FROM pg_stat_activity WHERE {sessions}", url))
    )
    try:
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        with expect_rpc_error("UNAVAILABLE", "no response within 3 s"):
            api.evaluate("m")
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)
    assert len(api.drift("m")) == 3


def test_a_password_comes_from_the_environment_and_is_not_logged(start_server, postgres):
    url = postgres.create_database().split("?")[0]
    url_with_password = url.replace("@", f":{postgres.password}@")
    for server in [
        start_server(store=url, env={"PGPASSWORD": postgres.password}),
        start_server(store="", env={"DRIFT_STORE": url_with_password}),
    ]:
        assert Api(server).fit("m", mode="REPLACE").rows == 400
        assert url in server.read_log()
        assert postgres.password not in server.read_log()


@pytest.mark.parametrize(
    "template, substring",
    [
        ("postgresql://drift:hunter2@{}/postgres", "authentication failed"),
        ("postgresql://drift@{}/postgres?password=hunter2", "authentication failed"),
        ("postgresql://drift:a@hunter2@{}/postgres", "%40"),
        ("postgresql://drift:1/hunter2@{}/postgres", "%2F"),
        ("postgresql://host?password=hunter2@{}", "%3F"),
        ("postgresql://drift:hunter2%zz@{}/postgres", "%25"),
        ("postgresql+psycopg://drift:hunter2@{}/postgres", "must be a directory"),
    ],
)
def test_errors_do_not_quote_the_password(postgres, drift, template, substring):
    url = template.format(f"127.0.0.1:{postgres.port}")
    messages = [
        expect_start_failure("--listen", "127.0.0.1:0", env={"DRIFT_STORE": url}),
        expect_start_failure("--listen", "127.0.0.1:0", "--store", url),
        drift.expect_failure("list", env={"DRIFT_STORE": url}),
    ]
    assert substring in messages[0]
    assert "hunter2" not in "".join(messages)
    assert not any(drift.directory.iterdir())


def test_a_password_on_the_command_line_is_rejected(postgres):
    url = f"postgresql://drift:{postgres.password}@127.0.0.1:{postgres.port}/postgres"
    for flags in ["--store", url], [f"--copy-to={url}"]:
        assert "PGPASSWORD" in expect_start_failure("--listen", "127.0.0.1:0", *flags)


def test_a_newer_postgresql_store_is_rejected(start_server, postgres):
    url = postgres.create_database()
    start_server(store=url).stop()
    postgres.execute("UPDATE driftfield_store SET format = 2", url)
    assert "format 2" in expect_start_failure("--listen", "127.0.0.1:0", "--store", url)
