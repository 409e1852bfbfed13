"""By default, raw rows reach no other user: by the port, the read-only token or a file."""

import os
import shutil
import socket
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import driftfield
import numpy as np
import pytest
from forced_systems import make_driven_frame
from harness import BIN, ROOT, make_environment
from raw_api import Api, make_track

OTHER_UID = 54321

# Imports first, since the other user may be unable to read the checkout.
CALL_AS_OTHER_USER = f"""
import os, sys, grpc
from raw_api import Api
os.setuid({OTHER_UID})
api = Api(*sys.argv[1:])
for call in api.export, api.get, api.delete:
    try:
        call("m")
        print("OK")
    except grpc.RpcError as error:
        print(error.code().name, error.details())
sys.stdout.flush()
os._exit(0)  # A failed call's finalizer can deadlock with gRPC's daemon threads at exit.
"""


def call_as_other_user(address, *token):
    if os.geteuid() != 0:
        pytest.skip("only root can use a second user ID")
    command = [sys.executable, "-c", CALL_AS_OTHER_USER, address, *token]
    env = make_environment({"PYTHONPATH": os.pathsep.join(sys.path)})
    return subprocess.check_output(command, env=env, text=True, timeout=120).splitlines()


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::1]"])
def test_without_a_token_only_the_starting_user_may_call(start_server, host):
    if host == "[::1]":
        try:
            socket.create_server(("::1", 0), family=socket.AF_INET6).close()
        except OSError:
            pytest.skip("needs IPv6 loopback")
    server = start_server(host=host)
    model = Api(server).fit("m")
    replies = call_as_other_user(server.address)
    assert [reply.split()[0] for reply in replies] == ["PERMISSION_DENIED"] * 3
    assert f"UID {OTHER_UID}" in replies[0] and "DRIFT_TOKEN" in replies[0]
    assert Api(server).get("m") == model


def test_a_token_admits_other_users(start_server):
    server = start_server(env={"DRIFT_TOKEN": "secret"})
    Api(server, "secret").fit("m")
    assert call_as_other_user(server.address, "secret") == ["OK"] * 3


