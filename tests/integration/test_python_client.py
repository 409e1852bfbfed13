"""Every call of the Python client, against a real server."""

import gc
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import driftfield
import grpc
import numpy as np
import pytest
from driftfield._connection import Options, uses_tls
from harness import BUILD, make_environment
from raw_api import wait_until
from scipy.integrate import solve_ivp
from systems import compute_relative_error, double_well, hopf, lorenz96, simulate

DT = 0.05
TRACKS = simulate(hopf, np.tile([1.0, 0.0], (20, 1)), 500, DT, 0.3)
POINTS = TRACKS[0, ::10]


@pytest.fixture(scope="module")
def client(server):
    with driftfield.Client(server.address) as client:
        yield client


@pytest.fixture(scope="module")
def model(client):
    return client.fit("hopf", TRACKS, dt=DT, columns=["x", "y"])


@pytest.fixture(scope="module")
def well(client):
    return client.fit("well", simulate(double_well, np.ones((40, 1)), 500, DT, 0.8), dt=DT)


def test_description_has_the_solver_summary(model):
    summary = model.description.solver_summary
    assert (summary.termination_reason, summary.discretization) == ("converged", "quadrature")
    assert summary.iteration_count >= 3


def test_learns_the_drift_and_describes_it(model):
    assert compute_relative_error(model(POINTS), hopf(POINTS)) < 0.1
    assert (model.info.rows, model.info.method, model.description.tracks) == (10_000, "auto", 20)
    assert abs(model.info.create_time.timestamp() - time.time()) < 3600
    assert model.description.equations[0].mean_diffusion == pytest.approx(0.3**2 / 2, rel=0.1)
    assert "drift of y" in str(model)


def test_is_callable_by_solve_ivp(model):
    path = model.integrate([1, 0], 3, 0.5)
    for vectorized in False, True:
        options = {"t_eval": path.times, "rtol": 1e-7, "atol": 1e-7, "vectorized": vectorized}
        solution = solve_ivp(model, (0, 3), [1, 0], **options)
        np.testing.assert_allclose(path.states, solution.y.T, atol=1e-4)
    assert path.summary.reason == "finished" and path.inside.all()


def test_results_have_the_layout_of_the_arguments(model, well):
    X, Y = np.meshgrid(np.linspace(-1, 1, 5), np.linspace(-1, 1, 4))
    U, V = model(X, Y)
    assert [U[1, 2], V[1, 2]] == pytest.approx(model([X[1, 2], Y[1, 2]]))
    assert [well(x).shape for x in (0.5, [0.5], [0, 1], [[0], [1]], X)] == [
        *[(), (1,), (2,), (2, 1)],
        X.shape,
    ]
    assert well(0.0, [0.5]).tolist() == [well(0.5)]
    assert model(np.empty((0, 2))).shape == (0, 2)
    with pytest.raises(driftfield.InvalidArgument, match="2 coordinates"):
        model(np.zeros((2, 5)))


def test_a_split_evaluation_equals_a_small_one(model):
    points = np.random.default_rng(0).normal(size=(100_000, 2))
    requested = {"standard_errors": True, "diffusion": True, "jacobians": True}
    actual, expected = (
        model.evaluate(points, **requested),
        model.evaluate(points[::997], **requested),
    )
    for part, values in vars(expected).items():
        np.testing.assert_allclose(getattr(actual, part)[::997], values, atol=1e-8)
    slope = (model([1e-5, 1]) - model([-1e-5, 1])) / 2e-5
    np.testing.assert_allclose(
        model.evaluate([0, 1], **requested).jacobians[:, 0], slope, atol=1e-5
    )
    points[77_777, 1] = np.inf
    with pytest.raises(driftfield.InvalidArgument, match="row 77777"):
        model(points)


def test_many_starts_and_early_stops(model):
    paths = model.integrate_many(POINTS[:3], times=[0.5, 2])
    np.testing.assert_allclose(paths[2].states[1], model.integrate(POINTS[2], 2, 1).states[-1])
    with pytest.warns(driftfield.DriftfieldWarning, match="step_limit"):
        assert model.integrate([1, 0], 100, 1, max_steps=5).times[-1] < 100


