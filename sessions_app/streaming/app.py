"""The ASGI layer that turns an authorised stream request into a stream."""

import asyncio
import json
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from django.conf import settings

from omnigent.core.errors import TooMany
from omnigent.core.text import Json
from sessions_app.api import errors
from sessions_app.api.stream import RECHECK, TICKET_HEADER
from sessions_app.streaming.subscription import Subscription, Ticket

Receive = Callable[[], Awaitable[Any]]
Send = Callable[[Any], Awaitable[None]]
App = Callable[[Any, Receive, Send], Awaitable[None]]

HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]
JSON = [(b"content-type", b"application/json")]
STOPPING = b'{"error": {"code": "unavailable", "message": "The server is stopping. Try again."}}'


class Streams:
    """Django answers a stream request like any other; a ticket in its answer starts the stream."""

    def __init__(self, django: App) -> None:
        self._django = django
        self._open: set[asyncio.Task[None]] = set()
        self._by_user: Counter[int] = Counter()

    async def __call__(self, scope: Json, receive: Receive, send: Send) -> None:
        try:
            await self._answer(scope, receive, send)
        except asyncio.CancelledError:  # The server is stopping, and has waited long enough.
            with suppress(RuntimeError):  # The answer has begun.
                await send({"type": "http.response.start", "status": 503, "headers": JSON})
                await send({"type": "http.response.body", "body": STOPPING})

    async def _answer(self, scope: Json, receive: Receive, send: Send) -> None:
        if scope.get("method") != "GET" or not scope["path"].endswith("/stream"):
            return await self._django(scope, receive, send)
        ticket, answer = await self._authorise(scope)
        if ticket is None:
            for message in answer:
                await send(message)
            return None
        if settings.AUTH_REQUIRED and 0 < settings.USER_STREAMS <= self._by_user[ticket.user_id]:
            return await _refuse(send)
        self._by_user[ticket.user_id] += 1
        try:
            return await self._stream(ticket, scope, receive, send)
        finally:
            self._by_user[ticket.user_id] -= 1

    async def _stream(self, ticket: Ticket, scope: Json, receive: Receive, send: Send) -> None:
        async def write(data: bytes) -> None:
            await send({"type": "http.response.body", "body": data, "more_body": True})

        async def allowed() -> bool:
            _, again = await self._authorise(scope | {RECHECK: True})
            return again[0]["status"] not in (401, 403, 404)

        await send({"type": "http.response.start", "status": 200, "headers": HEADERS})
        await self._until_disconnected(Subscription(ticket, write, allowed), receive)
        await send({"type": "http.response.body"})

    def close_all(self) -> None:
        """End every stream without `[DONE]`, so that its client comes back."""
        for stream in self._open:
            stream.cancel()

    async def _authorise(self, scope: Json) -> tuple[Ticket | None, list[Json]]:
        answer: list[Json] = []

        async def no_body() -> Json:
            return {"type": "http.request"}

        async def keep(message: Json) -> None:
            answer.append(message)

        await self._django(scope, no_body, keep)
        ticket = dict(answer[0]["headers"]).get(TICKET_HEADER.encode())
        return (Ticket(**json.loads(ticket)) if ticket else None), answer

    async def _until_disconnected(self, subscription: Subscription, receive: Receive) -> None:
        async def watch() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            stream.cancel()

        stream, watcher = asyncio.create_task(subscription.run()), asyncio.create_task(watch())
        self._open.add(stream)
        try:
            await asyncio.wait([stream])
            if not stream.cancelled():
                stream.result()
        finally:
            self._open.discard(stream)
            stream.cancel()
            watcher.cancel()


async def _refuse(send: Send) -> None:
    refusal = TooMany(
        f"You have {settings.USER_STREAMS:,} streams open, which is the limit "
        "(OMNIGENT_USER_STREAMS). One stream with `tree=true` covers a whole tree.",
        code="too_many_streams",
    )
    await send({"type": "http.response.start", "status": refusal.status, "headers": JSON})
    await send({"type": "http.response.body", "body": errors.answer(refusal).content})
