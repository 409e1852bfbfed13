"""Tokens, TLS, health, reflection, logs, metrics, settings and stopping."""

import json
import subprocess

import grpc
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from harness import BIN, Command, make_environment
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

TOKENS = {"DRIFT_TOKEN": "full-secret", "DRIFT_READ_TOKEN": "read-secret"}
WRITES = "FitModel", "DeleteModel", "ExportModel", "ImportModel"
READS = "GetModel", "EvaluateDrift", "IntegrateTrajectory", "SimulatePaths", "FindFixedPoints"


def is_serving(api):
    reply = health_pb2_grpc.HealthStub(api.channel).Check(health_pb2.HealthCheckRequest())
    return reply.status == reply.SERVING


def list_services(api):
    request = reflection_pb2.ServerReflectionRequest(list_services="")
    stub = reflection_pb2_grpc.ServerReflectionStub(api.channel)
    (reply,) = stub.ServerReflectionInfo(iter([request]), metadata=api.metadata)
    return [service.name for service in reply.list_services_response.service]


def run_health_check(server, *flags):
    command = [BIN / "driftd", "--check", "--listen", server.address, *flags]
    return subprocess.run(command, env=make_environment(), capture_output=True).returncode


def test_every_call_but_health_needs_the_token(start_server):
    server = start_server(env=TOKENS)
    for token in None, "full-secre", "full-secret-":
        api = Api(server, token)
        assert is_serving(api)
        for method in *WRITES, *READS, "ListModels":
            with expect_rpc_error("UNAUTHENTICATED", "token"):
                api.call(method)
        with expect_rpc_error("UNAUTHENTICATED"):
            list_services(api)
    assert "driftfield.v1.DriftService" in list_services(Api(server, "read-secret"))
    assert run_health_check(server) == 0
    assert "secre" not in server.read_log()


def test_the_read_only_token_cannot_change_or_export(start_server):
    server = start_server(env=TOKENS)
    writer, reader = Api(server, "full-secret"), Api(server, "read-secret")
    writer.fit("m")
    assert reader.evaluate("m") == writer.evaluate("m")
    for method in WRITES:
        with expect_rpc_error("PERMISSION_DENIED", "read-only"):
            reader.call(method)
    for method in READS:
        with expect_rpc_error("NOT_FOUND"):
            reader.call(method, name="absent")


@pytest.mark.parametrize(
    "flags, env, substring",
    [
        (["--listen", "0.0.0.0:0"], {}, "DRIFT_TOKEN must be set"),
        (["--listen", "[::]:0", "--plaintext"], {"DRIFT_TOKEN": ""}, "DRIFT_TOKEN must be set"),
        (["--listen", "0.0.0.0:0"], TOKENS, "--plaintext"),
        ([], {"DRIFT_READ_TOKEN": "secret"}, "needs a DRIFT_TOKEN"),
        ([], {"DRIFT_TOKEN": "secret\n"}, "line break"),
        (["--listen", "50151"], {}, "HOST:PORT"),
        (["--listen", "127.0.0.1:99999"], {}, "HOST:PORT"),
        (["--tls-key", "key.pem"], {}, "--tls-cert"),
        (["--tls-key", "absent.pem", "--tls-cert", "absent.pem"], {}, "No such file"),
        (["--max-fits", "0"], {}, "--max-fits"),
        ([], {"DRIFT_MEMORY": "plenty"}, "--memory"),
    ],
)
def test_unsafe_or_wrong_settings_are_rejected(tmp_path, flags, env, substring):
    store = tmp_path / "store"
    assert substring in expect_start_failure(
        "--listen", "127.0.0.1:0", "--store", store, *flags, env=env
    )
    assert not store.exists()


def test_a_second_server_cannot_bind_the_same_port(server, tmp_path):
    assert "in use" in expect_start_failure("--listen", server.address, "--store", tmp_path)


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    """NAME.pem and NAME.key: `ca` signs `server` and `client`, and `untrusted` signs itself."""
    directory = tmp_path_factory.mktemp("pki")
    for name in "ca", "server", "client", "untrusted":
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -noenc"
        command += f" -keyout {name}.key -out {name}.pem -subj /CN={name}"
        command += " -addext subjectAltName=IP:127.0.0.1"
        if name in ("server", "client"):
            command += " -CA ca.pem -CAkey ca.key"
        subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    return directory


def make_tls_flags(pki):
    return "--tls-cert", pki / "server.pem", "--tls-key", pki / "server.key"


def load_credentials(pki, name=None):
    files = ["ca.pem", f"{name}.key", f"{name}.pem"] if name else ["ca.pem"]
    return grpc.ssl_channel_credentials(*((pki / file).read_bytes() for file in files))


def test_tls(start_server, pki):
    server = start_server(*make_tls_flags(pki))
    assert Api(server, credentials=load_credentials(pki)).fit("m").rows == 400
    with expect_rpc_error("UNAVAILABLE"):
        Api(server).ids()


@pytest.mark.parametrize("is_mutual", [False, True])
def test_the_health_check_detects_tls(start_server, pki, is_mutual):
    client_flags = ["--tls-client-ca", pki / "ca.pem"] if is_mutual else []
    server = start_server(*make_tls_flags(pki), *client_flags)
    assert run_health_check(server) == 0
    assert run_health_check(server, *make_tls_flags(pki)) == 0
    server.stop()
    assert run_health_check(server) == 1