@pytest.mark.parametrize(("paths", "rows"), [(1, 11), (300, 401), (2, 100_001)])
def test_forecast_matches_simulated_paths(model, paths, rows):
    arguments, options = ([1, 0], 2, 2 / (rows - 1)), {"paths": paths, "seed": 3}
    ensemble = model.simulate(*arguments, **options)
    fan = model.forecast(*arguments, levels=[0, 1], fit_error=False, **options)
    assert ensemble.states.shape == (paths, rows, 2)
    np.testing.assert_array_equal(fan.times, ensemble.times)
    np.testing.assert_allclose(fan.mean, ensemble.states.mean(axis=0), atol=1e-12)
    np.testing.assert_allclose(fan.quantiles[1], ensemble.states.max(axis=0))
    np.testing.assert_allclose(fan.inside_share, ensemble.inside.mean(axis=0))


def test_unseeded_paths_differ(model):
    assert not np.array_equal(*(model.simulate([1, 0], 1, 1).states for _ in range(2)))


def test_fixed_points_and_first_passage(well):
    points = well.fixed_points()
    assert [point.stability for point in points] == ["stable", "unstable", "stable"]
    assert points[2].eigenvalues[0] == pytest.approx(-2, abs=0.4)
    passage = well.first_passage(-1, 500, lower=1, paths=200, seed=1)
    assert passage.arrived == 200 and passage.mean == pytest.approx(passage.times.mean())
    with pytest.warns(driftfield.DriftfieldWarning, match="lower bound"):
        well.first_passage(-1, 1, lower=1, paths=200, seed=1)


def test_export_import_append_and_delete(client, model, tmp_path):
    model.export(tmp_path / "model")
    assert os.listdir(tmp_path) == ["model"]
    copy = client.import_model("copy", tmp_path / "model")
    np.testing.assert_array_equal(copy(POINTS), model(POINTS))
    for _ in range(2):
        copy.append(TRACKS[0] * -1, dt=DT, request_id="once")
    assert client.get("copy").info.rows == copy.info.rows == 10_500
    assert "copy" in [info.id for info in client.models()]
    with pytest.raises(driftfield.AlreadyExists, match="copy"):
        client.fit("copy", np.tile(TRACKS, (100, 1, 1)), dt=DT)
    client.delete("copy")
    with pytest.raises(driftfield.NotFound, match="copy"):
        copy(POINTS)
    with pytest.raises(FileNotFoundError):
        client.import_model("copy", tmp_path / "missing")


def test_options_reach_the_server(client):
    paper = client.fit("paper", TRACKS[:4], dt=DT, paper=driftfield.PaperOptions(centres=40))
    assert (paper.info.method, paper.description.paper_settings.centres) == ("paper", 40)
    track = simulate(lorenz96, 8 + np.sin(np.arange(12)), 600, 0.01, 0.2)[100:]
    ring = client.fit("ring", track, dt=0.01, ring=[-2, -1, 0, 1])
    assert ring.description.system.structure.inputs[0] == [10, 11, 0, 1]
    assert compute_relative_error(ring(track), lorenz96(track)) < 0.02
    assert ring.evaluate(track, diffusion=True).diffusion.shape == track.shape
    angles = np.arctan2(TRACKS[..., 1:], TRACKS[..., :1])
    rotation = client.fit("angle", angles, dt=DT, columns=["phi"], periodic={"phi": 2 * np.pi})
    assert rotation(3.1) == pytest.approx(1, abs=0.2)
    with pytest.raises(TypeError, match="colums"):
        client.fit("typo", TRACKS, dt=DT, colums=["x", "y"])


def test_a_verdict_is_a_warning_at_the_callers_line(client):
    noisy = TRACKS + np.random.default_rng(0).normal(0, 0.1, TRACKS.shape)
    with pytest.warns(driftfield.DriftfieldWarning) as caught:
        description = client.fit("noisy", noisy, dt=DT).description
    assert "measurement_noise" in [verdict.kind for verdict in description.verdicts]
    assert caught[0].filename == __file__


def test_a_failing_iterator_stores_nothing(client):
    def generate_batches():
        assert threading.current_thread() is threading.main_thread()
        yield from np.tile(TRACKS, (30, 1, 1))
        raise OSError("the disk failed")

    with pytest.raises(OSError, match="the disk failed"):
        client.fit("broken", generate_batches(), dt=DT)
    assert "broken" not in [info.id for info in client.models()]


