"""Rate limits on wrong passwords. They are counted in the database, so all processes share them."""

import math
from collections.abc import Callable
from datetime import timedelta
from ipaddress import ip_network
from typing import TypeVar

from django.http import HttpRequest
from django.utils import timezone
from django.utils.crypto import salted_hmac

from omnigent.core.db import write_tx
from omnigent.core.errors import Refusal
from sessions_app.models import LoginAttempt

T = TypeVar("T")

WINDOW = timedelta(minutes=15)
# The first is the lowest, so that one address cannot lock a user out everywhere.
LIMITS = {("name", "address"): 5, ("name",): 50, ("address",): 50}


class TooManyAttempts(Refusal):
    status, code = 429, "too_many_attempts"


def check_with_limits(request: HttpRequest, name: str, check: Callable[[], T]) -> T:
    """Run `check` on a password given for `name`; a false result counts against the limits."""
    who = {
        "name": _digest(name),
        "address": _network(request.META.get("REMOTE_ADDR", "")),
    }
    with write_tx():  # Counted before it is checked, so that guesses in parallel see each other.
        LoginAttempt.objects.filter(created_at__lt=timezone.now() - WINDOW).delete()
        attempt = LoginAttempt.objects.create(**who)
    for fields, limit in LIMITS.items():
        others = LoginAttempt.objects.filter(**{field: who[field] for field in fields})
        if oldest := others.order_by("-created_at")[limit : limit + 1].first():
            with write_tx():
                attempt.delete()
            minutes = math.ceil((oldest.created_at + WINDOW - timezone.now()).total_seconds() / 60)
            raise TooManyAttempts(f"Too many wrong passwords. Try again in {max(minutes, 1)} min.")
    if result := check():
        with write_tx():
            LoginAttempt.objects.filter(**who).delete()
    return result


def forget(name: str) -> None:
    """Drop the wrong guesses at a user's password, once they have proved who they are."""
    with write_tx():
        LoginAttempt.objects.filter(name=_digest(name)).delete()


def _digest(name: str) -> str:
    return salted_hmac("login", name.casefold(), algorithm="sha256").hexdigest()


def _network(address: str) -> str:
    """Count IPv6 addresses by their /64, because one client can use all of it."""
    try:
        return str(ip_network(f"{address}/64", strict=False)) if ":" in address else address[:64]
    except ValueError:
        return address[:64]
