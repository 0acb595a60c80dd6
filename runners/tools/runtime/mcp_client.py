"""Connections to MCP servers for synchronous callers: opened on first use, closed when idle."""

import asyncio
import tempfile
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Hashable, Mapping
from concurrent.futures import CancelledError, Future
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from files.workspace.process import Command
from omnigent.core.abort import Abort
from omnigent.core.errors import Invalid, Refusal, Unavailable
from omnigent.core.text import Json
from runners.harnesses.base import ToolSchema
from runners.tools.runtime import mcp_results
from runners.tools.runtime.mcp_results import StoreImage
from sessions_app.agents.signatures import InvalidArguments

if TYPE_CHECKING:
    import httpx2
    from mcp import Client

MAX_TOOLS = 1000
SESSION_HEADER = "mcp-session-id"
BUSY_STATUSES = (429, 502, 503, 504)  # These say nothing about the session.
PING_SECONDS = 2
CALL_ID_KEY = "omnigent/call_id"  # In the `_meta` of each call.
T = TypeVar("T")
Send = Callable[["_Connection", "Client"], Awaitable[T]]


@dataclass(frozen=True)
class Endpoint:
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    trusted: bool


class Listing(NamedTuple):
    tools: list[ToolSchema]
    instructions: str


class ToolError(Invalid):
    """The tool ran and reported an error."""


class _SessionExpired(Exception):
    """The server refused a request without running it, because it has forgotten the connection."""


@dataclass(frozen=True)
class Server:
    """Servers with the same `key` share a connection, which stays open while `in_use` is true."""

    name: str
    key: Hashable
    target: Command | Endpoint
    timeout: float
    idle_seconds: float
    in_use: Callable[[], bool]
    secrets: Collection[str] = field(default=(), repr=False)  # Kept out of errors.
    credentials: str = ""  # A digest. When it changes, a new connection is opened.

    def listing(self, abort: Abort) -> Listing:
        async def list_all(connection: _Connection, client: "Client") -> Listing:
            changes = connection.tool_changes
            listing = Listing(await _all_tools(client), self._redacted(client.instructions or ""))
            connection.listings = {changes: listing}
            return listing

        known = _connections.get(self.key)
        listing = known and known.listings.get(known.tool_changes)
        return listing or self._request(list_all, "tools/list", abort)

    def call(
        self, tool: str, arguments: Json, call_id: str, abort: Abort, store_image: StoreImage
    ) -> tuple[str, bool]:
        """Returns the output, and whether the server had no state from any earlier call."""

        async def send(connection: _Connection, client: "Client") -> tuple[Any, bool]:
            is_fresh = connection.has_state and not connection.was_called
            connection.was_called = True
            meta: Any = {CALL_ID_KEY: call_id}
            return await client.call_tool(tool, arguments, meta=meta), is_fresh

        result, is_fresh = self._request(send, call_id, abort)
        output = mcp_results.output(result, store_image)
        if result.is_error:
            raise ToolError(self._redacted(output), is_fresh=is_fresh)
        return output, is_fresh

    def take_network_errors(self) -> list[str]:
        connection = _connections.get(self.key)
        target = connection.server.target if connection else self.target
        errors = target.take_network_errors() if isinstance(target, Command) else []
        return list(map(self._redacted, errors))

    def _request(self, send: Send[T], tag: str, abort: Abort) -> T:
        """`tag` is text that identifies the request's HTTP body."""
        try:
            return self._attempt(send, tag, abort)
        except _SessionExpired:
            with suppress(_SessionExpired):
                return self._attempt(send, tag, abort)
        raise Unavailable(f"MCP server {self.name}: it refused the session that it had just opened")

    def _attempt(self, send: Send[T], tag: str, abort: Abort) -> T:
        import mcp  # The slow first import must not count towards the timeout.

        with _lock:
            connection = _connections.get(self.key)
            if connection is None or connection.server.credentials != self.credentials:
                connection = _connections[self.key] = _Connection(self)
            future = connection.submit(send, tag)
        refusal: type[Refusal] = Unavailable
        try:
            with abort.on_trigger(future.cancel):
                return future.result(self.timeout)
        except TimeoutError:
            future.cancel()
            reason = f"no answer within {self.timeout:g} s"
        except CancelledError:
            reason = connection.failure or "the connection closed"
        except _SessionExpired:
            raise
        except Exception as error:
            reason = connection.failure or _reason(error)
            if isinstance(error, mcp.MCPError) and error.code == mcp.types.INVALID_PARAMS:
                refusal = InvalidArguments
        raise refusal(f"MCP server {self.name}: {self._redacted(reason)}")

    def _redacted(self, error: str) -> str:
        for secret in self.secrets:
            error = error.replace(secret, "***")
        return error


