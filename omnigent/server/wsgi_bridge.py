"""Calls Django on a thread, for a request that the event loop has received.

A small request goes to the thread whole and its answer comes back whole, so the two threads meet
twice. a2wsgi's own bridge makes them meet for the body, the headers and each part of the answer.
"""

import asyncio
import io
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import closing, suppress
from contextvars import copy_context
from functools import partial
from typing import Any

from a2wsgi.wsgi import Body, build_environ

from omnigent.core.text import Json
from sessions_app.api.streaming.takeover import Receive, Send

BODY_WAIT_SECONDS = 0.005  # A body that is sent with its headers has arrived by then.


class WsgiBridge:
    def __init__(self, django: Callable[..., Any], threads: Executor) -> None:
        self._django, self._threads = django, threads

    async def __call__(self, scope: Any, receive: Receive, send: Send) -> None:
        loop = asyncio.get_running_loop()
        environ = build_environ(scope, Body(loop, receive))
        if "CONTENT_LENGTH" in environ and "HTTP_EXPECT" not in environ:
            await _take_body_if_arrived(environ, receive)

        def send_from_thread(message: Json) -> None:
            asyncio.run_coroutine_threadsafe(send(message), loop).result()  # type: ignore[arg-type]

        call = partial(self._call, environ, send_from_thread)
        last = await loop.run_in_executor(self._threads, copy_context().run, call)
        for message in last:
            await send(message)

    def _call(self, environ: Any, send: Callable[[Json], None]) -> list[Json]:
        """Returns the messages that are still to be sent."""
        start: Json = {"type": "http.response.start"}

        def start_response(status: str, headers: list[tuple[str, str]]) -> None:
            start["status"] = int(status[:3])
            start["headers"] = [
                (name.lower().encode("latin1"), value.strip().encode("latin1"))
                for name, value in headers
            ]

        with closing(self._django(environ, start_response)) as response:
            if not response.streaming:
                return [start, {"type": "http.response.body", "body": response.content}]
            send(start)
            for chunk in response:
                send({"type": "http.response.body", "body": chunk, "more_body": True})
            return [{"type": "http.response.body"}]


async def _take_body_if_arrived(environ: Any, receive: Receive) -> None:
    """Django reads the rest, so it can refuse a request without waiting for its body."""
    with suppress(OSError):  # Also a timeout. If the client has left, Django's read says so.
        async with asyncio.timeout(BODY_WAIT_SECONDS):
            first = await receive()
        if first.get("more_body"):
            environ["wsgi.input"].buffer.extend(first.get("body", b""))
        else:
            environ["wsgi.input"] = io.BytesIO(first.get("body", b""))
