"""Reports of spending, summed from the ledger."""

from datetime import timedelta

from django.contrib.auth.models import User
from django.db.models import Count, QuerySet, Sum
from django.db.models.functions import Coalesce, TruncDate
from django.utils import timezone

from omnigent.core.text import Json
from sessions_app import wire
from sessions_app.models import Session, Usage

LISTED_SESSIONS = 1000


def model_calls_of(user: User) -> QuerySet[Usage]:
    return Usage.objects.filter(user=user)


def summed(calls: QuerySet[Usage], *by: str) -> list[Json]:
    """Totals for each value of the fields `by`, which may include `day` in UTC and `username`."""
    derived = {
        "day": TruncDate("finished_at"),
        "username": Coalesce("user__username", "deleted_username"),
    }
    calls = calls.annotate(**{name: value for name, value in derived.items() if name in by})
    groups = calls.values(*by).order_by(*by)
    rows = groups.annotate(
        calls=Count("id"),
        read=Sum("input_tokens"),
        written=Sum("output_tokens"),
        cost=Sum("cost_usd"),
    )
    return [
        {
            **{field: row[field] for field in by},
            "model_calls": row["calls"],
            "input_tokens": row["read"],
            "output_tokens": row["written"],
            "total_tokens": row["read"] + row["written"],
            "cost_usd": row["cost"],
        }
        for row in rows
    ]


def report(user: User) -> Json:
    calls, today = model_calls_of(user), timezone.now().date()
    days: list[Json] = [row | {"cost_usd": row["cost_usd"] or 0.0} for row in summed(calls, "day")]

    def cost_of_last(count: int) -> float:
        return sum(row["cost_usd"] for row in days if row["day"] > today - timedelta(count))

    roots = Session.objects.filter(owner=user, depth=0).order_by("-updated_at")[:LISTED_SESSIONS]
    return {
        "object": "usage_report",
        "cost_today": cost_of_last(1),
        "cost_last_7d": cost_of_last(7),
        "cost_last_30d": cost_of_last(30),
        "total_cost_usd": sum(row["cost_usd"] for row in days),
        "daily_costs": days,
        "models": summed(calls, "provider", "model"),
        "sessions": [_session_row(root) for root in roots],
    }


def _session_row(root: Session) -> Json:
    totals = wire.usage_totals(root.usage)
    return {
        "id": root.id,
        "title": root.title,
        "created_at": wire.seconds(root.created_at),
        "updated_at": wire.seconds(root.updated_at),
        "cost_usd": totals.pop("total_cost_usd"),
        "models": {model: used["total_cost_usd"] or 0.0 for model, used in root.usage.items()},
        **totals,
    }