def tool_changes(key: Hashable) -> int:
    """Returns how often the open connection's server has said that its tools changed."""
    connection = _connections.get(key)
    return connection.tool_changes if connection else 0


class _Connection:
    """Runs on its own thread and event loop, so closing it releases everything."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.failure = ""
        self.calls, self.used = 0, time.monotonic()
        self.has_state, self.was_called = isinstance(server.target, Command), False
        self.tool_changes = 0
        # The latest listing, by the `tool_changes` that it reflects.
        self.listings: dict[int, Listing] = {}
        self.http_errors: deque[httpx2.Response] = deque(maxlen=100)
        self.loop = asyncio.new_event_loop()
        self.client: asyncio.Future[Client] = self.loop.create_future()
        self.broken = asyncio.Event()
        threading.Thread(target=self._run, name=f"mcp-{server.name}", daemon=True).start()

    def submit(self, send: Send[T], tag: str) -> Future[T]:
        """Call with `_lock` held, so that the connection is not closed meanwhile."""
        self.used = time.monotonic()
        return asyncio.run_coroutine_threadsafe(self._send(send, tag), self.loop)

    async def _send(self, send: Send[T], tag: str) -> T:
        from mcp import MCPError
        from mcp.shared.exceptions import ConnectionClosedError
        from mcp.types import INVALID_PARAMS

        self.calls += 1
        try:
            return await send(self, await asyncio.shield(self.client))
        except MCPError as error:
            status = self._take_http_status(tag)
            if error.code == INVALID_PARAMS:
                raise
            if isinstance(error, ConnectionClosedError) or await self._has_lost_session(status):
                self._unregister()
                self.broken.set()
                # The specification says 404, and many servers answer 400.
                if self.has_state and status in (400, 404):
                    raise _SessionExpired from None
            if status:
                raise ConnectionError(mcp_results.http_failure(status)) from None
            raise
        finally:
            self.calls -= 1
            self.used = time.monotonic()

    def _take_http_status(self, tag: str) -> int | None:
        """The status of the request, if it was an HTTP error."""
        refused = [each for each in self.http_errors if tag.encode() in each.request.content]
        for response in refused:
            self.http_errors.remove(response)
        return refused[-1].status_code if refused else None

    async def _has_lost_session(self, status: int | None) -> bool:
        """Only a 404 says so. Some servers use another error, which a ping then gets too."""
        from mcp import MCPError
        from mcp.types import METHOD_NOT_FOUND, PARSE_ERROR

        if isinstance(self.server.target, Command) or not self.has_state or status in BUSY_STATUSES:
            return False
        if status == 404:
            return True
        try:
            with suppress(TimeoutError, ValueError):  # A late or malformed answer is no refusal.
                await asyncio.wait_for(self.client.result().session.send_ping(), PING_SECONDS)
        except MCPError as error:
            is_busy = self._take_http_status('"method":"ping"') in BUSY_STATUSES
            return not is_busy and error.code not in (METHOD_NOT_FOUND, PARSE_ERROR)
        return False

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
            runner.run(self._stay_connected())

    async def _stay_connected(self) -> None:
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            try:
                async with asyncio.timeout(self.server.timeout) as opening:
                    async with self._connected(log) as client:
                        opening.reschedule(None)
                        self.client.set_result(client)
                        await self._wait_until_idle()
            except Exception as error:
                log.seek(max(0, log.seek(0, 2) - 1000))
                self.failure = f"{_reason(error)}\n{log.read()}".strip()
                if self.http_errors and not self.client.done():
                    self.failure = mcp_results.http_failure(self.http_errors[-1].status_code)
            finally:
                self._unregister()
                # Lets a request that was just submitted start, so that it is cancelled too.
                await asyncio.sleep(0)

    @asynccontextmanager
    async def _connected(self, log: Any) -> AsyncIterator["Client"]:
        from mcp import Client, MCPError, StdioServerParameters, stdio_client
        from mcp.client import NotificationFilter
        from mcp.client.streamable_http import streamable_http_client

        from omnigent.core.addresses import async_client

        target = self.server.target
        async with AsyncExitStack() as stack:
            if isinstance(target, Command):
                stack.enter_context(target.network())
                program, *args = target.argv
                started = StdioServerParameters(
                    command=program, args=args, env=dict(target.env), cwd=target.cwd
                )
                transport: Any = stdio_client(started, log)
            else:
                http = async_client(
                    public_only=not target.trusted,
                    headers=target.headers,
                    timeout=None,
                    event_hooks={"response": [self._on_response]},
                )
                await stack.enter_async_context(http)
                transport = streamable_http_client(target.url, http_client=http)
            middleware: list[Any] = [_fix_listings, NotificationFilter(self._on_notification)]
            # A result that breaks the tool's output schema is still of use, and the tool has run.
            client = Client(transport, middleware=middleware, validate_tool_results=False)
            await stack.enter_async_context(client)
            tools = client.server_capabilities.tools
            if tools and tools.list_changed:
                with suppress(RuntimeError, MCPError):  # Older servers notify without being asked.
                    await stack.enter_async_context(client.listen(tools_list_changed=True))
            yield client

    async def _on_response(self, response: "httpx2.Response") -> None:
        self.has_state |= SESSION_HEADER in response.headers
        if response.request.method == "POST" and response.is_error:
            self.http_errors.append(response)
        elif response.request.method == "POST" and not self.client.done():
            self.http_errors.clear()  # Older servers refuse the SDK's first probe.

    def _on_notification(self, message: Any) -> Any:
        self.tool_changes += message.method == "notifications/tools/list_changed"
        return message

    async def _wait_until_idle(self) -> None:
        idle = self.server.idle_seconds
        while not self.broken.is_set():
            seen = self.used
            left = seen + idle - time.monotonic()
            with suppress(TimeoutError):
                await asyncio.wait_for(self.broken.wait(), left if left > 0 else idle)
            if self.calls or self.used != seen or await asyncio.to_thread(self.server.in_use):
                continue
            with _lock:
                if self.used == seen:
                    self._unregister()
                    return
        while self.calls:
            await asyncio.sleep(0.05)

    def _unregister(self) -> None:
        with _lock:
            if _connections.get(self.server.key) is self:
                del _connections[self.server.key]


_lock = threading.RLock()
_connections: dict[Hashable, _Connection] = {}


async def _all_tools(client: "Client") -> list[ToolSchema]:
    """An empty cursor is valid, but some servers mean the end by it. They then fail, or repeat."""
    from mcp import MCPError

    found: dict[str, ToolSchema] = {}
    cursor, followed = None, set[str | None]()
    while cursor not in followed:  # The last page has None, which the first was asked with.
        followed.add(cursor)
        try:
            page = await client.list_tools(cursor=cursor)
        except MCPError:
            if cursor == "":
                break
            raise
        found |= {
            t.name: ToolSchema(t.name, t.description or "", t.input_schema) for t in page.tools
        }
        if len(found) > MAX_TOOLS:
            raise ValueError(f"it lists more than {MAX_TOOLS} tools")
        cursor = page.next_cursor
    return list(found.values())


async def _fix_listings(message: Any, call_next: Callable[[Any], Awaitable[Json]]) -> Json:
    result = await call_next(message)
    return mcp_results.fix_listing(result) if message.method == "tools/list" else result


def _reason(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__
