"""`Idempotency-Key`: however often a POST is sent, it takes effect once and has one answer.

A handler's writes, the receipt and the answer are one transaction. It opens with the handler's
first write and commits when the handler returns, so after that write a handler must not wait or
use the network, unless it calls `commit` first. Steps that are safe to repeat go in
`db.separately()`, and do not take the key.
"""

import hashlib
import json
import re
import time
from collections.abc import Callable
from contextlib import ExitStack
from contextvars import ContextVar
from typing import Any, cast

from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpResponse, QueryDict
from django.utils.crypto import salted_hmac
from rest_framework.request import Request
from rest_framework.response import Response

from omnigent.core import encryption
from omnigent.core.db import one_transaction, release_connection, write_tx
from omnigent.core.errors import Conflict, Invalid, Refusal
from sessions_app.api.rendering import FastJsonRenderer
from sessions_app.models import Receipt

HEADER = "HTTP_IDEMPOTENCY_KEY"
MAX_WAIT_SECONDS = 10

_attempt: ContextVar["_Attempt | None"] = ContextVar("attempt", default=None)


def once(request: Request, handle: Callable[[], Response]) -> HttpResponse:
    """Runs `handle`, unless this user has sent this key before: then returns the stored answer."""
    user = cast(User, request.user)
    if not re.fullmatch(r"[ -~]{1,255}", key := request.META[HEADER]):
        raise Invalid("Idempotency-Key must be 1 to 255 printable ASCII characters.")
    plain_hash, deadline = _plain_hash(request), time.monotonic() + MAX_WAIT_SECONDS
    stored = Receipt.objects.filter(user=user, key=key)
    while True:
        if (first := stored.first()) is None:
            attempt = _Attempt(Receipt(user=user, key=key, digest=_keyed(plain_hash)))
            try:
                return attempt.run(handle)
            except Exception:
                # A concurrent request with this key may have taken the key or a unique name.
                if attempt.committed or (first := stored.first()) is None:
                    raise
        if _is_another_request(first.digest, plain_hash):
            raise Conflict(
                "This Idempotency-Key was used for another request. Choose a new key.",
                code="idempotency_key_reused",
            )
        if first.status:
            headers = {"Idempotent-Replayed": "true"}
            return HttpResponse(first.answer, "application/json", first.status, headers=headers)
        if time.monotonic() > deadline:
            raise Conflict(
                "The first request with this Idempotency-Key has no answer: it is still running, "
                "or it was cut off and may have taken effect. Ask again later, or check what it "
                "changed.",
                code="idempotency_unanswered",
            )
        release_connection()
        time.sleep(0.05)


def commit(answer: Response | None = None) -> None:
    """Commits early. A retry gets `answer` until the handler returns its final one.

    Pass no answer before a side effect outside the database. A retry then waits, and a `Refusal`
    from the handler means that the effect did not happen, which frees the key.
    """
    if attempt := _attempt.get():
        attempt.commit(answer)
        release_connection()


class _Attempt:
    def __init__(self, receipt: Receipt) -> None:
        self.receipt, self.committed = receipt, False
        self._transaction = ExitStack()

    def run(self, handle: Callable[[], Response]) -> HttpResponse:
        receipt, token = self.receipt, _attempt.set(self)
        try:
            with self._transaction:
                self._transaction.enter_context(one_transaction(self._claim))
                self.commit(handle())
        except Refusal:
            if self.committed and not receipt.status:
                with write_tx():
                    receipt.delete()
            raise
        finally:
            _attempt.reset(token)
        return HttpResponse(receipt.answer, "application/json", receipt.status)

    def commit(self, response: Response | None) -> None:
        receipt = self.receipt
        answer = FastJsonRenderer().render(response.data) if response else b""
        status = response.status_code if response else None
        if not self.committed or (status, answer) != (receipt.status, receipt.answer):
            with write_tx():
                receipt.status, receipt.answer = status, answer
                receipt.save()
        self._transaction.close()

    def _claim(self) -> None:
        """Inserts the receipt. Its unique constraint lets only one concurrent request continue."""
        self.receipt.pk = None  # An earlier transaction may have rolled back.
        self.receipt.save(force_insert=True)
        transaction.on_commit(lambda: setattr(self, "committed", True))


def digest_of(request: Request) -> str:
    """Identifies a request, in a form that is safe to store."""
    return _keyed(_plain_hash(request))


def _keyed(plain_hash: str) -> str:
    """A body may hold a secret, which anyone with the database could guess from a plain hash."""
    mac = salted_hmac("request digest", plain_hash, algorithm="sha256").hexdigest()
    return f"{encryption.current_key_id()}:{mac[:40]}"


def _is_another_request(stored_digest: str, plain_hash: str) -> bool:
    key_id, is_keyed, _ = stored_digest.partition(":")
    if not is_keyed:  # The first release stored the plain hash.
        return stored_digest != plain_hash
    # After a key rotation the two cannot be compared, and a retry must still get its answer.
    return key_id == encryption.current_key_id() and stored_digest != _keyed(plain_hash)


def _plain_hash(request: Request) -> str:
    """Hashes the parsed request, because a retry may change the boundary or the key order."""
    body = dict(request.data.lists()) if isinstance(request.data, QueryDict) else request.data
    parsed = [request.path, dict(request.query_params.lists()), body or None]
    return hashlib.sha256(
        json.dumps(parsed, sort_keys=True, default=_file_fingerprint).encode()
    ).hexdigest()


def _file_fingerprint(upload: Any) -> list[str]:
    digest = hashlib.sha256()
    for chunk in upload.chunks():
        digest.update(chunk)
    upload.seek(0)
    return [upload.name, upload.content_type, digest.hexdigest()]
