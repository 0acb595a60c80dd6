"""A receiver of webhooks, and senders of signed events."""

import hmac
import json
import threading
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from standardwebhooks import Webhook

from tests.support.api import bundle, ok
from tests.support.waiting import until


def upload(api, actor):
    return ok(api.post("/v1/agents", files={"bundle": bundle(actor.file)}))["id"]


def as_github(secret, body, delivery_id, event="issues"):
    signature = hmac.new(secret.encode(), body.encode(), "sha256").hexdigest()
    return {
        "X-Hub-Signature-256": f"sha256={signature}",
        "X-GitHub-Delivery": delivery_id,
        "X-GitHub-Event": event,
    }


def as_standard(secret, body, delivery_id, at=None):
    at = at or datetime.now(UTC)
    return {
        "webhook-id": delivery_id,
        "webhook-timestamp": str(int(at.timestamp())),
        "webhook-signature": Webhook(secret).sign(delivery_id, at, body),
    }


class Posted(NamedTuple):
    headers: dict
    body: bytes

    @property
    def id(self):
        return self.headers["webhook-id"]

    @property
    def json(self):
        return json.loads(self.body)

    def verified(self, secret):
        return Webhook(secret).verify(self.body, self.headers)


class Receiver(ThreadingHTTPServer):
    """Answers 204, after using up `answers`: a status with headers, or an event to wait for."""

    block_on_close = False

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        self.posted, self.taken, self.answers = [], [], deque()  # Taken: answered with 204.

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def wait(self, count=1):
        until(lambda: len(self.posted) >= count, f"{count} deliveries")
        return self.posted


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        length, answer = int(self.headers["Content-Length"]), (204, {})
        if len(body := self.rfile.read(length)) < length:
            return
        with suppress(IndexError):
            answer = self.server.answers.popleft()
        posted = Posted({name.lower(): value for name, value in self.headers.items()}, body)
        self.server.posted.append(posted)
        if isinstance(answer, threading.Event):
            answer.wait(60)
            answer = (204, {})
        if answer[0] == 204:
            self.server.taken.append(posted)
        with suppress(OSError):
            self.send_response(answer[0])
            for header in answer[1].items():
                self.send_header(*header)
            self.end_headers()

    def log_message(self, *_):
        pass
