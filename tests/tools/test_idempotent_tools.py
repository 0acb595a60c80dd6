"""A tool that is declared idempotent runs again after a crash, with the same call id."""

import signal
import sys
from contextlib import suppress

import httpx2
import pytest

from tests.support import mcp_server
from tests.support.agents import calls, function
from tests.support.coordination import Place
from tests.support.model import call
from tests.support.using import use
from tests.support.waiting import until

ASK = {"ask": {"type": "function", "handler": "tests.support.functions.ask_about_calls"}}
MCP = {"type": "mcp", "command": sys.executable, "args": [mcp_server.__file__]}
BUNDLED = """
import os, time
from omnigent_client import Context, tool

@tool(idempotent=True)
def bundled(path: str, until_exists: str, context: Context):
    with open(path, "a") as file:
        print(context.call_id, file=file)
    while not os.path.exists(until_exists):
        time.sleep(0.02)
    return context.call_id

@tool
def bundled_once(path: str, until_exists: str, context: Context):
    return bundled(path, until_exists, context)
"""


def runs_in(path):
    return path.read_text().split() if path.exists() else []


def start_again(server):
    """Kill the process that runs tools, and start another."""
    if server.redis:
        server.runner.stop(signal.SIGKILL)
        server.runner = server.add_runner()
    else:
        server.restart()


@pytest.fixture
def release(tmp_path):
    """The file that the tools wait for. Making it also ends those that outlived their runner."""
    yield (path := tmp_path / "release")
    path.touch()


@pytest.mark.both_modes
def test_only_idempotent_tools_run_again_after_a_kill(own_server, actor, tmp_path, release):
    server = own_server(env={"OMNIGENT_LEASE_SECONDS": "3"}).start()
    tools = {
        "plain": function("note_call_id") | {"idempotent": True},
        "plain_once": function("note_call_id"),
        "all": MCP | {"idempotent": True},
        "some": MCP | {"idempotent": ["note_call_id"]},
    }
    child = actor("child")
    executor = {key: child.executor[key] for key in ("model", "auth")}
    config = {"spec_version": 1, "name": "child"}
    config["executor"] = executor | {"config": {"harness": "openai-agents"}}
    agent = actor(tools=tools)
    repeated = ["plain", "all__note_call_id", "some__note_call_id", "bundled"]
    once = ["plain_once", "some__note_call_id_once", "bundled_once"]
    made = {
        name: call(name, {"path": str(tmp_path / name), "until_exists": str(release)}, name)
        for name in repeated + once
    }
    child.says(calls(made.pop("bundled"), made.pop("bundled_once")))
    agent.says(calls(*made.values()))
    api = server.api()
    files = {"config.yaml": config, "tools/python/notes.py": BUNDLED}
    sessions = [api.start(agent.file), api.start(files)]
    for session in sessions:
        session.send("Go.")
    until(lambda: all(runs_in(tmp_path / name) for name in repeated + once))

    start_again(server)
    until(lambda: all(len(runs_in(tmp_path / name)) == 2 for name in repeated))
    release.touch()

    ended = {}
    for session in sessions:
        session.settled()
        ended |= {item["call_id"]: item for item in session.items("function_call_output")}
    for name in repeated:
        assert ended[name]["outcome"] == "completed"
        assert runs_in(tmp_path / name) == [ended[name]["output"]] * 2
    for name in once:
        assert ended[name]["outcome"] == "unknown"
        assert len(runs_in(tmp_path / name)) == 1
    assert "Traceback" not in server.output


def test_calls_get_different_ids_although_the_model_reuses_its_own(api, actor, tmp_path):
    agent = actor(tools={"note": function("note_call_id")})
    made = call("note", {"path": str(tmp_path / "runs"), "until_exists": str(tmp_path)}, "call_0")

    first, second = use(api.start(agent.file), agent, made, made)

    assert first != second


@pytest.mark.long
def test_an_approval_is_needed_once_and_a_tool_that_kills_its_runner_ends(own_server, actor):
    tools = {"kill_runner": function("kill_runner") | {"idempotent": True}}
    agent = actor(tools=tools, policies=ASK).says(calls(call("kill_runner")))
    server = own_server(env={"OMNIGENT_LEASE_SECONDS": "3600"}).start()
    session = server.api().start(agent.file)
    session.send("Go.")
    asked = session.asked()
    server.restart()
    assert session.asked() == asked

    with suppress(httpx2.TransportError):  # The tool may kill the server before it answers.
        session.resolve(asked)
    for _ in range(3):
        until(lambda: server.processes[-1].popen.poll() is not None)
        server.web = server.spawn("serve", "--port", str(server.port), *server.flags)
    server.web.wait_for("Serving on")

    error = session.settled("failed")["last_task_error"]
    assert "lost 3 times while a tool ran, the last time kill_runner" in error["message"]
    assert len(agent.requests) == 1


def test_a_hold_stops_the_second_run(own_server, actor, tmp_path, release):
    server, runs = own_server().start(), tmp_path / "runs"
    agent = actor(tools={"note": function("note_call_id") | {"idempotent": True}})
    agent.says(calls(call("note", {"path": str(runs), "until_exists": str(release)})))
    api = server.api()
    place, session = Place(api), api.start(agent.file)
    place.do("switch", session)
    session.send("Go.")
    until(lambda: runs_in(runs))
    place.do("claim", api.start(actor().file), reason="my turn")

    server.restart()
    session.settled()

    assert "on hold" in session.outputs()[0]
    assert len(runs_in(runs)) == 1
