"""Limits each user's requests. Each web process keeps its own count, in memory."""

import math
import threading
import time

from django.conf import settings

from omnigent.core.errors import TooMany

_buckets: dict[int, tuple[float, float]] = {}  # By user: the requests left, and as of when.
_lock = threading.Lock()


def count(user_id: int) -> None:
    """Take one request from the user's token bucket, or raise `TooMany`."""
    allowance = settings.USER_REQUESTS
    if not (settings.AUTH_REQUIRED and allowance):
        return
    with _lock:
        now = time.monotonic()
        left, then = _buckets.get(user_id, (allowance, now))
        left = min(allowance, left + (now - then) * allowance / 60)
        _buckets[user_id] = (left - 1 if left >= 1 else left, now)
    if left < 1:
        raise TooMany(
            f"You are over the limit of {allowance:,} requests a minute (OMNIGENT_USER_REQUESTS).",
            retry_after=math.ceil((1 - left) * 60 / allowance),
        )
