"""Python tools and MCP servers."""

import operator
import os
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

from tests.support.agents import calls
from tests.support.api import ok
from tests.support.model import call
from tests.support.processes import need
from tests.support.using import WRITABLE, shell, use
from tests.support.waiting import until

MCP_SERVER = (Path(__file__).parents[1] / "support/mcp_server.py").read_text()
TOOLS = '''\ufefffrom __future__ import annotations
import os, time
from typing import Annotated
from pydantic import BaseModel, Field
from omnigent_client import tool
from omnigent_client.tools import ToolState

seen = []

class Point(BaseModel):
    x: int

@tool
def add(a: int, b: Annotated[int, Field(description="The other.")] = 2) -> dict:
    """Add two numbers.

    Args:
        a: The first number.\x20
    """
    print("not the answer")
    seen.append(a)
    return {"sum": a + b, "calls": len(seen)}

@tool(strict=False)
async def shift(json: Point, by: int = 1):
    return Point(x=json.x + by)

@tool
def note(text: str, tool_state: ToolState):
    with tool_state.transaction("notes", default=[]) as notes:
        notes.append(text)
        if text == "bad":
            raise ValueError("no good")
    return ",".join(sorted(tool_state.get("notes")))

@tool
def look(path: str):
    return {"exists": os.path.exists(path), "env": os.environ.get("OMNIGENT_DATA_DIR")}

@tool
def crash():
    os._exit(7)

@tool
def hang():
    time.sleep(300)
'''.replace("\n", "\r\n")


def bundle(actor, files, **keys):
    executor = {key: actor.executor[key] for key in ("model", "auth")}
    executor["config"] = {"harness": "openai-agents"}
    return {"config.yaml": {"spec_version": 1, "name": "a", "executor": executor, **keys}, **files}


def schemas(actor):
    return {each["name"]: each for each in actor.requests[0].body["tools"]}


def test_python_tools_are_described_and_called(api, actor):
    agent = actor()
    session = api.start(bundle(agent, {"tools/python/json.py": TOOLS}))
    first, second, shifted, wrong, crashed, looked = use(
        session,
        agent,
        call("add", {"a": 1}),
        call("add", {"a": 1, "b": 5}),
        call("shift", {"json": {"x": 1}}),
        call("add", {"a": "many"}),
        call("crash"),
        call("look", {"path": __file__}),
    )
    assert first == {"sum": 3, "calls": 1}
    assert second == {"sum": 6, "calls": 1}
    assert shifted == {"x": 2}
    assert wrong.startswith("Error: TypeError: a: Input should be a valid integer")
    assert crashed == "Error: the tool's process ended with status 7."
    assert looked == {"exists": True, "env": None}
    offered = schemas(agent)
    assert offered["add"]["description"] == "Add two numbers."
    assert offered["add"]["parameters"] == {
        "type": "object",
        "properties": {
            "a": {"type": "integer", "description": "The first number."},
            "b": {"type": "integer", "description": "The other.", "default": 2},
        },
        "required": ["a", "b"],
        "additionalProperties": False,
    }
    assert offered["shift"]["parameters"]["required"] == ["json"]
    assert list(offered["note"]["parameters"]["properties"]) == ["text"]


def test_tool_state_is_the_sessions_and_survives_calls_at_once(api, actor, bubblewrap):
    agent = actor()
    files = bundle(agent, {"tools/python/notes.py": TOOLS}, os_env=WRITABLE)
    session = api.start(files)
    agent.says(calls(*(call("note", {"text": text}) for text in ("a", "b", "bad", "c"))))
    session.ask("go")
    assert "Error: ValueError: no good" in session.outputs()
    last, looked = use(
        session, agent, call("note", {"text": "d"}), call("look", {"path": __file__})
    )
    assert last == "a,b,c,d"
    assert looked["exists"] is False
    assert use(api.start(files), agent, call("note", {"text": "z"})) == ["z"]


def test_a_python_tool_that_hangs_or_cannot_load_fails_its_call_alone(api, actor):
    agent = actor()
    broken = "import absent\nfrom omnigent_client import tool\n@tool\ndef lost(): pass"
    files = {"tools/python/a.py": TOOLS, "tools/python/b.py": broken}
    assert use(api.start(bundle(agent, files)), agent, call("lost")) == [
        "Error: ModuleNotFoundError: No module named 'absent'"
    ]
    hasty = api.start(bundle(agent, {"tools/python/a.py": TOOLS}, tools={"timeout": 0.5}))
    assert use(hasty, agent, call("hang")) == ["Error: the tool timed out after 0.5 seconds"]


def test_a_python_tool_is_told_the_memory_limit_that_it_reached(api, actor, bubblewrap):
    greedy = "from omnigent_client import tool\n@tool\ndef grow(): return len(bytes(5 * 2**30))"
    agent = actor()
    session = api.start(bundle(agent, {"tools/python/a.py": greedy}, os_env=WRITABLE))
    (output,) = use(session, agent, call("grow"))
    assert "OMNIGENT_SANDBOX_MEMORY_MB" in output


