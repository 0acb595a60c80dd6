"""Fixtures. Servers are real processes; tests share one where they do not harm it."""

import secrets
from functools import partial

import pytest

from tests.support.agents import Actor
from tests.support.model import ScriptedModel
from tests.support.people import PROXY
from tests.support.processes import need
from tests.support.servers import Server

DEPENDENCIES = {"OMNIGENT_DEPENDENCIES": "digits=string.digits"}


@pytest.fixture(scope="session")
def shared_servers(tmp_path_factory):
    servers = {}

    def get(mode):
        if mode not in servers:
            servers[mode] = Server(tmp_path_factory.mktemp(mode), mode, env=DEPENDENCIES)
            servers[mode].start()
        return servers[mode]

    yield get
    for server in servers.values():
        server.close()


@pytest.fixture(scope="session")
def locked_server(tmp_path_factory):
    """A shared server that needs a token or a login, or the word of its proxy."""
    env = {"OMNIGENT_PROXIES": PROXY, "OMNIGENT_PROXY_AUTH": "true"}
    server = Server(tmp_path_factory.mktemp("locked"), flags=(), env=env)
    yield server.start()
    server.close()
    assert "Traceback" not in server.output, server.output


@pytest.fixture
def mode():
    """How servers run: see `Server`."""
    return "default"


def pytest_generate_tests(metafunc):
    """Tests marked `both_modes` run again on PostgreSQL, Redis and S3.

    Starting those for one test is slow, so such a run is left to `make test-long`.
    """
    test = metafunc.definition
    twice = test.get_closest_marker("both_modes")
    chosen = any(mark.args[0] == "mode" for mark in test.iter_markers("parametrize"))
    if twice and "mode" in metafunc.fixturenames and not chosen:
        marks = [pytest.mark.long] if "own_server" in metafunc.fixturenames else []
        metafunc.parametrize("mode", ["default", pytest.param("postgres", marks=marks)])


@pytest.fixture
def server(shared_servers, mode):
    """The shared server, with `--no-auth`. A test fails if it makes the server log a traceback."""
    server = shared_servers(mode)
    before = [len(process.output) for process in server.processes]
    yield server
    for process, start in zip(server.processes, before, strict=False):
        assert "Traceback" not in process.output[start:], process.output[start:]


@pytest.fixture
def api(server):
    with server.api() as client:
        yield client


@pytest.fixture
def person(server):
    """Makes a client of the shared server for a new user, who is no admin and has a `name`."""

    def make():
        name = f"user.{secrets.token_hex(4)}@example.com"
        client = server.api(user=name)
        client.name = name
        return client

    return make


@pytest.fixture
def own_server(tmp_path_factory, mode):
    """Makes a server for this test alone, from `flags` and `env`. Call `.start()` on it."""
    servers = []

    def make(**options):
        servers.append(Server(tmp_path_factory.mktemp("own"), mode, **options))
        return servers[-1]

    yield make
    for server in servers:
        server.close()
        print(server.output)


@pytest.fixture
def model():
    """A test fails if it sends the model a request that a strict provider would refuse."""
    with ScriptedModel() as model:
        yield model
    assert model.rejected == []


@pytest.fixture
def actor(model):
    return partial(Actor, model)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as a failure")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _unskipped((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _unskipped((yield), collector.config)


def _unskipped(report, config):
    if report.skipped and config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"Skipped: {report.longrepr}"
    return report


@pytest.fixture
def bubblewrap():
    return need("bwrap")
