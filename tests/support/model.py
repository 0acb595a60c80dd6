"""A scripted model on loopback that speaks all three wire formats, as strictly as a provider.

    with ScriptedModel() as model:
        model.script("lead", Reply(calls=[call("add", {"a": 1})]), "Done.")
        ...  # An agent whose model is "lead" and whose base_url is model.url.
        assert model.requests("lead")[1].outputs == ["2"]

A reply is a str, a `Reply`, or a function that takes the `Asked` request and returns either.
"""

import json
import select
import socket
import threading
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import urlsplit

from tests.support.model_profiles import PROFILES
from tests.support.model_requests import Asked
from tests.support.model_streams import STREAMS

WIRES = {"responses": "responses", "completions": "chat", "messages": "anthropic"}
_ids = count(1)


@dataclass
class Call:
    name: str
    arguments: str
    call_id: str
    extra: dict


def call(name, args=None, call_id=None, **extra):
    """A tool call. `args` is a dict, or raw text; `extra` are further fields of the call."""
    arguments = args if isinstance(args, str) else json.dumps(args or {})
    return Call(name, arguments, call_id or f"call_{next(_ids)}", extra)


@dataclass
class Reply:
    text: str = ""  # With an error `status`, the error's message.
    calls: list = field(default_factory=list)
    usage: tuple = (10, 5)  # Tokens in (the cached ones included) and out.
    cached: int = 0
    reasoning: str = ""
    ending: str = "whole"  # Or "cut_off", "refused", or a finish reason to send as it is.
    deltas: bool = True  # False: the Responses wire sends its last event alone.
    status: int = 200
    details: dict | None = None  # Of the error.
    more_usage: dict = field(default_factory=dict)  # Further fields of `usage`.
    code: str | None = None  # The error's code, such as "context_length_exceeded".
    headers: dict = field(default_factory=dict)
    cut: bool = False  # Drop the connection after the text, before the stream's end.
    hold: threading.Event | None = None  # Send nothing until this is set.
    stall: threading.Event | None = None  # Send the text, and the rest once this is set.
    events: list | None = None  # Raw events, in place of those made from the fields above.


class ScriptedModel:
    def __init__(self):
        self.rejected = []  # Why each request that a provider would refuse was refused.
        self.connections = 0
        self._queues = defaultdict(deque)
        self._always = {}
        self._profiles = {}
        self._asked = defaultdict(list)
        self._changed = threading.Condition()
        self._closed = False
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._closed = True
        self._server.shutdown()
        self._server.server_close()

    def script(self, model_name, *replies):
        """Queue replies: each request uses one."""
        self._queues[model_name].extend(replies)

    def always(self, model_name, reply):
        """What to answer when the queue is empty, in place of "Mock LLM response"."""
        self._always[model_name] = reply

    def behave_as(self, model_name, family):
        """Also refuse what that family's server refuses: see `model_profiles.PROFILES`."""
        self._profiles[model_name] = PROFILES[family]

    def requests(self, model_name):
        return list(self._asked[model_name])

    def wait(self, model_name, number=1, timeout=60):
        """The requests for a model, once there are at least `number`."""
        with self._changed:
            arrived = self._changed.wait_for(
                lambda: len(self._asked[model_name]) >= number, timeout
            )
        assert arrived, f"{model_name} got {len(self._asked[model_name])} of {number} requests"
        return self.requests(model_name)

    def _reply_to(self, asked):
        name, fault, status = asked.body.get("model"), asked.fault(), 400
        if not fault and (profile := self._profiles.get(name)):
            fault, status = profile.refusal(asked)
        with self._changed:
            self._asked[name].append(asked)
            self._changed.notify_all()
            if fault:
                self.rejected.append(f"{name}: {fault}")
                return Reply(fault, status=status)
            queue = self._queues[name]
            reply = queue.popleft() if queue else self._always.get(name, "Mock LLM response")
        reply = reply(asked) if callable(reply) else reply
        return Reply(reply) if isinstance(reply, str) else reply


class _Server(ThreadingHTTPServer):
    request_queue_size = 4096
    block_on_close = False


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with self.server.model._changed:
            self.server.model.connections += 1
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *args):
        pass

    def do_POST(self):
        raw = self.rfile.read(length := int(self.headers.get("Content-Length", 0)))
        if len(raw) < length or self.server.model._closed:
            raise ConnectionError
        wire = WIRES.get(urlsplit(self.path).path.rpartition("/")[2])
        if wire is None or not self.path.startswith("/v1/"):
            return self._refuse(Reply(f"No route {self.path}", status=404))
        asked = Asked(wire, json.loads(raw), self.headers)
        reply = self.server.model._reply_to(asked)
        self._await(reply.hold, asked)
        if reply.status != 200:
            return self._refuse(reply)

        self._begin(reply, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        early, late = (reply.events, []) if reply.events else STREAMS[wire](reply, asked)
        self._send(early)
        if reply.cut:
            raise ConnectionError
        self._await(reply.stall, asked)
        self._send(late, b"0\r\n\r\n")
        return None

    def _await(self, release, asked):
        poll = select.poll()
        poll.register(self.connection, select.POLLIN)
        while release and not release.wait(0.1):
            if self.server.model._closed:
                raise ConnectionError
            if poll.poll(0):
                asked.dropped.set()
                with suppress(OSError):  # The client may have reset the connection.
                    self.connection.shutdown(socket.SHUT_RDWR)
                raise ConnectionError

    def _begin(self, reply, headers):
        self.send_response(reply.status)
        for name, value in (headers | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()

    def _refuse(self, reply):
        kind = "invalid_request_error" if reply.status < 500 else "api_error"
        error = {"type": kind, "code": reply.code, "message": reply.text or "Scripted failure"}
        error |= {"details": reply.details} if reply.details else {}
        body = json.dumps({"type": "error", "error": error}).encode()
        self._begin(reply, {"Content-Type": "application/json", "Content-Length": len(body)})
        self.wfile.write(body)

    def _send(self, events, end=b""):
        data = "".join(map(_frame, events)).encode()
        self.wfile.write((b"%x\r\n%b\r\n" % (len(data), data) if data else b"") + end)


def _frame(event):
    """A str is sent as it is."""
    if isinstance(event, str):
        return event
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"
