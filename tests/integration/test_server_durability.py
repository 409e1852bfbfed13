"""Nothing acknowledged is lost: kills, full disks, corruption, shared stores, exports."""

import random
import resource
import sqlite3
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import grpc
import numpy as np
import pytest
from raw_api import QUICK, Api, expect_rpc_error, expect_start_failure, make_track


class Writer:
    """Changes one model at random, and tracks its expected row count (None if deleted)."""

    def __init__(self, id):
        self.id = id
        self.random = random.Random(id)
        self.rows = None
        self.seen = None
        self.pending = None
        self.acknowledged = 0

    def change(self, api):
        """Repeats the unacknowledged change, if there is one."""
        if self.pending is None:
            mode = self.random.choice(["APPEND", "APPEND", "REPLACE", "DELETE"])
            self.pending = (
                mode if self.rows else "CREATE",
                self.random.randrange(200, 400),
                uuid.uuid4().hex,
            )
        mode, rows, request_id = self.pending
        if mode == "DELETE":
            api.delete(self.id)
        else:
            assert (
                api.fit(self.id, make_track()[:rows], mode, request_id=request_id).rows
                == self.predict_row_count()
            )
        self.rows, self.pending = self.predict_row_count(), None
        self.acknowledged += 1
        if self.rows:
            self.seen = api.evaluate(self.id)

    def predict_row_count(self):
        mode, rows, _ = self.pending
        return None if mode == "DELETE" else rows + (self.rows if mode == "APPEND" else 0)

    def change_until_killed(self, api):
        with expect_rpc_error("UNAVAILABLE"):
            while True:
                self.change(api)

    def check(self, api):
        rows = api.get(self.id).rows if self.id in api.ids() else None
        assert rows in (self.rows, self.predict_row_count() if self.pending else self.rows)
        if rows is None and self.rows:
            self.rows = self.pending = None  # The deletion was applied.
        elif rows and self.seen:
            now = api.evaluate(self.id)
            assert now.model_version > self.seen.model_version or now == self.seen


def test_kills_under_load_lose_nothing(start_server, long_run):
    server = start_server("--log-level", "warn")
    writers = [Writer(f"m{i}") for i in range(4)]
    delays = random.Random(1)
    with ThreadPoolExecutor(len(writers)) as pool:
        for _ in range(200 if long_run else 8):
            api = Api(server)
            for writer in writers:
                writer.check(api)
                writer.change(api)
            running = [pool.submit(writer.change_until_killed, api) for writer in writers]
            time.sleep(delays.uniform(0, 0.15))
            server.kill()
            for work in running:
                work.result()
            server.start()
    for writer in writers:
        writer.check(Api(server))
    assert server.stop() == 0
    with closing(sqlite3.connect(server.store / "models.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        versions = "SELECT version FROM {} ORDER BY version"
        files, models = (
            database.execute(versions.format(t)).fetchall() for t in ("files", "models")
        )
        assert files == models


def test_two_servers_use_one_store(start_server):
    first = start_server()
    one, other = Api(first), Api(start_server(store=first.store))
    for seed in range(3):
        one.fit("m", make_track(seed=seed), "REPLACE")
        assert other.evaluate("m") == one.evaluate("m")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda api: api.fit("m", make_track(100), "APPEND"), [one, other] * 4))
    assert one.get("m").rows == other.get("m").rows == 1200
    other.delete("m")
    with expect_rpc_error("NOT_FOUND"):
        one.evaluate("m")


def make_mount_prefix(*mount):
    """A prefix that runs a server with a mount that only it sees."""
    script = f'mount {" ".join(map(str, mount))} && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    if subprocess.run([*prefix, "true"], capture_output=True).returncode != 0:
        pytest.skip("needs mount namespaces")
    return prefix


def test_a_full_disk_fails_only_the_call(start_server, tmp_path):
    (store := tmp_path / "small").mkdir()
    api = Api(
        start_server(store=store, prefix=make_mount_prefix("-t tmpfs -o size=1600k none", store))
    )
    stored = []
    with expect_rpc_error("RESOURCE_EXHAUSTED", "disk is full"):
        for i in range(100):
            api.fit(f"m{i:02}")
            stored.append(f"m{i:02}")
    assert api.ids() == stored
    assert api.drift(stored[0]) == api.drift(stored[-1])
    with expect_rpc_error("RESOURCE_EXHAUSTED", "scratch", "No space left"):
        api.fit("large", np.tile(make_track(), (40_000, 1)))

    # Only deletion frees space, so it must work on a full disk.
    for id in stored:
        api.delete(id)
    assert api.fit("again").rows == 400


def test_a_large_model_can_be_deleted_from_a_full_disk(start_server, server, tmp_path):
    Api(server).fit("large", np.random.default_rng(0).normal(size=(100_000, 3)).cumsum(axis=0))
    file = Api(server).export("large")
    assert len(file) > 1 << 20  # More than the store's reserve.
    (store := tmp_path / "small").mkdir()
    prefix = make_mount_prefix(f"-t tmpfs -o size={2 * len(file) + (2 << 20)} none", store)
    api = Api(start_server("--log-level", "warn", store=store, prefix=prefix))
    api.import_model("large", file)
    api.fit("small")
    small_file = api.export("small")
    with expect_rpc_error("RESOURCE_EXHAUSTED", "disk is full"):
        for number in range(1000):
            api.import_model(f"m{number}", small_file)
    api.delete("large")
    assert api.import_model("again", small_file).rows == 400


