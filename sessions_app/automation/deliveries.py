"""Sends the stored deliveries of webhooks, and retries them as Standard Webhooks suggests."""

import logging
import random
import threading
from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from django.db import connection
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from omnigent import __version__
from omnigent.core.abort import Abort
from omnigent.core.db import TRANSIENT_DB_ERRORS, release_connection, write_tx
from omnigent.core.errors import Refusal
from omnigent.core.prepared import prepared
from omnigent.core.text import clean
from sessions_app.automation import clock, signatures, webhooks
from sessions_app.models import Delivery, Session, Webhook

log = logging.getLogger(__name__)

Status = Delivery.Status

RETRY_SECONDS = (5, 300, 1800, *(hours * 3600 for hours in (2, 5, 10, 14, 20, 24)))
MAX_RESPONSE_SECONDS = 15
MAX_PARALLEL = 4  # To one webhook, from one runner.
KEPT = timedelta(days=30)
_CLAIM = timedelta(seconds=MAX_RESPONSE_SECONDS + 5)
_CONNECT_SECONDS = 5  # To each of a host's addresses, so that a dead one leaves time for the next.
_EXCERPT = 200
_CAN_BE_SENT = Q(webhook__state=Webhook.State.ACTIVE, webhook__owner__is_active=True)


class _Attempt(NamedTuple):
    response_status: int | None
    error: str | None = None
    retry_after: float = 0
    is_final: bool = False


class Sender:
    """Each webhook gets threads of its own while it has work, so a slow one delays no other."""

    def __init__(self, stopping: threading.Event) -> None:
        self._stopping, self._lock = stopping, threading.Lock()
        self._threads: Counter[str] = Counter()

    def send_due(self) -> None:
        _rewind_all()
        waiting = Counter(_waiting_webhooks(timezone.now()))
        with self._lock:
            for webhook_id, count in waiting.items():
                for _ in range(min(count, MAX_PARALLEL - self._threads[webhook_id])):
                    threading.Thread(target=self._work, args=[webhook_id], daemon=True).start()
                    self._threads[webhook_id] += 1

    def _work(self, webhook_id: str) -> None:
        try:
            while not self._stopping.is_set() and (delivery := _claim(webhook_id)):
                release_connection()
                _record(delivery, _send(delivery))
        except TRANSIENT_DB_ERRORS as error:  # The claim expires, and it is sent again.
            log.warning("A delivery to webhook %s cannot use the database: %s", webhook_id, error)
        except Exception:
            log.exception("A delivery to webhook %s failed, and will be tried again", webhook_id)
        finally:
            with self._lock:
                self._threads -= Counter([webhook_id])
            connection.close()


@clock.OnSetBack
def _rewind_all() -> None:
    """Retry now those that are due later than any retry could have been."""
    now = timezone.now()
    ahead = Delivery.objects.filter(due_at__gt=now + 2 * timedelta(seconds=RETRY_SECONDS[-1]))
    if ahead.exists():
        with write_tx():
            ahead.update(due_at=now)


def _due(now: datetime) -> QuerySet[Delivery]:
    return Delivery.objects.filter(_CAN_BE_SENT, due_at__lte=now)


@prepared
def _waiting_webhooks(now: datetime) -> QuerySet[Delivery, str]:
    return _due(now).values_list("webhook", flat=True)


def _claim(webhook_id: str) -> Delivery | None:
    due = (
        _due(timezone.now())
        .filter(webhook=webhook_id)
        .select_related("webhook__owner")
        .order_by("due_at")
    )
    with write_tx():
        if delivery := due.select_for_update(of=["self"], skip_locked=True).first():
            delivery.status, delivery.attempts = Status.SENDING, delivery.attempts + 1
            delivery.attempted_at = timezone.now()
            delivery.due_at = delivery.attempted_at + _CLAIM
            delivery.save(update_fields=["status", "attempts", "attempted_at", "due_at"])
    return delivery


