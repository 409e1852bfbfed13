import pytest
from harness import Command, Server, read_build_option
from postgres import Postgres


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the tests that take minutes")


def pytest_collection_modifyitems(config, items):
    has_asan = "address" in read_build_option("DRIFTFIELD_SANITIZE")
    for item in items:
        if item.get_closest_marker("long") and not config.getoption("--long"):
            item.add_marker(pytest.mark.skip(reason="needs --long"))
        if item.get_closest_marker("low_memory") and has_asan:
            item.add_marker(pytest.mark.skip(reason="ASan's own memory counts against --memory"))


@pytest.fixture(scope="session")
def long_run(request):
    """For a test that has both a quick form and a long one."""
    return request.config.getoption("--long")


@pytest.fixture(scope="session")
def postgres():
    cluster = Postgres()
    yield cluster
    cluster.remove()


@pytest.fixture
def start_server(tmp_path):
    """start_server(*flags, store=None, **options) starts a Server, on a new store by default."""
    servers = []

    def start(*flags, store=None, **options):
        store = tmp_path / f"store{len(servers)}" if store is None else store
        servers.append(Server(store, *flags, log_directory=tmp_path, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A server with default flags, shared by one file's tests. It must survive them all."""
    server = Server(tmp_path_factory.mktemp("server") / "store")
    yield server
    assert server.stop() == 0, server.read_log()


@pytest.fixture
def drift(tmp_path):
    """The command, running the service in its own process."""
    return Command(tmp_path)


@pytest.fixture
def remote_drift(tmp_path, server):
    return Command(tmp_path, server)
