"""Gives a client's automatic retry the run that its first attempt started.

OpenAI's clients send no idempotency key, but they count their retries in a header. So a retry is
matched to the same user's identical request that has not been answered.
"""

import re
from contextlib import suppress
from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from omnigent.core.db import TRANSIENT_DB_ERRORS, write_tx
from omnigent.core.text import Json
from sessions_app.api import idempotency
from sessions_app.api.routing import ApiRequest
from sessions_app.models import OpenAiRequest
from sessions_app.runs import results

HEADER = "HTTP_X_STAINLESS_RETRY_COUNT"
RESULT_KEPT = timedelta(minutes=5)  # A client retries within seconds, or has given up.


def attempt_of(request: ApiRequest) -> int | None:
    """None if the client does not count its retries, or names its request with a key."""
    count = request.META.get(HEADER, "")
    is_usable = re.fullmatch("[0-9]{1,6}", count) and idempotency.HEADER not in request.META
    return int(count) if is_usable else None


def identity(request: ApiRequest) -> Json:
    """The fields of `OpenAiRequest` by which a retry finds it."""
    attempt = attempt_of(request)
    return {} if attempt is None else {"attempt": attempt, "digest": idempotency.digest_of(request)}


def claim_earlier_run(request: ApiRequest) -> str | None:
    """Returns the id of the run that this request is a retry of."""
    if not (attempt := attempt_of(request)):
        return None
    is_recent = Q(settled_at=None) | Q(settled_at__gt=timezone.now() - RESULT_KEPT)
    unanswered = OpenAiRequest.objects.filter(
        digest=idempotency.digest_of(request), attempt__lt=attempt
    )
    candidates = results.started_by(request.user).filter(is_recent, id__in=unanswered.values("run"))
    for run_id in candidates.order_by("-id").values_list("id", flat=True):
        with write_tx():  # Identical requests that are retried together each get their own run.
            if unanswered.filter(run=run_id).update(attempt=attempt):
                return run_id
    return None


def mark_answered(run_id: str) -> None:
    """From now on, an identical request is a new one, even if it comes as a retry."""
    with suppress(*TRANSIENT_DB_ERRORS), write_tx():  # The answer matters more than the mark.
        OpenAiRequest.objects.filter(run=run_id).update(digest=None)
