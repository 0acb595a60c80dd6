"""Connections to MCP servers for synchronous callers: opened on first use, closed when idle."""

import asyncio
import tempfile
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Hashable, Mapping
from concurrent.futures import CancelledError, Future
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from files.workspace.process import Command
from omnigent.core.abort import Abort
from omnigent.core.errors import Invalid, Unavailable
from omnigent.core.text import Json, to_json
from runners.harnesses.base import ToolSchema

if TYPE_CHECKING:
    from mcp import Client

MAX_TOOLS = 1000
T = TypeVar("T")


@dataclass(frozen=True)
class Endpoint:
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    trusted: bool


@dataclass(frozen=True)
class Server:
    """Those with the same `key` share a connection. It stays open, however idle, while `wanted`."""

    name: str
    key: Hashable
    target: Command | Endpoint
    timeout: float
    idle_seconds: float
    wanted: Callable[[], bool]
    secrets: Collection[str] = field(default=(), repr=False)  # Kept out of errors.

    def tools(self, abort: Abort) -> list[ToolSchema]:
        async def listing(client: "Client") -> list[ToolSchema]:
            found, cursor = list[ToolSchema](), None
            while len(found) <= MAX_TOOLS:
                page = await client.list_tools(cursor=cursor)
                found += [
                    ToolSchema(t.name, t.description or "", t.input_schema) for t in page.tools
                ]
                if not (cursor := page.next_cursor):
                    return found
            raise ValueError(f"it lists more than {MAX_TOOLS} tools")

        return self._ask(listing, abort)

    def call(self, tool: str, arguments: Json, abort: Abort) -> str:
        result = self._ask(lambda client: client.call_tool(tool, arguments), abort)
        text = "\n".join(_text(block) for block in result.content)
        if not text and result.structured_content is not None:
            text = to_json(result.structured_content)
        if result.is_error:
            raise Invalid(self._redacted(text))
        return text

    def _ask(self, question: Callable[["Client"], Awaitable[T]], abort: Abort) -> T:
        import mcp  # noqa: F401  Slow the first time, which is not the server's fault.

        with _lock:
            connection = _open.get(self.key) or _open.setdefault(self.key, _Connection(self))
            answer = connection.submit(question)
        try:
            with abort.by(answer.cancel):
                return answer.result(self.timeout)
        except TimeoutError:
            answer.cancel()
            reason = f"no answer within {self.timeout:g} s"
        except CancelledError:
            reason = connection.failure or "the connection closed"
        except Exception as error:
            reason = connection.failure or _reason(error)
        raise Unavailable(f"MCP server {self.name}: {self._redacted(reason)}")

    def _redacted(self, error: str) -> str:
        for secret in self.secrets:
            error = error.replace(secret, "***")
        return error


class _Connection:
    """Owns a thread with an event loop, and so leaves nothing behind when it closes."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.failure = ""
        self.calls, self.used = 0, time.monotonic()
        self.loop = asyncio.new_event_loop()
        self.client: asyncio.Future[Client] = self.loop.create_future()
        self.broken = asyncio.Event()
        threading.Thread(target=self._run, name=f"mcp-{server.name}", daemon=True).start()

    def submit(self, question: Callable[["Client"], Awaitable[T]]) -> Future[T]:
        """Call with `_lock` held, so that the connection is not retired meanwhile."""
        self.used = time.monotonic()
        return asyncio.run_coroutine_threadsafe(self._answer(question), self.loop)

    async def _answer(self, question: Callable[["Client"], Awaitable[T]]) -> T:
        from mcp import MCPError
        from mcp.types import CONNECTION_CLOSED, INVALID_PARAMS

        self.calls += 1
        try:
            return await question(await asyncio.shield(self.client))
        except MCPError as error:
            # Servers have no one way to say over HTTP that they have forgotten a connection.
            forgotten = isinstance(self.server.target, Endpoint) and error.code != INVALID_PARAMS
            if forgotten or error.code == CONNECTION_CLOSED:
                self._retire()
                self.broken.set()
            raise
        finally:
            self.calls -= 1
            self.used = time.monotonic()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
            runner.run(self._hold())

    async def _hold(self) -> None:
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            try:
                async with asyncio.timeout(self.server.timeout) as opening:
                    async with _connected(self.server.target, log) as client:
                        opening.reschedule(None)
                        self.client.set_result(client)
                        await self._until_unwanted()
            except Exception as error:
                log.seek(max(0, log.seek(0, 2) - 1000))
                self.failure = f"{_reason(error)}\n{log.read()}".strip()
            finally:
                self._retire()
                # Lets the last question start, to be cancelled with the rest.
                await asyncio.sleep(0)

    async def _until_unwanted(self) -> None:
        idle = self.server.idle_seconds
        while not self.broken.is_set():
            seen = self.used
            left = seen + idle - time.monotonic()
            with suppress(TimeoutError):
                await asyncio.wait_for(self.broken.wait(), left if left > 0 else idle)
            if self.calls or self.used != seen or await asyncio.to_thread(self.server.wanted):
                continue
            with _lock:
                if self.used == seen:
                    self._retire()
                    return
        while self.calls:
            await asyncio.sleep(0.05)

    def _retire(self) -> None:
        with _lock:
            if _open.get(self.server.key) is self:
                del _open[self.server.key]


_lock = threading.RLock()
_open: dict[Hashable, _Connection] = {}


@asynccontextmanager
async def _connected(target: Command | Endpoint, log: Any) -> AsyncIterator["Client"]:
    from mcp import Client, StdioServerParameters, stdio_client
    from mcp.client.streamable_http import streamable_http_client

    from omnigent.core.addresses import async_client

    if isinstance(target, Command):
        program, *args = target.argv
        started = StdioServerParameters(
            command=program, args=args, env=dict(target.env), cwd=target.cwd
        )
        async with Client(stdio_client(started, log)) as client:
            yield client
    else:
        async with (
            async_client(
                public_only=not target.trusted, headers=target.headers, timeout=None
            ) as http,
            Client(streamable_http_client(target.url, http_client=http)) as client,
        ):
            yield client


def _reason(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__


def _text(block: Any) -> str:
    content = getattr(block, "resource", block)
    if (text := getattr(content, "text", None)) is not None:
        return text
    facts = (getattr(content, name, None) for name in ("uri", "mime_type"))
    return f"[{block.type}: {' '.join(str(fact) for fact in facts if fact)}]"
