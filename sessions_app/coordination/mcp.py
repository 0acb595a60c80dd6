"""A stateless MCP server for the coordination tools. It is slow to import, so import it late."""

from typing import Any

import httpx2
from asgiref.sync import async_to_sync, sync_to_async
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from omnigent.core.errors import NotFound, Refusal
from omnigent.core.text import Json, clean, to_json
from sessions_app.accounts import access
from sessions_app.accounts.access import Level
from sessions_app.coordination import outside, presence, subagents
from sessions_app.coordination.operations.base import WHO, Caller
from sessions_app.coordination.tools import record_tools
from sessions_app.lifecycle.transactions import locked
from sessions_app.models import Session

INSTRUCTIONS = (
    "A record that agents and people share: who works in which environment, on which to-do. "
    "Start with sys_environment's `join`, then read the facts and the rules."
)
_IDENTITY = {
    "session_id": {
        "type": "string",
        "description": "Who you are: any name that is yours alone, the same in every call.",
    },
    "agent": {"type": "string", "description": "Your own name, if you are a sub-agent of it."},
}


def _tools() -> list[types.Tool]:
    listed = []
    for tool in record_tools().values():
        schema = tool.schema()
        schema["properties"] |= _IDENTITY
        listed.append(types.Tool(name=tool.name, description=tool.description, input_schema=schema))
    return listed


def _call(user: User, name: str, arguments: Json) -> types.CallToolResult:
    """Returns the tool's result, followed by the nudges and messages that wait for the caller."""
    incoming: list[str] = []
    try:
        if name not in record_tools():
            raise NotFound(f"There is no tool named {name!r}.")
        environment, session_id, agent = WHO.check(arguments).values()
        session = _session(user, session_id or "default")
        incoming = _check_in(session, agent)
        result = record_tools()[name].call(Caller(user, session, agent, environment), arguments)
        text, failed = to_json(result), False
    except Refusal as refusal:
        text, failed = refusal.message, True
    blocks: list[Any] = [types.TextContent(type="text", text=each) for each in (text, *incoming)]
    return types.CallToolResult(content=blocks, is_error=failed)


def _session(user: User, key: str) -> Session:
    if access.visible_to(user).filter(id=key).exists():
        return access.session_for(user, key, Level.EDIT)
    return outside.session_for(user, "mcp", key)


def _check_in(session: Session, agent: str | None) -> list[str]:
    """Records any call as activity, even a read, and returns the caller's waiting messages."""
    if not session.outside:
        return []
    with locked(session.root_id) as tree:
        session = tree.session(session.id)
        known = subagents.find_by_name(session, agent) if agent else [session]
        if not known or presence.is_halted(session):
            return []
        session = tree.adopt(known[0])
        presence.record_activity(tree, session)
        return outside.take_messages(tree, session)


def respond(request: HttpRequest, user: User) -> HttpResponse:
    """Handles an MCP request that is already authenticated."""
    defaults = {"session_id": request.GET.get("session")}

    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=_tools())

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        given = clean(defaults | (params.arguments or {}))
        return await sync_to_async(_call)(user, params.name, given)

    server = Server(
        "omnigent",
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
    return async_to_sync(_call_asgi)(
        manager, {k: v for k, v in request.headers.items() if v.isascii()}, request.body
    )


async def _call_asgi(
    manager: StreamableHTTPSessionManager, headers: dict[str, str], body: bytes
) -> HttpResponse:
    """Passes a request from a synchronous view to the MCP library, which only speaks ASGI."""
    transport = httpx2.ASGITransport(manager.handle_request)
    async with manager.run():
        request = httpx2.Request("POST", "http://localhost/mcp", headers=headers, content=body)
        answer = await transport.handle_async_request(request)
        content = await answer.aread()
    return HttpResponse(content, answer.headers.get("content-type"), answer.status_code)