def test_mutual_tls(start_server, pki):
    server = start_server(*make_tls_flags(pki), "--tls-client-ca", pki / "ca.pem")
    assert Api(server, credentials=load_credentials(pki, "client")).ids() == []
    for name in None, "untrusted":
        with expect_rpc_error("UNAVAILABLE"):
            Api(server, credentials=load_credentials(pki, name)).ids()


def test_the_command_supports_mutual_tls(start_server, pki, tmp_path):
    server = start_server(*make_tls_flags(pki), "--tls-client-ca", pki / "ca.pem")
    Api(server, credentials=load_credentials(pki, "client")).fit("secret")
    drift = Command(tmp_path, server)
    identity = "--tls-cert", pki / "client.pem", "--tls-key", pki / "client.key"
    assert "secret" in drift("list", "--tls-ca", pki / "ca.pem", *identity).stdout
    assert server.address in drift.expect_failure(
        "list", "--tls-ca", pki / "untrusted.pem", *identity
    )


def test_a_mismatched_key_is_rejected(pki, tmp_path):
    flags = "--tls-cert", pki / "server.pem", "--tls-key", pki / "client.key"
    assert "TLS key" in expect_start_failure("--listen", "127.0.0.1:0", "--store", tmp_path, *flags)


def test_reflection_describes_all_that_it_lists(server):
    api = Api(server)
    pool = DescriptorPool(ProtoReflectionDescriptorDatabase(api.channel))
    described = {name: pool.FindServiceByName(name) for name in list_services(api)}
    evaluate = described["driftfield.v1.DriftService"].methods_by_name["EvaluateDrift"]
    assert evaluate.input_type.fields_by_name["points"].message_type.name == "Matrix"
    assert "grpc.health.v1.Health" in described


@pytest.mark.parametrize("format", ["text", "json"])
def test_each_call_logs_one_escaped_line(start_server, format):
    server = start_server(env={"DRIFT_LOG_FORMAT": format})
    api = Api(server)
    api.ids()
    before = len(server.read_log().splitlines())
    api.fit("m")
    odd = 'two\nlines "quoted" \x1b[0m'
    with expect_rpc_error("INVALID_ARGUMENT"):
        api.get(odd)
    fit, get = server.read_log().splitlines()[before:]
    assert "\x1b" not in get
    if format == "json":
        fit, get = json.loads(fit), json.loads(get)
        assert (fit["method"], fit["status"], fit["model"]) == ("FitModel", "OK", "m")
        assert (get["status"], get["model"]) == ("INVALID_ARGUMENT", odd)
    else:
        assert "FitModel OK" in fit and 'model="m"' in fit
        assert "GetModel INVALID_ARGUMENT" in get


def test_metrics_count_calls_and_the_cache(start_server):
    server = start_server(*METRICS)
    Api(server).fit("m")
    server.stop()
    server.start()
    api = Api(server)
    for _ in range(3):
        api.evaluate("m")
    with expect_rpc_error("NOT_FOUND"):
        api.evaluate("absent")
    found = read_metrics(server)
    assert found['driftfield_calls_total{method="EvaluateDrift",status="OK"}'] == 3
    assert found['driftfield_call_seconds_count{method="EvaluateDrift"}'] == 4
    assert (found["driftfield_cache_misses_total"], found["driftfield_cache_hits_total"]) == (1, 2)
    assert found['driftfield_memory_reserved_bytes{use="cache"}'] > 0
    assert found["process_resident_memory_bytes"] > 1e6


def test_sigterm_lets_a_running_fit_finish(start_server):
    server = start_server(*METRICS)
    api = Api(server)
    fit = OpenFit(api, make_header("m"), make_batch(make_track()))
    wait_until(lambda: read_metrics(server)["driftfield_uploads_open"] == 1)
    server.process.terminate()
    wait_until(lambda: not is_serving(api))
    assert run_health_check(server) == 1
    with expect_rpc_error("UNAVAILABLE", "stopping"):
        api.ids()
    fit.send(make_closing(400))
    model = fit.result()
    assert server.process.wait(30) == 0
    server.start()
    assert Api(server).get("m") == model


def test_sigterm_cancels_calls_after_the_drain_timeout(start_server):
    server = start_server("--drain-timeout", 0.1, *METRICS)
    fit = OpenFit(Api(server), make_header("m"))
    wait_until(lambda: read_metrics(server)["driftfield_uploads_open"] == 1)
    assert server.stop() == 0
    with expect_rpc_error("UNAVAILABLE"):
        fit.result()


@pytest.mark.parametrize("listen", ["127.0.0.1:0", "unix:{}/socket"])
def test_the_server_prints_its_address_and_exits_with_stdin(tmp_path, listen):
    flags = "--listen", listen.format(tmp_path), "--store", tmp_path / "store", "--exit-with-stdin"
    with subprocess.Popen(
        [BIN / "driftd", *flags],
        env=make_environment(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        assert is_serving(Api(process.stdout.readline().removeprefix("listening on ").strip()))
        process.stdin.close()
        assert process.wait(30) == 0
