"""`Idempotency-Key`: however often a POST is sent, it takes effect once and has one answer.

A request's receipt is written by its first transaction. So one that changed nothing leaves its key
free whatever died, and of several at the same moment the unique constraint lets one commit.
"""

import hashlib
import json
import re
import time
from collections.abc import Callable
from typing import Any

from django.contrib.auth.models import User
from django.db import IntegrityError, transaction
from django.http import HttpResponse, QueryDict
from rest_framework.request import Request
from rest_framework.response import Response

from omnigent.core.db import release_connection, with_each_write, write_tx
from omnigent.core.errors import Conflict, Invalid, Refusal
from sessions_app.api import errors
from sessions_app.api.rendering import QuickJson
from sessions_app.models import Receipt

HEADER = "HTTP_IDEMPOTENCY_KEY"
MAX_WAIT_SECONDS = 10


class _Taken(Exception):
    """Another request has committed a receipt for the key."""


def once(
    user: User, handler: Callable[..., Response], request: Request, **path: str
) -> HttpResponse:
    """The handler's answer, or the one that it gave when this user last sent this key."""
    if not re.fullmatch(r"[ -~]{1,255}", key := request.META[HEADER]):
        raise Invalid("Idempotency-Key must be 1 to 255 printable ASCII characters.")
    attempt = _Attempt(Receipt(user=user, key=key, digest=_digest(request)))
    if not attempt.stored.exists():
        try:
            with with_each_write(attempt.claim):
                return attempt.run(lambda: handler(request, **path))
        except Exception:
            # Whatever stopped this one, such as a name that is taken, may be a twin's doing.
            if attempt.claimed or not attempt.stored.exists():
                raise
    return attempt.replay()


def mark_effect(request: Request) -> None:
    """Call before an effect outside the database, so that a repeat does not cause it again."""
    if HEADER in request.META:
        with write_tx():
            pass
        release_connection()


class _Attempt:
    def __init__(self, receipt: Receipt) -> None:
        self.receipt, self.claimed = receipt, False
        self.stored = Receipt.objects.filter(user=receipt.user, key=receipt.key)

    def claim(self) -> None:
        if self.claimed:
            return
        try:
            self.receipt.save(force_insert=True)
        except IntegrityError:
            raise _Taken from None
        transaction.on_commit(lambda: setattr(self, "claimed", True))

    def run(self, handle: Callable[[], Response]) -> HttpResponse:
        try:
            response = handle()
            status, answer = response.status_code, QuickJson().render(response.data)
        except Refusal as refusal:
            if not self.claimed:
                raise
            status, answer = refusal.status, errors.answer(refusal).content
        with write_tx():
            self.stored.update(status=status, answer=answer)
        return HttpResponse(answer, "application/json", status)

    def replay(self) -> HttpResponse:
        deadline = time.monotonic() + MAX_WAIT_SECONDS
        while first := self.stored.first():
            if first.digest != self.receipt.digest:
                raise Conflict(
                    "This Idempotency-Key was used for another request. Choose a new key.",
                    code="idempotency_key_reused",
                )
            if first.status:
                headers = {"Idempotent-Replayed": "true"}
                return HttpResponse(first.answer, "application/json", first.status, headers=headers)
            if time.monotonic() > deadline:
                break
            release_connection()
            time.sleep(0.05)
        raise Conflict(
            "The first request with this Idempotency-Key has taken effect but has no answer: it is "
            "still running, or it was cut off. Ask again later, or read what it changed.",
            code="idempotency_unanswered",
        )


def _digest(request: Request) -> str:
    """Of what was said: a client may pick another multipart boundary or key order each time."""
    body = dict(request.data.lists()) if isinstance(request.data, QueryDict) else request.data
    said = [request.path, dict(request.query_params.lists()), body or None]
    return hashlib.sha256(json.dumps(said, sort_keys=True, default=_file).encode()).hexdigest()


def _file(upload: Any) -> list[str]:
    digest = hashlib.sha256()
    for chunk in upload.chunks():
        digest.update(chunk)
    upload.seek(0)
    return [upload.name, upload.content_type, digest.hexdigest()]
