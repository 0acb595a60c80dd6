"""The real Claude Code, with the settings that `manage.py hooks` prints and a scripted model."""

import json
import secrets

import pytest

from tests.support.agents import calls
from tests.support.api import Session, ok
from tests.support.claude_code import MODEL, run_claude
from tests.support.model import Reply, call
from tests.support.processes import need


@pytest.fixture
def server(locked_server):
    return locked_server


@pytest.fixture
def api(server):
    """A new user's, with the token of the printed settings."""
    name = f"user-{secrets.token_hex(4)}"
    printed = server.manage("hooks", "claude", "--mcp", "--user", name).stdout
    header = json.loads(printed)["mcpServers"]["omnigent"]["headers"]["Authorization"]
    with server.api(token=header.removeprefix("Bearer ")) as client:
        client.name, client.mcp = name, printed
        yield client


@pytest.fixture
def claude(server, api, place, model, tmp_path):
    """Runs one prompt to its end, in `tmp_path`."""
    need("curl")
    home = tmp_path / "home"
    home.mkdir()
    hooks = server.manage("hooks", "claude", "--user", api.name, "--environment", place.name)
    (home / "hooks.json").write_text(hooks.stdout)
    (home / "mcp.json").write_text(api.mcp)

    def run(prompt, *flags):
        flags += ("--settings", home / "hooks.json", "--mcp-config", home / "mcp.json")
        flags += ("--allowedTools", "Write,mcp__omnigent")
        return run_claude(model, home, prompt, *flags, cwd=tmp_path)

    return run


def write(path):
    return calls(call("Write", {"file_path": str(path), "content": "Hello."}))


def heard(asked):
    return "\n".join(piece.text or "" for piece in asked.pieces)


def latest_session(api):
    rows = ok(api.get("/v1/sessions", params={"agent_name": "claude"}))["data"]
    return Session(api, rows[0]["id"])


def test_it_is_seen_is_nudged_and_cannot_write_once_evicted(
    server, api, place, model, claude, start, tmp_path
):
    place.do("facts", title="The gate sticks.")
    place.do("switch", rival := start())
    rival.event("stop_session")
    seen = {}

    def nudge_and_write(asked):
        seen.update(place.list("agents")[-1])
        place.do("nudges", title="The build is red")
        return write(tmp_path / "before.txt")

    def evict_and_write(asked):
        place.do("claim", rival, reason="it was left open")
        return write(tmp_path / "after.txt")

    task = {"description": "count lines", "prompt": "Count.", "subagent_type": "general-purpose"}
    model.script(
        MODEL,
        nudge_and_write,
        calls(call("mcp__omnigent__sys_environment", {"action": "grant"})),
        calls(call("Agent", task)),
        calls(call("mcp__omnigent__sys_todo", {"action": "add", "title": "From below"})),
        "Two lines.",
        evict_and_write,
        "I am on hold.",
    )

    done = claude("Look after the gate.")

    assert done.stdout.strip() == "I am on hold.", done.stderr
    requests, session = model.requests(MODEL), latest_session(api)
    assert (seen["id"], seen["provider"], seen["status"]) == (session.id, "claude", "working")
    assert "The gate sticks." in heard(requests[0])
    assert "The build is red" in heard(requests[1])
    assert [path.name for path in tmp_path.glob("*.txt")] == ["before.txt"]
    assert f"claimed by session {rival.id} (it was left open)" in requests[-1].outputs[-1]
    (child,) = session.children()
    assert child.texts("assistant") == ["Two lines."]
    assert [todo["session_id"] for todo in place.list("todos")] == [child.id]
    assert session.items("resource_event")[-1]["resource"]["task"] == "count lines"
    assert session.get()["title"] == "Look after the gate."
    assert session.get("/presence")["status"] == "stopped"

    claude("/compact", "--continue")

    assert len(session.get("/presence")["compactions"]) == len(session.items("compaction")) == 1

    imported = server.manage("import_transcript", tmp_path / "home/projects", "--user", api.name)

    assert f"Session {session.id} (claude)" in imported.stdout, imported.stderr
    assert session.texts("user").count("Look after the gate.") == 1
    assert session.texts("assistant") == ["I am on hold."]
    assert [each.texts("assistant") for each in session.children()] == [["Two lines."]]
    assert session.get()["usage_by_model"][MODEL]["output_tokens"] > 0


def test_it_is_stopped_from_the_server_and_its_errors_are_seen(api, place, model, claude, tmp_path):
    def stop_and_write(asked):
        place.do("stop")
        return write(tmp_path / "late.txt")

    model.script(MODEL, stop_and_write)
    claude("Write late.")
    assert list(tmp_path.glob("*.txt")) == []
    assert len(model.requests(MODEL)) == 1

    model.always(MODEL, Reply("out of credits", status=400))
    claude("Go on.", "--continue")
    assert "out of credits" in latest_session(api).get("/presence")["failure"]