def count_values(values, content):
    """How many of `values` occur in the bytes `content`, bit for bit, at any alignment."""
    words = [np.frombuffer(content[i:], "<u8", (len(content) - i) // 8) for i in range(8)]
    return np.isin(values.ravel().view("<u8"), np.concatenate(words)).sum()


def make_private_rows(seed=0):
    return make_track(2001, seed, 2)[1:]  # The first row is zero.


@pytest.mark.parametrize("options", [{}, {"method": "METHOD_PAPER", "paper": {"centres": 20}}])
def test_the_read_only_token_gets_no_input_value(start_server, options):
    server = start_server(env={"DRIFT_TOKEN": "full", "DRIFT_READ_TOKEN": "read"})
    rows = make_private_rows()
    full = Api(server, "full").fit("m", rows, options=options)
    restricted = Api(server, "read").get("m")
    assert count_values(rows, full.SerializeToString()) == rows.size
    assert count_values(rows, restricted.SerializeToString()) == 0

    assert restricted.description.equations == full.description.equations
    profiles = zip(full.description.profiles, restricted.description.profiles, strict=True)
    for exact, rounded in profiles:
        tolerance = (exact.highest - exact.lowest) / len(exact.histogram) / 8
        assert 0 < exact.lowest - rounded.lowest <= tolerance
        assert 0 < rounded.highest - exact.highest <= tolerance


def test_the_read_only_token_gets_no_extreme_of_a_covariate(start_server):
    server = start_server(env={"DRIFT_TOKEN": "full", "DRIFT_READ_TOKEN": "read"})
    frame = make_driven_frame()
    with driftfield.Client(server.address, token="full") as client:
        client.fit("m", frame, time="t", covariates="u")
    (rounded,) = Api(server, "read").get("m").description.covariate_ranges
    assert 0 < rounded.lowest - frame.u.min() < 0.02 and 0 < frame.u.max() - rounded.highest < 0.02


def read_store_files(server):
    return b"".join(file.read_bytes() for file in server.store.iterdir())


@pytest.mark.parametrize("change", ["replace", "import", "delete"])
def test_deleted_rows_leave_the_files_of_a_running_server(start_server, change):
    server = start_server()
    api = Api(server)
    rows = make_private_rows()
    api.fit("m", rows[:1500])
    api.fit("other", make_track(seed=1))
    api.fit("m", rows[1500:], "APPEND")
    assert count_values(rows, read_store_files(server)) > 0.9 * rows.size
    if change == "replace":
        api.fit("m", make_track(seed=2), "REPLACE")
    elif change == "import":
        api.import_model("m", api.export("other"), replace=True)
    else:
        api.delete("m")
    assert count_values(rows, read_store_files(server)) == 0


def test_a_deletion_also_erases_free_pages_that_hold_older_rows(start_server):
    server = start_server()
    rows = make_private_rows()
    Api(server).fit("old", rows)
    Api(server).fit("m")
    server.stop()
    with closing(sqlite3.connect(server.store / "models.db")) as database:
        database.executescript(
            "PRAGMA secure_delete = FAST; DELETE FROM models WHERE id = 'old';"
            "DELETE FROM files WHERE version NOT IN (SELECT version FROM models)"
        )
    assert count_values(rows, read_store_files(server)) > 0
    server.start()
    Api(server).delete("m")
    assert count_values(rows, read_store_files(server)) == 0


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def fitted(drift):
    np.save(drift.directory / "rows.npy", make_private_rows())
    drift("fit", "m", "rows.npy", "--dt", 0.1)
    return drift


def test_exports_are_private(fitted):
    (fitted.directory / "existing").touch()
    (fitted.directory / "existing").chmod(0o644)
    script = (
        'umask 022; for name in new existing; do "$0" export m $name; done; "$0" export m - >piped'
    )
    command = ["sh", "-ec", script, BIN / "drift"]
    subprocess.run(command, cwd=fitted.directory, env=make_environment(fitted.env), check=True)
    for name in "new", "existing", "piped":
        assert get_mode(fitted.directory / name) == 0o600
        fitted("import", name, name)


def test_a_file_size_limit_is_an_error_and_leaves_no_partial_file(fitted):
    (fitted.directory / "out").write_text("previous")
    before = set(fitted.directory.iterdir())
    result = subprocess.run(
        ["prlimit", "--fsize=40000", BIN / "drift", "export", "m", "out"],
        cwd=fitted.directory,
        env=make_environment(fitted.env),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert "cannot write out: File too large" in result.stderr
    assert set(fitted.directory.iterdir()) == before
    assert (fitted.directory / "out").read_text() == "previous"


@pytest.mark.parametrize("mode, expected_mode", [(0o644, 0o600), (0o660, 0o660), (0o664, 0o660)])
def test_a_restored_store_becomes_private(start_server, tmp_path, mode, expected_mode):
    (store := tmp_path / "restored").mkdir()
    shutil.copy(ROOT / "tests/data/format-1/models.db", store)
    (store / "models.db").chmod(mode)
    Api(start_server(store=store)).fit("new")
    assert {get_mode(file) for file in store.iterdir()} == {expected_mode}


SECRET_PATHS = "token read-token lab.token key.pem docker/tls.key docker/.env .pgpass m.model"
SECRET_PATHS += " store/models.db store/models.db-wal"


def test_git_ignores_secrets_and_stored_rows(tmp_path):
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    shutil.copy(ROOT / ".gitignore", tmp_path)
    fixtures = ["tests/data/format-2/models.db", "tests/data/format-2/auto.model"]
    command = ["git", "check-ignore", *SECRET_PATHS.split(), *fixtures]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).split() == SECRET_PATHS.split()


def test_the_image_context_excludes_all_that_git_ignores():
    def read_patterns(name):
        lines = (ROOT / name).read_text().splitlines()
        return [line.rstrip("/") for line in lines if line and line[0] not in "#!/"]

    docker_patterns = read_patterns(".dockerignore")
    assert docker_patterns[0] == "*"
    assert {f"**/{pattern}" for pattern in read_patterns(".gitignore")} <= set(docker_patterns)