def _send(delivery: Delivery) -> _Attempt:
    import httpx2

    from omnigent.core import addresses

    webhook, body = delivery.webhook, delivery.body.encode()
    timeout = httpx2.Timeout(MAX_RESPONSE_SECONDS, connect=_CONNECT_SECONDS)
    try:
        headers = signatures.signed_headers(webhook.secret, delivery.id, body) | {
            "Content-Type": "application/json",
            "Accept-Encoding": "identity",
            "User-Agent": f"omnigent-django/{__version__}",
        }
        with (
            addresses.watch(Abort(), MAX_RESPONSE_SECONDS),
            addresses.client(public_only=not webhook.owner.is_superuser, timeout=timeout) as http,
            http.stream("POST", webhook.url, content=body, headers=headers) as response,
        ):
            status, excerpt = response.status_code, b""
            if response.is_success:
                return _Attempt(status)
            with suppress(httpx2.HTTPError):
                excerpt = next(response.iter_raw(), b"")[:_EXCERPT]
            error = clean(f"The receiver answered {status}. {excerpt.decode(errors='replace')}")
            wait = _retry_after(response.headers.get("Retry-After", ""))
            return _Attempt(status, error.strip(), wait, is_final=status == 410)
    except addresses.PrivateAddress as error:
        return _Attempt(None, f"{error}. {webhooks.ONLY_ADMINS}", is_final=True)
    except httpx2.ConnectTimeout:
        return _Attempt(None, f"The receiver accepted no connection in {_CONNECT_SECONDS} s.")
    except httpx2.TimeoutException:
        return _Attempt(None, f"The receiver did not answer in {MAX_RESPONSE_SECONDS} s.")
    except (httpx2.HTTPError, UnicodeError, Refusal) as error:
        return _Attempt(None, clean(f"The request failed: {str(error)[:_EXCERPT]}"))


def _retry_after(header: str) -> float:
    with suppress(ValueError):
        return min(int(header), RETRY_SECONDS[-1])
    with suppress(ValueError, TypeError, OverflowError):
        seconds = (parsedate_to_datetime(header) - timezone.now()).total_seconds()
        return min(seconds, RETRY_SECONDS[-1])
    return 0


def _record(delivery: Delivery, attempt: _Attempt) -> None:
    status, due_at = Status.FAILED if attempt.error else Status.SUCCEEDED, None
    if attempt.error and not attempt.is_final and delivery.failures < len(RETRY_SECONDS):
        delay = max(RETRY_SECONDS[delivery.failures] * random.uniform(1, 1.1), attempt.retry_after)
        status, due_at = Status.PENDING, timezone.now() + timedelta(seconds=delay)
    with write_tx():
        if reason := _reason_to_pause(delivery, attempt):
            same_address = Q(id=delivery.webhook_id, ciphertext=delivery.webhook.ciphertext)
            Webhook.objects.filter(same_address).update(
                state=Webhook.State.PAUSED, paused_reason=reason
            )
        # A slow name server can make every attempt outlast its claim. So one that was overtaken
        # still counts while no other has ended, or the delivery would be repeated for ever.
        is_first = Q(status=Status.SENDING, failures=delivery.failures)
        Delivery.objects.filter(Q(attempts=delivery.attempts) | is_first, id=delivery.id).update(
            status=status,
            due_at=due_at,
            failures=delivery.failures + bool(attempt.error),
            response_status=attempt.response_status,
            error=attempt.error,
        )


def _reason_to_pause(delivery: Delivery, attempt: _Attempt) -> str | None:
    if attempt.response_status == 410:
        return "The receiver answered 410 Gone."
    if attempt.error and delivery.failures >= len(RETRY_SECONDS):
        since = delivery.webhook.deliveries.filter(attempted_at__gte=delivery.created_at)
        if not since.filter(status=Status.SUCCEEDED).exists():
            return f"Nothing could be delivered for three days. Last error: {attempt.error}"
    return None


def expire_claims() -> None:
    """For single-process mode, where no request survives a restart."""
    with write_tx():
        Delivery.objects.filter(due_at__isnull=False, status=Status.SENDING).update(
            due_at=timezone.now()
        )


def prune() -> None:
    """Delete those that are old or about a deleted session, unless they can still be sent."""
    sendable = Delivery.objects.filter(_CAN_BE_SENT, id=OuterRef("id"), due_at__isnull=False)
    session = Session.objects.filter(id=OuterRef("session_id"))
    expired = Q(created_at__lt=timezone.now() - KEPT) | Q(~Exists(session), ~Q(session_id=None))
    found = Delivery.objects.filter(expired, ~Exists(sendable))
    ids = list(found.values_list("id", flat=True))
    for start in range(0, len(ids), 500):
        with write_tx():
            found.filter(id__in=ids[start : start + 500]).delete()
