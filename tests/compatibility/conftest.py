"""The real `omnigent-client`, in a process of its own: it needs Omnigent's `omnigent` package."""

import inspect
import json
import os
import subprocess
import textwrap
from pathlib import Path

import pytest

ENVIRONMENT = Path(os.environ.get("OMNIGENT_CLIENT_ENV", "/opt/omnigent-client"))


@pytest.fixture(scope="session")
def their_package():
    found = next(ENVIRONMENT.glob("lib/python3*/site-packages/omnigent_client"), None)
    if found is None:
        pytest.skip(f"omnigent-client is not installed in {ENVIRONMENT}; set OMNIGENT_CLIENT_ENV")
    return found.with_name("omnigent")


@pytest.fixture(scope="session")
def their_python(their_package):
    return ENVIRONMENT / "bin/python"


@pytest.fixture(scope="session")
def client_host(their_python, tmp_path_factory):
    home = tmp_path_factory.mktemp("client")
    command = [their_python, "-I", Path(__file__).with_name("host.py")]
    env = {"HOME": str(home), "DO_NOT_TRACK": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=home, env=env, text=True, **pipes) as host:
        yield host


@pytest.fixture
def with_client(client_host, server):
    """Runs `async def program(client, *arguments)` there, and gives its result as JSON values.

    A program sees only its own source, so it imports what it needs.
    """

    def run(program, *arguments, url=server.url, headers=None):
        source = textwrap.dedent(inspect.getsource(program))
        job = {"source": source, "name": program.__name__, "arguments": arguments}
        job |= {"url": url, "headers": headers}
        text = json.dumps(job, default=lambda data: {"hex": data.hex()})
        print(text, file=client_host.stdin, flush=True)
        answer = json.loads(client_host.stdout.readline())
        assert "error" not in answer, answer["error"]
        return answer["result"]

    return run
