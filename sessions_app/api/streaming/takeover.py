"""How a view hands its request to a coroutine, and what that coroutine can do for the client."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import ExitStack
from typing import Any, NamedTuple
from urllib.parse import quote

from rest_framework.request import Request

from omnigent.core.bus import bus, tree_topic
from omnigent.core.errors import Refusal
from omnigent.core.responses import error_response
from omnigent.core.text import Json
from sessions_app.api.streaming.mailbox import Mailbox
from sessions_app.models import Dispatch

Receive = Callable[[], Awaitable[Any]]
Send = Callable[[Any], Awaitable[None]]
App = Callable[[Any, Receive, Send], Awaitable[None]]
Responder = Callable[["Client"], Coroutine[Any, Any, None]]

# Keys of the ASGI scope.
HANDOVER = "omnigent.handover"
INTERNAL = "omnigent.internal"  # A request that an open answer makes for itself.

ACCESS_LOST = (401, 403, 404)
EVENT_STREAM = {
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-cache",
    "x-accel-buffering": "no",
}
_BODY_HEADERS = (
    b"content-length",
    b"content-type",
    b"transfer-encoding",
    b"expect",
    b"idempotency-key",
)


class Takeover(NamedTuple):
    user_id: int
    respond: Responder
    # Answers at once if the user has too many streams, or the server stops before `respond` has
    # begun its answer. The default is an error.
    fallback: Responder | None = None


class Handover(ExitStack):
    """What a view leaves for the event loop. It is closed when the request ends."""

    def __init__(self) -> None:
        super().__init__()
        self.loop = asyncio.get_running_loop()
        self.takeover: Takeover | None = None
        self.mailboxes: dict[str, Mailbox] = {}  # By run.


def take_over(request: Request, respond: Responder, fallback: Responder | None = None) -> None:
    """Have `respond` write the answer. Call it last: the view's own response is discarded."""
    if handover := _handover(request):
        handover.takeover = Takeover(request.user.pk, respond, fallback)  # type: ignore[arg-type]


def listen_to(request: Request, run: Dispatch) -> None:
    """Keep a new run's events for its `RunWatcher`. Call it before the run is committed.

    The watcher then misses no delta, and need not read the first events from the database.
    """
    if handover := _handover(request):
        mailbox = handover.mailboxes[run.id] = Mailbox(handover.loop)
        handover.enter_context(bus().subscribe(tree_topic(str(run.child_id)), mailbox.put))


def _handover(request: Request) -> Handover | None:
    found: Handover | None = request.META.get("asgi.scope", {}).get(HANDOVER)
    return found


def is_internal(request: Request) -> bool:
    return INTERNAL in request.META.get("asgi.scope", ())


class Reply(NamedTuple):
    status: int
    body: bytes


class Client:
    """The connection of a request that has been taken over."""

    def __init__(self, django: App, scope: Json, send: Send, mailboxes: dict[str, Mailbox]) -> None:
        self._django, self._scope, self._send = django, scope, send
        self.mailboxes = mailboxes
        self.has_started = self._has_finished = False

    async def start(self, status: int, headers: Mapping[str, str]) -> None:
        encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
        self.has_started = True
        await self._send({"type": "http.response.start", "status": status, "headers": encoded})

    async def write(self, data: bytes) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": True})

    async def finish(self, data: bytes = b"") -> None:
        if not self._has_finished:
            self._has_finished = True
            await self._send({"type": "http.response.body", "body": data})

    async def answer(
        self, status: int, body: Json | bytes, headers: Mapping[str, str] | None = None
    ) -> None:
        """Send a whole JSON answer."""
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        own = {"content-type": "application/json", "content-length": str(len(data))}
        await self.start(status, {**own, **(headers or {})})
        await self.finish(data)

    async def refuse(self, refusal: Refusal) -> None:
        await self.answer(refusal.status, error_response(refusal).content)

    async def get(self, path: str) -> Reply:
        """Call one of this server's routes with the client's credentials, which may have lapsed."""
        return await self._call("GET", path, b"")

    async def post(self, path: str, body: Json) -> Reply:
        """As `get`, for a route that takes JSON."""
        return await self._call("POST", path, json.dumps(body).encode())

    async def _call(self, method: str, path: str, body: bytes) -> Reply:
        headers = [each for each in self._scope["headers"] if each[0] not in _BODY_HEADERS]
        headers += [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        request = {"method": method, "path": path, "raw_path": quote(path).encode()}
        request_scope = self._scope | request | {"query_string": b"", "headers": headers}
        messages: list[Json] = []

        async def receive() -> Json:
            return {"type": "http.request", "body": body}

        async def keep(message: Json) -> None:
            messages.append(message)

        await self._django(request_scope | {INTERNAL: True}, receive, keep)
        return Reply(messages[0]["status"], b"".join(each.get("body", b"") for each in messages))
