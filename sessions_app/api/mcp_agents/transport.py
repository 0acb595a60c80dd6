"""Serves one MCP message with the SDK's stateless server, on a connection that was taken over."""

import asyncio
import json
from contextlib import suppress
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from omnigent.core.text import Json
from sessions_app.accounts.request_guard import MAX_BODY
from sessions_app.api.mcp_agents import elicitations, tools
from sessions_app.api.mcp_agents.calls import Tools
from sessions_app.api.streaming.takeover import Client

LAST_ANSWER_SECONDS = 2  # For a call to name its run, when the server stops.


class Exchange:
    def __init__(self, headers: dict[str, str], body: bytes, base_url: str) -> None:
        self._headers = {name.lower(): value for name, value in headers.items() if value.isascii()}
        self._body, self._base_url = body, base_url
        self._message: Json = {}  # The SDK words the error for a body that is no message.
        with suppress(ValueError, RecursionError):
            self._message = parsed if isinstance(parsed := json.loads(body), dict) else {}
        self._started = asyncio.Event()

    async def serve(self, client: Client) -> None:
        message = self._message
        if "result" in message and (path := elicitations.path_answered_by(message.get("id"))):
            reply = await client.post(path, message["result"])
            await client.answer(reply.status, b"" if reply.status == 202 else reply.body)
            return

        async def push(message: Json) -> None:
            await self._started.wait()
            data = json.dumps({"jsonrpc": "2.0"} | message)
            await client.write(f"event: message\ndata: {data}\n\n".encode())

        can_push = elicitations.session_shows_forms(self._headers)
        handlers = Tools(client, self._base_url, push if can_push else None)
        serving = asyncio.create_task(self._run_server(client, handlers))
        try:
            await asyncio.shield(serving)
        except asyncio.CancelledError:  # The client has left, or the server stops. The run goes on.
            handlers.stop_waiting()
            await asyncio.wait([serving], timeout=LAST_ANSWER_SECONDS)
            raise
        finally:
            serving.cancel()

    async def _run_server(self, client: Client, handlers: Tools) -> None:
        unread = [{"type": "http.request", "body": self._body}]

        async def receive() -> Json:  # `Streams` watches for a disconnect.
            return unread.pop() if unread else await asyncio.Future[Json]()

        async def send(event: Any) -> None:
            if event["type"] == "http.response.start":
                headers = {name.decode(): value.decode() for name, value in event["headers"]}
                await client.start(event["status"], headers | self._session_header())
                self._started.set()
            else:
                write = client.write if event.get("more_body") else client.finish
                await write(event.get("body", b""))

        server = Server(
            "omnigent-agents",
            instructions=tools.INSTRUCTIONS,
            on_list_tools=handlers.list_tools,
            on_call_tool=handlers.call_tool,
            get_tool_input_schema=lambda name: None,  # No argument is repeated in a header.
        )
        manager = StreamableHTTPSessionManager(
            server,
            stateless=True,
            json_response=self._message.get("method") != "tools/call",
            max_request_body_size=MAX_BODY,
        )
        headers = [(name.encode(), value.encode()) for name, value in self._headers.items()]
        scope = {"type": "http", "method": "POST", "path": "/", "query_string": b""}
        async with manager.run():
            await manager.handle_request(scope | {"headers": headers}, receive, send)

    def _session_header(self) -> dict[str, str]:
        if self._message.get("method") == "initialize":
            with suppress(ValueError):
                params = types.InitializeRequestParams.model_validate(self._message.get("params"))
                if elicitations.shows_forms(params.capabilities):
                    return {elicitations.SESSION_HEADER: elicitations.new_session_id()}
        return {}
