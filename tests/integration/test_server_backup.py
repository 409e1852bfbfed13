"""driftd --copy-to: live backups, restores, and moves between SQLite and PostgreSQL."""

import shutil
import stat
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

from harness import BIN, make_environment
from raw_api import Api, expect_start_failure, make_track, wait_until


def copy_store(source, destination):
    command = [BIN / "driftd", "--store", source, "--copy-to", destination]
    return subprocess.check_output(command, env=make_environment(), text=True, timeout=120)


def test_a_backup_finishes_under_steady_writes_and_restores(start_server, tmp_path):
    server = start_server("--log-level", "warn")
    api = Api(server)
    api.fit("large", make_track(10_000, 0, 3))
    large_file = api.export("large")
    for number in range(40):
        api.import_model(f"large{number}", large_file)
    api.fit("busy")
    small_file = api.export("busy")
    versions, stop = [], threading.Event()

    def replace_repeatedly():
        while not stop.is_set():
            versions.append(api.import_model("busy", small_file, replace=True).version)

    with ThreadPoolExecutor(2) as pool:
        writers = [pool.submit(replace_repeatedly) for _ in range(2)]
        try:
            wait_until(lambda: len(versions) > 5)
            acknowledged_version = max(versions)
            assert "copied 42 models" in copy_store(server.store, tmp_path / "backup")
        finally:
            stop.set()
        for writer in writers:
            writer.result()

    for path in tmp_path / "backup", *(tmp_path / "backup").iterdir():
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0
    (tmp_path / "restored").mkdir()
    shutil.copy(tmp_path / "backup/models.db", tmp_path / "restored")
    restored = Api(start_server(store=tmp_path / "restored"))
    assert restored.ids() == api.ids()
    assert restored.export("large39") == large_file
    assert restored.export("busy") == small_file
    assert restored.get("busy").version >= acknowledged_version
    assert restored.fit("busy", mode="APPEND").rows == 800


def test_a_store_moves_to_postgresql_and_back(start_server, postgres, tmp_path):
    server = start_server()
    api = Api(server)
    api.fit("m")
    appended = api.fit("m", mode="APPEND", request_id="r")
    deleted_version = api.fit("deleted").version
    api.delete("deleted")

    url = postgres.create_database()
    copy_store(server.store, url)
    copy_store(url, tmp_path / "copy")
    for store in url, tmp_path / "copy":
        copy = Api(start_server(store=store))
        assert copy.call("ListModels") == api.call("ListModels")
        assert copy.export("m") == api.export("m")
        assert copy.fit("m", mode="APPEND", request_id="r") == appended
        assert copy.fit("new").version > deleted_version
        message = expect_start_failure("--store", server.store, "--copy-to", store)
        assert "already been used" in message


def test_a_missing_source_gives_no_empty_backup(tmp_path):
    flags = "--store", tmp_path / "absent", "--copy-to", tmp_path / "backup"
    assert "there is no store" in expect_start_failure(*flags)
    assert not any(tmp_path.iterdir())


def test_a_database_without_a_store_gives_no_empty_backup(postgres, tmp_path):
    env, flags = {"DRIFT_STORE": postgres.create_database()}, ("--copy-to", tmp_path / "backup")
    assert "there is no store" in expect_start_failure(*flags, env=env)
    assert not any(tmp_path.iterdir())
