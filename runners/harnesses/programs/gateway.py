"""A program's way to its model: it adds the key, which the program never sees, and counts usage."""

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

from omnigent.core import addresses
from omnigent.core.abort import Abort, Aborted
from runners.harnesses import chat, messages, responses, wire
from runners.harnesses.base import ModelError, Request
from runners.harnesses.endpoint import Endpoint, Vendor, endpoint_for
from runners.harnesses.failures import failure, redact
from runners.harnesses.programs.events import Asking, Event, Spent

MAX_BODY_BYTES = 100 * 2**20
# A path as the program has it: the vendor, the path below its base URL, and who reads its stream.
ROUTES: dict[str, tuple[Vendor, str, ModuleType | None]] = {
    "/v1/messages": ("anthropic", messages.PATH, messages),
    "/v1/messages/count_tokens": ("anthropic", f"{messages.PATH}/count_tokens", None),
    "/v1/responses": ("openai", responses.PATH, responses),
    "/v1/chat/completions": ("openai", chat.PATH, chat),
}
KEY_HEADERS = ("authorization", "x-api-key")
HOP_HEADERS = {"host", "connection", "content-length", "transfer-encoding", "accept-encoding"}


class Gateway:
    def __init__(self, request: Request, post: Callable[[Event], None], stopped: Abort) -> None:
        self.request, self.post, self.stopped = request, post, stopped
        self.used = False
        self.token = secrets.token_hex(16)  # What the program has for a key.

    def serve(self, connection: socket) -> None:
        _Handler(connection, ("", 0), self)  # type: ignore[arg-type]


class _Deaf:
    """The program streams its text to us itself."""

    def text(self, delta: str) -> None:
        pass

    reasoning = text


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
        if self.path.partition("?")[0] not in ROUTES:
            return self.send_error(404)
        if not length.isdecimal() or int(length) > MAX_BODY_BYTES:
            return self.send_error(413)
        body = self.rfile.read(int(length))
        gateway.used = True
        spent, asking = Spent(), Asking()
        gateway.post(asking)
        try:
            with gateway.stopped.by(asking.go.set):
                asking.go.wait()
            with addresses.watch(gateway.stopped):
                spent = self._forward(gateway.request, body)
        except ModelError as error:
            spent = Spent(failure=error)
        except (Aborted, ValueError):  # The program reports an answer that makes no sense.
            pass
        finally:
            gateway.post(spent)
            self.close_connection = True
        return None

    def _forward(self, request: Request, body: bytes) -> Spent:
        route, mark, query = self.path.partition("?")
        vendor, path, reader = ROUTES[route]
        with suppress(ValueError, LookupError, TypeError):  # Side jobs use other models.
            model = {"model": str(json.loads(body)["model"])}
            request = replace(request, executor=request.executor.model_copy(update=model))
        endpoint = endpoint_for(request.executor, vendor, request.trusted)
        headers = {
            name: value.replace(self.server.token, endpoint.key) if name in KEY_HEADERS else value
            for name, value in httpx2.Headers(self.headers.items()).items()
            if name not in HOP_HEADERS
        }
        try:
            with wire.pool(endpoint.public_only).stream(
                "POST",
                f"{endpoint.url}{path}{mark}{query}",
                content=body,
                headers=headers,
                timeout=wire.timeout_of(request),
            ) as response:
                return self._pass_back(request, endpoint, response, reader)
        except httpx2.HTTPError as error:
            raise wire.unreachable(endpoint, error) from None

    def _pass_back(
        self, request: Request, endpoint: Endpoint, response: httpx2.Response, reader: Any
    ) -> Spent:
        self.send_response_only(response.status_code)
        for name, value in response.headers.items():
            if name not in (*HOP_HEADERS, "content-encoding", "set-cookie"):
                self.send_header(name, value)
        self.send_header("Connection", "close")
        self.end_headers()
        if not response.is_success:
            text = redact(response.read().decode(errors="replace"), endpoint)
            self.wfile.write(text.encode())
            with suppress(ValueError):
                text = json.loads(text)
            raise failure(request, endpoint, text, response.status_code)
        if reader is None:
            self.wfile.write(response.read())
            return Spent()
        if "event-stream" in response.headers.get("content-type", ""):
            events = wire.decoded(self._copied(response), request, endpoint)
            reply = reader.read(events, _Deaf(), "")
            tokens = reply and reply.tokens
        else:
            self.wfile.write(response.read())
            tokens = reader.tokens(response.json().get("usage") or {})
        return Spent(tokens and wire.spend_of(request, endpoint, tokens))

    def _copied(self, response: httpx2.Response) -> Iterator[httpx2.ServerSentEvent]:
        for event in httpx2.EventSource(response, wire.MAX_EVENT_BYTES):
            name = "" if event.event == "message" else f"event: {event.event}\n"
            data = event.data.replace("\n", "\ndata: ")
            self.wfile.write(f"{name}data: {data}\n\n".encode())
            yield event