def test_a_failed_write_leaves_the_old_model(start_server):
    server = start_server()
    api = Api(server)
    before = api.fit("m")
    unlimited = resource.RLIM_INFINITY
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (10_000, unlimited))
    with expect_rpc_error("FAILED_PRECONDITION", "the store's disk"):
        api.fit("m", make_track(seed=1), "APPEND")
    assert api.get("m") == before
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    assert api.fit("m", make_track(seed=1), "APPEND").rows == 800


def test_a_read_only_store_serves_reads(start_server):
    server = start_server()
    Api(server).fit("m")
    before = Api(server).drift("m")
    server.stop()
    store = server.store
    api = Api(start_server(store=store, prefix=make_mount_prefix("--bind -o ro", store, store)))
    assert api.drift("m") == before
    for change in lambda: api.fit("new"), lambda: api.delete("m"):
        with expect_rpc_error("FAILED_PRECONDITION", "Read-only"):
            change()


def test_a_corrupt_model_is_reported_and_the_others_load(start_server):
    server = start_server()
    api = Api(server)
    api.fit("valid")
    api.fit("damaged", names=["a name to find"])
    before = api.drift("valid")
    server.stop()
    database = server.store / "models.db"
    database.write_bytes(database.read_bytes().replace(b"a name to find", b"a name to fimd"))
    server.start()

    api = Api(server)
    for call in api.evaluate, api.export, lambda id: api.fit(id, mode="APPEND"):
        with expect_rpc_error("DATA_LOSS", "'damaged' is corrupt"):
            call("damaged")
    assert api.ids() == ["damaged", "valid"]
    assert api.drift("valid") == before
    api.fit("damaged", mode="REPLACE")
    assert api.drift("damaged") == before


def test_a_newer_store_is_rejected_unmodified(start_server):
    server = start_server()
    Api(server).fit("m")
    server.stop()
    file = server.store / "models.db"
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA user_version = 2")
    before = file.read_bytes()
    assert "format 2" in expect_start_failure("--listen", server.address, "--store", server.store)
    assert file.read_bytes() == before


@pytest.mark.parametrize("options", [QUICK, {}], ids=["paper", "auto"])
def test_an_export_evaluates_and_appends_bit_for_bit(server, start_server, options):
    here, there = Api(server), Api(start_server())
    here.fit("m", make_track(1000, 0, 2), "REPLACE", options=options)
    file = here.export("m")
    assert there.import_model("m", file, chunk=10_007).description == here.get("m").description
    assert there.export("m") == file
    points = np.random.default_rng(0).normal(0, 2, (50, 2))
    assert there.drift("m", points) == here.drift("m", points)
    for api in here, there:
        api.fit("m", make_track(300, 1, 2), "APPEND", options={})
    assert there.drift("m", points) == here.drift("m", points)


def test_import_rejects_invalid_files(server):
    api = Api(server)
    before = api.fit("kept", mode="REPLACE")
    file = api.export("kept")
    for bad, code, substring in [
        (b"", "INVALID_ARGUMENT", "not an exported model"),
        (b"t,x\n" * 100, "INVALID_ARGUMENT", "not an exported model"),
        (file[:20], "DATA_LOSS", "truncated"),
        (file[:-1], "DATA_LOSS", "truncated"),
        (file + b"\n", "DATA_LOSS", "too long"),
        (file[:100] + bytes([file[100] ^ 1]) + file[101:], "DATA_LOSS", "checksum"),
        (file[:8] + b"\2" + file[9:], "FAILED_PRECONDITION", "format 2"),
    ]:
        with expect_rpc_error(code, substring):
            api.import_model("kept", bad, replace=True)
    with expect_rpc_error("ALREADY_EXISTS"):
        api.import_model("kept", file)
    assert api.get("kept") == before
    assert api.import_model("copy", file, request_id="r") == api.import_model(
        "copy", file, request_id="r"
    )


class SoakClient:
    """Writes its own model, appends to a common one, and reads everybody's."""

    def __init__(self, server, number, count, answers):
        self.api = Api(server)
        self.writer = Writer(f"m{number}")
        self.count = count
        self.answers = answers
        self.appended = 0

    def run(self, until):
        while time.monotonic() < until:
            self.writer.change(self.api)
            if self.writer.random.random() < 0.05:
                self.api.fit("common", make_track(20, self.writer.random.getrandbits(32)), "APPEND")
                self.appended += 20
            for _ in range(5):
                self.read(f"m{self.writer.random.randrange(self.count)}")
            self.read("common")

    def read(self, id):
        try:
            reply = self.api.evaluate(id)
        except grpc.RpcError as failure:
            assert failure.code().name == "NOT_FOUND" and id != "common"
            return
        answer = id, reply.drift.values
        assert self.answers.setdefault(reply.model_version, answer) == answer
        left, _, right = np.frombuffer(reply.drift.values)
        assert left > right, "the drift must point inward"


def test_many_clients_get_consistent_results_in_bounded_memory(start_server, long_run):
    count, seconds = (64, 600) if long_run else (16, 3)
    server = start_server("--log-level", "error")
    Api(server).fit("common")
    answers = {}
    clients = [SoakClient(server, i, count, answers) for i in range(count)]
    memory = []
    with ThreadPoolExecutor(count) as pool:
        for _ in range(3):
            list(pool.map(SoakClient.run, clients, [time.monotonic() + seconds / 3] * count))
            memory.append(server.read_memory_bytes("VmRSS"))
    for client in clients:
        client.writer.check(client.api)
    assert Api(server).get("common").rows == 400 + sum(client.appended for client in clients)
    changes = sum(client.writer.acknowledged for client in clients)
    print(f"{changes} changes; resident MB after each third: {[m >> 20 for m in memory]}")
    if long_run:
        assert memory[-1] < 1.1 * memory[0] + (32 << 20)
