"""The record through the official MCP client."""

import json
from contextlib import contextmanager

import anyio.from_thread
import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client

from tests.support.api import ok
from tests.support.coordination import Terminal

LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
ACCEPT = {"Accept": "application/json, text/event-stream"}


@contextmanager
def connected(api, query="", **options):
    headers = {"X-Forwarded-Email": api.headers["X-Forwarded-Email"]}
    http = httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60)
    target = streamable_http_client(f"{api.base_url}/mcp{query}", http_client=http)
    with (
        anyio.from_thread.start_blocking_portal() as portal,
        portal.wrap_async_context_manager(mcp.Client(target, **options)) as client,
    ):

        def use(tool, action, **arguments):
            result = portal.call(client.call_tool, tool, {"action": action, **arguments})
            text, *use.news = [block.text for block in result.content]
            return text if result.is_error else json.loads(text)

        use.tools = portal.call(client.list_tools).tools
        yield use


@pytest.mark.parametrize("generation", ["auto", "legacy"])
def test_any_client_can_use_the_record(api, place, generation):
    with connected(api, "?session=codex-1", mode=generation) as use:
        assert "no environment" in use("sys_todo", "add", title="Roof")
        session_id = use("sys_environment", "join")["holder"]
        todo = use("sys_todo", "add", title="Roof")
        place.do("nudges", title="Look up")

        assert use("sys_todo", "list")["data"] == [todo]

        assert use.news == ["[System: nudge] Look up"]
        assert place.holder == todo["session_id"] == session_id
        assert "has to grant" in use("sys_todo", "add", title="Gate", agent="helper")
        assert "title" in use("sys_todo", "add")
        assert "no tool" in use("sys_notice", "list")
        assert "action must be" in use("sys_question", "answer", id="1", answer="Yes")
        use("sys_environment", "claim", session_id="other", environment=place.name, reason="Mine")
        assert "on hold" in use("sys_todo", "add", title="Gate")
        use("sys_environment", "claim", reason="Back")
        place.do("stop")
        assert "user stopped" in use("sys_todo", "add", title="Gate", environment=place.name)
        assert len(use.tools) == 8


def test_a_terminal_calls_as_the_session_that_its_hooks_made(api, place):
    terminal = Terminal(api, place)
    given = {"action": "add", "title": "Roof", "session_id": "somebody else"}
    answer = terminal.hook("PreToolUse", tool_name="mcp__omnigent__sys_todo", tool_input=given)
    with connected(api) as use:
        todo = use("sys_todo", **answer["hookSpecificOutput"]["updatedInput"])
    assert todo["session_id"] == terminal.id


def test_hooks_and_mcp_pass_the_same_checks_as_every_route(locked_server):
    server = locked_server
    printed = json.loads(server.manage("hooks", "claude", "--mcp", "--user", "mcp-user").stdout)
    entry = printed["mcpServers"]["omnigent"]
    assert entry["url"] == f"{server.url}/mcp"
    good = ACCEPT | entry["headers"]
    with httpx2.Client(base_url=server.url, trust_env=False, timeout=60) as client:
        for route in ("/mcp", "/v1/hooks/claude"):
            for status, headers in [
                (401, ACCEPT),
                (401, good | {"Authorization": "Bearer wrong"}),
                (400, good | {"Host": "elsewhere.example"}),
                (403, good | {"Origin": "https://elsewhere.example"}),
            ]:
                assert client.post(route, json=LIST, headers=headers).status_code == status
        assert client.get("/mcp", headers=good).status_code == 405
        tools = ok(client.post("/mcp", json=LIST, headers=good))["result"]["tools"]
    assert "sys_todo" in [tool["name"] for tool in tools]