def test_a_failed_call_is_not_left_to_the_garbage_collector(client):
    """Finalized at exit, it could deadlock with gRPC's daemon threads."""

    def count_calls():
        return sum(issubclass(type(item), grpc.RpcError) for item in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        initial_count = count_calls()
        with pytest.raises(driftfield.Error):
            client.fit("constant", np.zeros((30, 1)), dt=1)
        wait_until(lambda: count_calls() <= initial_count, timeout=10)
    finally:
        gc.enable()


def test_a_slow_iterator_does_not_reach_the_idle_timeout(start_server):
    def generate_batches():
        for batch in np.split(TRACKS[0], 50):
            time.sleep(0.06)
            yield batch

    with driftfield.Client(start_server("--idle-timeout", 2).address) as client:
        assert client.fit("slow", generate_batches(), dt=DT).description.steps == 499


@pytest.mark.parametrize(
    ("old_mode", "expected_mode"), [(None, 0o600), (0o644, 0o600), (0o600, 0o600), (0o400, 0o400)]
)
def test_an_export_is_private(model, tmp_path, old_mode, expected_mode):
    path = tmp_path / "model"
    if old_mode:
        path.touch()
        path.chmod(old_mode)
    model.export(path)
    assert path.stat().st_mode & 0o777 == expected_mode


def test_shows_progress(server, capsys):
    with driftfield.Client(server.address, progress=True) as client:
        client.fit("bar", TRACKS, dt=DT)
    assert "sent 10,000 rows" in capsys.readouterr().err


def test_calls_retry_across_a_server_restart(start_server):
    server = start_server()
    with driftfield.Client(server.address, retry_time=60) as client:
        model = client.fit("m", TRACKS[0], dt=DT)
        for call in (
            lambda: model(POINTS),
            lambda: model.append(iter(np.split(TRACKS[1], 2)), dt=DT),
        ):
            server.kill()
            restart = threading.Timer(0.2, server.start)
            restart.start()
            call()
            restart.join()
        assert model.info.rows == 1000
    server.kill()
    with pytest.raises(driftfield.Unavailable, match=server.address):
        driftfield.Client(server.address, retry_time=0.1).models()


def test_uses_tls_for_remote_addresses():
    for address in "localhost:1", "127.0.0.2:1", "[::1]:1", "unix:/socket":
        assert not uses_tls(address, Options())
    for address in "lab.example:1", "127.0.0.1.example:1", "localhost.example:1", "[::2]:1":
        assert uses_tls(address, Options())
        assert not uses_tls(address, Options(plaintext=True))


def test_mutual_tls_and_a_token(start_server, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = "-keyout", key, "-out", certificate
    names = "-addext", "subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), *names, *files], check=True, capture_output=True)
    flags = "--tls-cert", certificate, "--tls-key", key, "--tls-client-ca", certificate
    token = "0123456789abcdef0123"
    server = start_server(*flags, env={"DRIFT_TOKEN": token})
    server_tls = {"ca_file": certificate, "retry_time": 0}
    mutual_tls = server_tls | {"certificate_file": certificate, "key_file": key}
    assert driftfield.Client(server.address, token=token, **mutual_tls).models() == []
    with pytest.raises(driftfield.Unauthenticated):
        driftfield.Client(server.address, token="wrong", **mutual_tls).models()
    with pytest.raises(driftfield.Unavailable):
        driftfield.Client(server.address, token=token, **server_tls).models()


def test_a_private_server_uses_the_commands_store(drift, tmp_path):
    with driftfield.Client(store=tmp_path / "store") as client:
        client.fit("kept", TRACKS[0], dt=DT)
    assert not Path(client.address.removeprefix("unix:")).parent.exists()
    assert "kept" in drift("list").stdout
    (tmp_path / "file").touch()
    with pytest.raises(driftfield.Unavailable, match="did not start.*file"):
        driftfield.Client(store=tmp_path / "file")


@pytest.mark.parametrize("exit_statement", ["", "os.kill(os.getpid(), 9)"])
def test_a_private_server_ends_with_its_process(exit_statement, tmp_path):
    script = f"""
import os, driftfield
client = driftfield.Client()
print(client._connection._server.pid, flush=True)
{exit_statement}
"""
    settings = make_environment({"PYTHONPATH": BUILD / "python", "DRIFT_STORE": tmp_path / "store"})
    result = subprocess.run([sys.executable, "-c", script], env=settings, stdout=subprocess.PIPE)
    program = Path(f"/proc/{int(result.stdout)}/exe")  # Gone once it has ended, reaped or not.
    deadline = time.monotonic() + 30
    while program.exists() and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not program.exists()


def test_a_temporary_model_is_deleted_with_its_object():
    referenced = driftfield.fit(TRACKS[0], dt=DT)
    for _ in range(3):
        driftfield.fit(TRACKS[1], dt=DT)
    with driftfield.Client(referenced._connection.address) as client:
        assert len(client.models()) == 2
    assert referenced(POINTS).shape == POINTS.shape
