"""A proxy from a program to its model, which adds the real key and counts usage."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler
from socket import socket
from types import ModuleType
from typing import Any

import httpx2
from django.utils import timezone

from omnigent.core import addresses
from omnigent.core.abort import Abort, Aborted
from omnigent.core.text import Json, from_json, to_json
from runners.harnesses import token_estimates
from runners.harnesses.base import Attempt, ModelError, Request, SilentListener
from runners.harnesses.models import chat, messages, responses, transport
from runners.harnesses.models.endpoint import Endpoint, Vendor, endpoint_for
from runners.harnesses.models.errors import redact, request_id
from runners.harnesses.models.preparation import quirks_at
from runners.harnesses.models.replies import Reply, Tokens, priced_usage
from runners.harnesses.programs import billable
from runners.harnesses.programs.events import Event, ModelAnswered, ModelRequested
from sessions_app.models.usage import TokenUsage
from sessions_app.providers import environment, prices

MAX_BODY_BYTES = 100 * 2**20
SEARCH_PATH = "/alpha/search"  # Codex's web search.
# By the program's path: the vendor, the path below its base URL, and the stream's parser.
ROUTES: dict[str, tuple[Vendor, str, ModuleType | None]] = {
    "/v1/messages": ("anthropic", messages.PATH, messages),
    "/v1/messages/count_tokens": ("anthropic", f"{messages.PATH}/count_tokens", None),
    "/v1/responses": ("openai", responses.PATH, responses),
    "/v1/alpha/search": ("openai", SEARCH_PATH, None),
    "/v1/chat/completions": ("openai", chat.PATH, chat),
}
KEY_HEADERS = ("authorization", "x-api-key")
HOP_HEADERS = {"host", "connection", "content-length", "transfer-encoding", "accept-encoding"}


class Gateway:
    def __init__(self, request: Request, post: Callable[[Event], None], stopped: Abort) -> None:
        self.request, self.post, self.stopped = request, post, stopped
        self.used = False
        self.server_pays = prices.server_pays(request.executor)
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
        """The body as the provider is to get it. Raises `ValueError` unless it is an object."""
        if not isinstance(sent := from_json(body), dict):
            raise ValueError("it is not an object")
        if self.server_pays:
            sent = billable.restrict(sent, self.request.executor)
        # A step keeps all of its requests until it ends, so they share their equal messages.
        for name, items in sent.items():
            if isinstance(items, list) and isinstance(earlier := self._previous.get(name), list):
                for at, (item, old) in enumerate(zip(items, earlier, strict=False)):
                    items[at] = old if item == old else item
        self._previous = sent
        return sent


@dataclass
class _Bill:
    """What is known of one request's cost. It grows as the answer arrives."""

    request: Request
    endpoint: Endpoint
    sent: Json
    reader: Any  # A parser from `ROUTES`. None if the request is not a model call.
    is_search: bool
    reported: Json = field(default_factory=dict)
    generated_bytes: int = 0
    searches: int = 0  # In a Responses answer that is not streamed. Its usage leaves them out.
    reply: Reply | None = None
    is_complete: bool = False
    is_abandoned: bool = False  # We stopped waiting, and the provider may have gone on.

    def count(self, events: Iterator[Json]) -> Iterator[Json]:
        for event in events:
            self.generated_bytes += token_estimates.generated_bytes(event)
            yield event

    def usage(self) -> TokenUsage | None:
        """What the provider reported, with an estimate for the rest. None if nothing is owed."""
        if self.is_search and (self.is_complete or self.is_abandoned):  # It reports no usage.
            search = priced_usage(self.request, self.endpoint, Tokens(web_searches=1))
            return replace(search, estimated=True)
        has_begun = self.is_complete or self.is_abandoned or self.reported or self.generated_bytes
        if self.reader is None or not has_begun:
            return None
        tokens = Tokens()
        with suppress(TypeError, AttributeError):  # A malformed report counts as none.
            tokens = self.reply.tokens if self.reply else self.reader.tokens(self.reported)
        if self.searches:
            tokens = tokens._replace(web_searches=self.searches)
        usage = priced_usage(self.request, self.endpoint, tokens)
        if self.is_complete and usage.input_tokens:
            return usage
        written = max(
            self.generated_bytes // token_estimates.BYTES_PER_TOKEN,
            token_estimates.estimate_history(self.reply.output if self.reply else ()),
        )
        read = token_estimates.estimate_json(self.sent)
        return token_estimates.fill_in(self.request.executor, usage, read, written)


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
        try:
            sent = gateway.parse(body)
        except ValueError as error:  # A provider may accept it, and we could not price it.
            return self.send_error(400, explain=f"Cannot read the request's JSON: {error}")
        gateway.used = True
        (vendor, path, reader), now = ROUTES[route], timezone.now()
        attempt = Attempt(vendor, path, sent, (), "", now, now)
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
        if self.server.server_pays:
            is_chat_stream = reader is chat and attempt.body.get("stream")
            if is_chat_stream and quirks_at(request, endpoint).stream_options:
                attempt.body.setdefault("stream_options", {"include_usage": True})
            body = to_json(attempt.body).encode()
        bill = _Bill(request, endpoint, attempt.body, reader, is_search=path == SEARCH_PATH)
        try:
            with transport.http_client(endpoint.public_only).stream(
                "POST",
                f"{endpoint.url}{path}{mark}{query}",
                content=body,
                headers=headers,
                timeout=transport.request_timeout(request),
            ) as response:
                attempt.request_id = request_id(response.headers, endpoint)
                self._relay(response, bill)
        except httpx2.HTTPError as error:
            bill.is_abandoned = isinstance(error, httpx2.ReadTimeout)
            raise transport.connection_error(endpoint, error) from None
        except Aborted:
            bill.is_abandoned = True
            raise
        finally:
            self._usage = bill.usage()

    def _relay(self, response: httpx2.Response, bill: _Bill) -> None:
        """Pass the answer on, and add it to `bill`."""
        request, endpoint = bill.request, bill.endpoint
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
            raise transport.refusal(request, endpoint, response)
        if bill.reader and "event-stream" in response.headers.get("content-type", ""):
            relayed = self._relay_events(response)
            events = transport.decode_events(relayed, request, endpoint, bill.reported)
            bill.reply = bill.reader.read(bill.count(events), SilentListener(), "")
            bill.is_complete = bill.reply is not None
            return
        self._write(response.read())
        bill.is_complete = True
        if bill.reader:
            answer = response.json()
            bill.reported = answer.get("usage") or {}
            output = answer.get("output") or answer.get("content") or answer.get("choices")
            bill.generated_bytes = len(to_json(output).encode(errors="replace"))
            if bill.reader is responses:
                bill.searches = responses.searches(output or [])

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
