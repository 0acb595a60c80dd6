import socket
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from files.workspace.process import Command
from omnigent.core.abort import Abort, Aborted
from omnigent.core.errors import Invalid, Unavailable
from runners.tools.runtime.mcp_client import Endpoint, Server
from tests.support.sloppy_mcp import SloppyMcp
from tests.support.waiting import until

SCRIPT = str(Path(__file__).parents[1] / "support/mcp_server.py")


@pytest.fixture
def connect():
    done = threading.Event()

    def connect(target, timeout=60, in_use=lambda: not done.is_set()):
        if isinstance(target, list):
            target = Command(target, {}, Path("/"))
        return Server("test", uuid.uuid4(), target, timeout, 0.1, in_use)

    yield connect
    done.set()
    until(lambda: not any(each.name.startswith("mcp-") for each in threading.enumerate()))


def call(server, tool, **arguments):
    return server.call(tool, arguments, "call", Abort(), lambda *image: repr(image))[0]


def test_calls_share_one_process_until_nobody_wants_it(connect):
    in_use = [True]
    server = connect([sys.executable, SCRIPT], in_use=lambda: bool(in_use))
    with ThreadPoolExecutor(5) as pool:
        assert sorted(pool.map(lambda _: call(server, "count"), range(5))) == list("12345")
    assert server.listing(Abort()).tools[0].description == "Counts its calls."
    pid = int(call(server, "pid"))
    in_use.clear()
    until(lambda: not psutil.pid_exists(pid))
    assert call(server, "count") == "1"


def test_each_fault_fails_one_call_and_the_next_works(connect):
    server = connect([sys.executable, SCRIPT])
    assert call(server, "picture") == repr(("image/png", b"png"))
    assert call(server, "count") == "1"
    with pytest.raises(Invalid, match="not today"):
        call(server, "refuse")
    abort = Abort()
    threading.Timer(0.1, abort.trigger).start()
    with pytest.raises(Aborted):
        server.call("hang", {}, "call", abort, repr)
    assert call(server, "count") == "2"
    with pytest.raises(Unavailable, match="MCP server test"):
        call(server, "die")
    assert call(server, "count") == "1"


@pytest.mark.parametrize(
    ("argv", "timeout", "cause"),
    [
        (["/no/such/program"], 60, "No such file"),
        (["/bin/sh", "-c", "echo needs a licence >&2"], 60, "needs a licence"),
        (["/bin/cat", "/dev/stdin", "/dev/null"], 60, "MCP server test"),
        (["/bin/sh", "-c", "cat > /dev/null; true"], 0.3, "no answer within 0.3 s"),
    ],
)
def test_a_server_that_does_not_start_says_why(connect, argv, timeout, cause):
    with pytest.raises(Unavailable, match=cause):
        connect(argv, timeout).listing(Abort())


def test_http_sends_its_headers_and_is_private_to_trusted_agents(connect):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}/mcp"
    with subprocess.Popen([sys.executable, SCRIPT, str(port)]) as process:
        try:
            until(lambda: psutil.Process(process.pid).net_connections())
            server = connect(Endpoint(url, {"X-Key": "k"}, trusted=True))
            assert call(server, "header", name="x-key") == "k"
            with pytest.raises(Unavailable, match="private address"):
                call(connect(Endpoint(url, {}, trusted=False)), "count")
            assert call(server, "count") == "1"
        finally:
            process.kill()
    with pytest.raises(Unavailable, match="MCP server test"):
        call(server, "count")


def page(name, **more):
    return {"result": {"tools": [{"name": name, "inputSchema": {"type": "object"}}], **more}}


@pytest.mark.parametrize(
    ("second", "names"),
    [
        (page("b"), ["a", "b"]),
        (page("a", nextCursor=""), ["a"]),
        ({"error": {"code": -32602, "message": "Invalid cursor"}}, ["a"]),
    ],
)
def test_an_empty_cursor_is_followed_and_may_also_mean_the_end(connect, second, names):
    with SloppyMcp() as mcp:
        mcp.pages = {None: page("a", nextCursor=""), "": second}
        listing = connect(Endpoint(mcp.url, {}, trusted=True)).listing(Abort())

    assert [tool.name for tool in listing.tools] == names


FINE = {"content": [{"type": "text", "text": "Fine"}]}


@pytest.mark.parametrize(
    "pong",
    [
        {"result": {}},
        {"result": {"_meta": 1}},
        {"result": None},
        {"error": {"code": -32601, "message": "What?"}},
        {"status": 429},
        {"status": 503},
    ],
)
def test_a_failed_call_keeps_the_http_session(connect, pong):
    errors = [{"code": code, "message": "Failed"} for code in (-32603, -32601, -32600, -32000, 1)]
    with SloppyMcp() as mcp:
        mcp.pong, server = pong, connect(Endpoint(mcp.url, {}, trusted=True))
        for error in errors:
            with pytest.raises(Unavailable, match="Failed"):
                call(server, "reply", error=error)
        for status in (400, 500):
            with pytest.raises(Unavailable, match=f"HTTP {status}"):
                call(server, "reply", status=status)
        for mcp.status in (429, 503):
            with pytest.raises(Unavailable, match=f"HTTP {mcp.status}"):
                call(server, "reply")
        mcp.status = None

        assert call(server, "reply", result=FINE) == "Fine"
        assert len(mcp.sessions) == 1


@pytest.mark.parametrize("status", [200, 500])
def test_a_session_that_expires_without_a_404_fails_only_one_call(connect, status):
    with SloppyMcp() as mcp:
        mcp.expired_status, server = status, connect(Endpoint(mcp.url, {}, trusted=True))
        call(server, "reply", result=FINE)
        mcp.sessions.clear()
        with pytest.raises(Unavailable):
            call(server, "reply", result=FINE)

        assert call(server, "reply", result=FINE) == "Fine"
