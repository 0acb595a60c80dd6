"""A proxy from a program to its model, which adds the real key and counts usage."""

import json
import secrets
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler
from socket import socket
from types import ModuleType
from typing import Any

import httpx2
from django.utils import timezone

from omnigent.core import addresses
from omnigent.core.abort import Abort, Aborted
from omnigent.core.text import Json, from_json
from runners.harnesses.base import Attempt, ModelError, Request, SilentListener
from runners.harnesses.models import chat, messages, replies, responses, transport
from runners.harnesses.models.endpoint import Endpoint, Vendor, endpoint_for
from runners.harnesses.models.errors import provider_error, redact, request_id
from runners.harnesses.programs.events import Event, ModelAnswered, ModelRequested
from sessions_app.models.usage import TokenUsage
from sessions_app.providers import environment

MAX_BODY_BYTES = 100 * 2**20
# By the program's path: the vendor, the path below its base URL, and the stream's parser.
ROUTES: dict[str, tuple[Vendor, str, ModuleType | None]] = {
    "/v1/messages": ("anthropic", messages.PATH, messages),
    "/v1/messages/count_tokens": ("anthropic", f"{messages.PATH}/count_tokens", None),
    "/v1/responses": ("openai", responses.PATH, responses),
    "/v1/alpha/search": ("openai", "/alpha/search", None),  # Codex's web search.
    "/v1/chat/completions": ("openai", chat.PATH, chat),
}
KEY_HEADERS = ("authorization", "x-api-key")
HOP_HEADERS = {"host", "connection", "content-length", "transfer-encoding", "accept-encoding"}


class Gateway:
    def __init__(self, request: Request, post: Callable[[Event], None], stopped: Abort) -> None:
        self.request, self.post, self.stopped = request, post, stopped
        self.used = False
        self.token = secrets.token_hex(16)  # The program's stand-in for the key.
        self._previous: Json = {}

    def serve(self, connection: socket) -> None:
        _Handler(connection, ("", 0), self)  # type: ignore[arg-type]

    def offers(self, route: str) -> bool:
        """Access, prices and a secret's hosts were checked for the harness's own vendor alone."""
        if route not in ROUTES or (route.endswith("/search") and not self.request.web_search):
            return False
        return environment.vendor_of(self.request.executor) in (None, ROUTES[route][0])

    def parse(self, body: bytes) -> Json:
        """Returns {} for a body that is not a JSON object, which the provider will refuse."""
        try:
            sent = from_json(body)
        except ValueError:
            return {}
        if not isinstance(sent, dict):
            return {}
        # A step keeps all of its requests until it ends, so they share their equal messages.
        for name, items in sent.items():
            if isinstance(items, list) and isinstance(earlier := self._previous.get(name), list):
                for at, (item, old) in enumerate(zip(items, earlier, strict=False)):
                    items[at] = old if item == old else item
        self._previous = sent
        return sent


class _Handler(BaseHTTPRequestHandler):
    server: Any
    protocol_version = "HTTP/1.1"

    def log_message(self, *args: Any) -> None:
        pass

    def do_POST(self) -> None:
        gateway: Gateway = self.server
        keys = [self.headers.get(name, "").removeprefix("Bearer ") for name in KEY_HEADERS]
        length = self.headers.get("Content-Length", "")
        if not any(secrets.compare_digest(key.encode(), gateway.token.encode()) for key in keys):
            return self.send_error(401)
        route = self.path.partition("?")[0]
        if not gateway.offers(route):
            return self.send_error(404)
        if not length.isdecimal() or int(length) > MAX_BODY_BYTES:
            return self.send_error(413)
        body = self.rfile.read(int(length))
        gateway.used = True
        (vendor, path, reader), now = ROUTES[route], timezone.now()
        attempt = Attempt(vendor, path, gateway.parse(body), (), "", now, now)
        is_model_call = reader is not None and "model" in attempt.body
        requested = ModelRequested(attempt=attempt if is_model_call else None)
        self._usage: TokenUsage | None = None
        failure = None
        gateway.post(requested)
        try:
            with gateway.stopped.on_trigger(requested.go.set):
                requested.go.wait()
            gateway.stopped.check()
            with addresses.watch(gateway.stopped):
                self._forward(gateway.request, body, attempt)
            attempt.status = "completed"
        except ModelError as error:
            attempt.fail(failure := error)
        except (Aborted, ValueError):  # The program reports a malformed answer itself.
            pass
        finally:
            attempt.finished_at = timezone.now()
            gateway.post(ModelAnswered(self._usage, failure))
            self.close_connection = True
        return None

    def _forward(self, request: Request, body: bytes, attempt: Attempt) -> None:
        route, mark, query = self.path.partition("?")
        vendor, path, reader = ROUTES[route]
        if "model" in attempt.body:  # Side jobs use other models.
            model = {"model": str(attempt.body["model"])}
            request = replace(request, executor=request.executor.model_copy(update=model))
        endpoint = endpoint_for(request.executor, vendor, request.trusted)
        attempt.provider, attempt.api_key = endpoint.provider, endpoint.key
        # Whole values: inside other text, a key that the provider echoes would not be redacted.
        keys = {"authorization": f"Bearer {endpoint.key}", "x-api-key": endpoint.key}
        headers = {
            name: keys.get(name, value)
            for name, value in httpx2.Headers(self.headers.items()).items()
            if name not in HOP_HEADERS
        }
        try:
            with transport.http_client(endpoint.public_only).stream(
                "POST",
                f"{endpoint.url}{path}{mark}{query}",
                content=body,
                headers=headers,
                timeout=transport.request_timeout(request),
            ) as response:
                attempt.request_id = request_id(response.headers, endpoint)
                self._relay(request, endpoint, response, reader)
        except httpx2.HTTPError as error:
            raise transport.connection_error(endpoint, error) from None

    def _relay(
        self, request: Request, endpoint: Endpoint, response: httpx2.Response, reader: Any
    ) -> None:
        """Pass the answer on, and keep its cost in `_usage`."""
        self.send_response_only(response.status_code)
        for name, value in response.headers.items():
            if name not in (*HOP_HEADERS, "content-encoding", "set-cookie"):
                self.send_header(name, value)
        self.send_header("Connection", "close")
        with suppress(OSError):
            self.end_headers()
        if not response.is_success:
            text = redact(response.read().decode(errors="replace"), endpoint)
            self._write(text.encode())
            with suppress(ValueError):
                text = json.loads(text)
            raise provider_error(request, endpoint, text, response.status_code)
        if reader is None:
            return self._write(response.read())
        usage: Json = {}
        reply = None
        try:
            if "event-stream" in response.headers.get("content-type", ""):
                relayed = self._relay_events(response)
                events = transport.decode_events(relayed, request, endpoint, usage)
                reply = reader.read(events, SilentListener(), "")
            else:
                self._write(response.read())
                usage = response.json().get("usage") or {}
        finally:  # A stream that fails is billed for what it had reported.
            if reply or usage:
                tokens = reply.tokens if reply else reader.tokens(usage)
                self._usage = replies.priced_usage(request, endpoint, tokens)

    def _relay_events(self, response: httpx2.Response) -> Iterator[httpx2.ServerSentEvent]:
        for event in httpx2.EventSource(response, transport.MAX_EVENT_BYTES):
            name = "" if event.event == "message" else f"event: {event.event}\n"
            data = event.data.replace("\n", "\ndata: ")
            self._write(f"{name}data: {data}\n\n".encode())
            yield event

    def _write(self, data: bytes) -> None:
        """If the program has hung up, the answer is still read, because its usage comes last."""
        with suppress(OSError):
            self.wfile.write(data)