def test_a_bundled_mcp_server_runs_in_the_sandbox_and_keeps_its_state(api, actor, bubblewrap):
    agent = actor()
    declared = {"type": "mcp", "command": "python", "args": ["server.py"], "env": {"GIVEN": "yes"}}
    declared["tools"] = ["count", "variable", "exists", "refuse"]
    session = api.start(bundle(agent, {"server.py": MCP_SERVER}, tools={"t": declared}, os_env={}))
    assert use(
        session,
        agent,
        call("t__count"),
        call("t__count"),
        call("t__variable", {"name": "GIVEN"}),
        call("t__variable", {"name": "OMNIGENT_DATA_DIR"}),
        call("t__exists", {"path": __file__}),
        call("t__refuse"),
    ) == ["1", "2", "yes", "unset", "False", "Error: Error executing tool refuse: not today"]
    assert {name[3:] for name in schemas(agent) if name[:3] == "t__"} == set(declared["tools"])


def test_an_mcp_server_that_is_down_is_reported_without_its_keys(api, actor):
    fails = {
        "command": "sh",
        "args": ["-c", "echo bad key $KEY >&2"],
        "env": {"KEY": "hunter2" * 2},
    }
    servers = {"down": {"type": "mcp", **fails}, "gone": {"type": "mcp", "command": "no-such"}}
    session = api.start(actor(tools=servers).says("Still here.").file)
    assert session.ask("go") == "Still here."
    down, gone = (item["message"] for item in session.items("error"))
    assert down.endswith("bad key ***")
    assert gone == "MCP server gone: no-such is not installed"


def test_two_public_mcp_servers(api, actor):
    pytest.importorskip("mcp_server_time")
    servers = {
        "time": {"type": "mcp", "command": "mcp-server-time", "args": ["--local-timezone=UTC"]},
        "all": {"type": "mcp", "command": need("mcp-server-everything")},
    }
    agent = actor(tools=servers)
    zones = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    converted, echoed = use(
        api.start(agent.file),
        agent,
        call("time__convert_time", zones),
        call("all__echo", {"message": "héllo"}),
    )
    assert "T21:00:00+09:00" in converted["target"]["datetime"]
    assert echoed == "Echo: héllo"


@pytest.mark.timeout(1800)
@pytest.mark.long
def test_many_sessions_with_tools_leave_nothing_running_or_open(
    own_server, actor, model, bubblewrap
):
    """All use the shell and a file tool. Starting Python is slow, so one in fifty also has a Python
    tool and an MCP server; with TEST_PROGRAMS_EVERY=1 each has."""
    every = int(os.environ.get("TEST_PROGRAMS_EVERY", 50))
    server = own_server(env={"OMNIGENT_IDLE_SECONDS": "0.5"}).start()
    process = psutil.Process(server.web.popen.pid)
    programs = {"server.py": MCP_SERVER, "tools/python/a.py": TOOLS}
    mcp = {"t": {"type": "mcp", "command": sys.executable, "args": ["server.py"]}}

    def work(number):
        agent, full = actor(), number % every == 0
        made = [shell("sleep 300 & echo kept > a"), call("sys_os_read", {"path": "a"})]
        made += [call("add", {"a": 1}), call("t__count")] if full else []
        files = bundle(agent, programs if full else {}, tools=mcp if full else {}, os_env=WRITABLE)
        with server.api() as api:
            session = api.start(files)
            _, read, *rest = use(session, agent, *made)
            assert read["content"] == "kept\n"
            assert rest == [{"sum": 3, "calls": 1}, "1"] * full
            if number % 4:
                return session.id
            ok(api.delete(session.path))
        return None

    def pooled():
        """Kept for reuse, as many as were needed at once: connections to the model and SQLite."""
        ports = [each.raddr.port for each in process.net_connections() if each.raddr]
        files = [each for each in process.open_files() if ".sqlite3" in each.path]
        return ports.count(urlsplit(model.url).port), len(files)

    def counts():
        unpooled = process.num_fds() - sum(pooled())
        return len(process.children(recursive=True)), process.num_threads(), unpooled

    threads = process.num_threads()
    work(0)  # Opens what the server keeps for good, such as its lock.
    until(lambda: not process.children() and process.num_threads() <= threads)
    before = Counter(counts() for _ in range(9)).most_common(1)[0][0]  # The keeper comes and goes.
    with ThreadPoolExecutor(4) as pool:
        kept = set(pool.map(work, range(1, 51))) - {None}
    after = until(
        lambda: all(map(operator.le, now := counts(), before)) and now,
        lambda: f"{counts()} to fall to {before}",
    )
    print(f"Processes, threads and open files: {before} before, {after} after; {pooled()} pooled")
    assert sum(pooled()) <= 20
    assert {folder.name for folder in (server.data / "workspaces").iterdir()} == kept
