"""The ASGI layer that continues an answer after its view has returned, so it holds no thread.

A view authorises the request as usual, and calls `takeover.take_over` with a coroutine function.
This layer then discards Django's response, and runs that function in its place.
"""

import asyncio
from collections import Counter
from contextlib import suppress

from django.conf import settings

from omnigent.core.errors import TooMany, Unavailable
from omnigent.core.text import Json
from sessions_app.api.streaming.takeover import (
    HANDOVER,
    App,
    Client,
    Handover,
    Receive,
    Send,
    Takeover,
)


class Streams:
    def __init__(self, django: App) -> None:
        self._django = django
        self._open: set[asyncio.Task[None]] = set()
        self._by_user: Counter[int] = Counter()

    async def __call__(self, scope: Json, receive: Receive, send: Send) -> None:
        handover = Handover()
        client = Client(self._django, scope, send, handover.mailboxes)

        async def send_unless_taken_over(message: Json) -> None:
            if not handover.takeover:
                await send(message)

        try:
            with handover:
                await self._django(scope | {HANDOVER: handover}, receive, send_unless_taken_over)
                if handover.takeover:
                    await self._take_over(handover.takeover, client, receive)
        except asyncio.CancelledError:  # The server is stopping, and has waited long enough.
            with suppress(RuntimeError):  # The answer has begun.
                await client.refuse(_stopping())

    def close_all(self) -> None:
        """End every stream without `[DONE]`, so that its client reconnects."""
        for stream in self._open:
            stream.cancel()

    async def _take_over(self, takeover: Takeover, client: Client, receive: Receive) -> None:
        user_id = takeover.user_id
        if settings.AUTH_REQUIRED and 0 < settings.USER_STREAMS <= self._by_user[user_id]:
            await (takeover.fallback or _refuse_stream)(client)
            return
        self._by_user[user_id] += 1
        try:
            await self._until_disconnected(asyncio.create_task(takeover.respond(client)), receive)
        finally:
            self._by_user[user_id] -= 1
        if client.has_started:
            await client.finish()
        elif takeover.fallback:
            await takeover.fallback(client)
        else:
            await client.refuse(_stopping())

    async def _until_disconnected(self, response: asyncio.Task[None], receive: Receive) -> None:
        async def watch() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            response.cancel()

        watcher = asyncio.create_task(watch())
        self._open.add(response)
        try:
            await asyncio.wait([response])
            if not response.cancelled():
                response.result()
        finally:
            self._open.discard(response)
            response.cancel()
            watcher.cancel()


def _stopping() -> Unavailable:
    return Unavailable("The server is stopping. Try again.", code="unavailable")


async def _refuse_stream(client: Client) -> None:
    message = (
        f"You have {settings.USER_STREAMS:,} streams open, which is the limit "
        "(OMNIGENT_USER_STREAMS). One stream with `tree=true` covers a whole tree."
    )
    await client.refuse(TooMany(message, code="too_many_streams"))
