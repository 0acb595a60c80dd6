"""The limits that an admin sets on each user and on the server, and how much of them is used."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from django.contrib.auth.models import User
from django.db.models import Q, QuerySet, Sum
from django.utils import timezone

from files.kinds import MIB
from files.models import File
from omnigent.core.db import lock_names, write_tx
from omnigent.core.errors import TooLarge
from omnigent.core.prepared import prepared
from sessions_app.models import Usage, UsageLimits

Scope = UsageLimits.Scope
Limits = Mapping[str, float | None]

PER_DAY, PER_MONTH, STORAGE = "max_cost_usd_per_day", "max_cost_usd_per_month", "max_storage_mb"
NAMES = (PER_DAY, PER_MONTH, STORAGE)
MAX_VALUE = 10**9


@dataclass(frozen=True)
class Quota:
    name: str
    limit: float
    user_id: int | None  # None for the whole server's.

    @property
    def scope(self) -> str:
        return str(Scope.USER if self.user_id else Scope.SERVER)

    @cached_property
    def used(self) -> float:
        if self.name == STORAGE:
            blobs = _files(self.user_id).values("blob", "size").distinct()
            return blobs.aggregate(total=Sum("size", default=0))["total"] / MIB
        return spent(self.name, self.user_id)

    @property
    def left(self) -> float:
        return max(round(self.limit - self.used, 9), 0)

    def why_spent(self) -> str:
        whose = "The user's" if self.user_id else "The server's"
        period, resets = ("daily", "day") if self.name == PER_DAY else ("monthly", "month")
        return (
            f"{whose} {period} spending cap is reached: {self.name} is ${self.limit:.10g}. "
            f"It lifts when an admin raises it, or when the next {resets} begins in UTC."
        )


@prepared
def _rows(user_id: int) -> QuerySet[UsageLimits]:
    return UsageLimits.objects.filter(Q(user=user_id) | Q(user=None))


def of_user(user_id: int) -> list[Quota]:
    """The user's quotas, then the server's. Reading a quota's `used` is one more query."""
    rows = {row.scope: row for row in _rows(user_id)}
    own = with_defaults(_limits(rows.get(Scope.USER)), _limits(rows.get(Scope.DEFAULT)))
    return [*_quotas(own, user_id), *_quotas(_limits(rows.get(Scope.SERVER)), None)]


def cost_caps(user_id: int, *, server_pays: bool) -> list[Quota]:
    """The caps on one model call. The server's do not cover a user's own key."""
    return [q for q in of_user(user_id) if q.name != STORAGE and (q.user_id or server_pays)]


def with_defaults(own: Limits, defaults: Limits) -> Limits:
    return {name: defaults[name] if own[name] is None else own[name] for name in NAMES}


def stored(scope: str, user: User | None = None) -> Limits:
    return _limits(UsageLimits.objects.filter(scope=scope, user=user).first())


@contextmanager
def editing() -> Iterator[None]:
    """A transaction in which nobody else changes any limits."""
    with write_tx():
        lock_names("limits")
        yield


def store(scope: str, user: User | None, limits: Limits) -> None:
    """Replace all three limits."""
    values = {name: limits.get(name) for name in NAMES}
    with editing():
        if any(value is not None for value in values.values()):
            UsageLimits.objects.update_or_create(scope=scope, user=user, defaults=values)
        else:
            UsageLimits.objects.filter(scope=scope, user=user).delete()


def counted_calls(limit: str) -> QuerySet[Usage]:
    """Everyone's calls in the current period of a cost limit."""
    calls = Usage.objects.filter(finished_at__gte=_period_start(limit))
    return calls.exclude(purpose=Usage.Purpose.IMPORT)


def spent(limit: str, user_id: int | None) -> float:
    """In the current period of a cost limit, by a user, or with None on the server's keys."""
    calls = counted_calls(limit)
    calls = calls.filter(user=user_id) if user_id else calls.filter(server_pays=True)
    # Rounded, or five calls of $0.01 could add up to just under $0.05.
    return round(calls.aggregate(cost=Sum("cost_usd", default=0.0))["cost"], 9)


def require_storage(user_id: int, file: File) -> None:
    """Raises `TooLarge` unless the file fits. Call it in the transaction that stores the file."""
    for quota in of_user(user_id):
        if quota.name != STORAGE or _files(quota.user_id).filter(blob=file.blob).exists():
            continue  # A copy shares the bytes of its original.
        lock_names(f"storage {quota.user_id}")
        if quota.used * MIB + file.size > quota.limit * MIB:
            whose = "the session owner's" if quota.user_id else "the server's"
            raise TooLarge(
                f"{file.name} does not fit in {whose} storage quota: {STORAGE} is "
                f"{quota.limit:.10g}, and {quota.left:.2f} MB are left. Delete files or sessions, "
                "or ask an admin for more.",
                code="storage_quota_exceeded",
            )


def _files(user_id: int | None) -> QuerySet[File]:
    return File.objects.filter(session__owner=user_id) if user_id else File.objects.all()


def _period_start(limit: str) -> datetime:
    midnight = timezone.now().replace(hour=0, minute=0, second=0, microsecond=0)
    return midnight if limit == PER_DAY else midnight.replace(day=1)


def _limits(row: UsageLimits | None) -> Limits:
    return {name: getattr(row, name, None) for name in NAMES}


def _quotas(limits: Limits, user_id: int | None) -> Iterator[Quota]:
    return (Quota(name, limit, user_id) for name, limit in limits.items() if limit is not None)
