"""Automations: the pages that list schedules, triggers and webhooks, and show their history."""

from typing import Any, NamedTuple

from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from omnigent.core.errors import NotFound
from sessions_app.api.links import base_url
from sessions_app.automation import describing, firings, records, recurrence
from sessions_app.lifecycle import elicitations
from sessions_app.models import (
    Delivery,
    Elicitation,
    Firing,
    Outcome,
    Schedule,
    Session,
    Trigger,
    Webhook,
)
from sessions_app.web import badges
from sessions_app.web.badges import Badge
from sessions_app.web.base import PageRequest, page

MODELS: dict[str, Any] = {"schedules": Schedule, "triggers": Trigger, "webhooks": Webhook}
LATEST, PER_PAGE = 5, 25

_BADGES: dict[str, Badge] = {
    Firing.Status.SCHEDULED: badges.WAITING,
    Firing.Status.RUNNING: badges.WORKING,
    Firing.Status.SUCCEEDED: badges.BY_OUTCOME[Outcome.COMPLETED],
    Firing.Status.FAILED: badges.BY_OUTCOME[Outcome.FAILED],
    Firing.Status.SKIPPED: Badge("Skipped"),
}
_DELIVERY_BADGES: dict[str, Badge] = {
    Delivery.Status.SUCCEEDED: Badge("Delivered", "success"),
    Delivery.Status.FAILED: Badge("Failed", "danger"),
}


class Entry(NamedTuple):
    """A firing or a delivery, as a page shows it."""

    row: Any
    badge: Badge
    at: Any


def model_for(kinds: str) -> Any:
    if kinds not in MODELS:
        raise NotFound("There is no page at this address.")
    return MODELS[kinds]


@page
@require_safe
def index(request: PageRequest) -> HttpResponse:
    context = {}
    for kinds, model in MODELS.items():
        rows = records.owned_by(request.user, model)
        context[kinds] = list(
            map(_card, rows if model is Webhook else rows.select_related("agent"))
        )
    return render(request, "automations/index.html", context)


@page
@require_safe
def detail(request: PageRequest, kinds: str, row_id: str) -> HttpResponse:
    row = records.find(request.user, model_for(kinds), row_id)
    rows = Paginator(_history(row), PER_PAGE).get_page(request.GET.get("page"))
    context = {"card": _card(row), "row": row, "rows": rows, "entries": list(map(_entry, rows))}
    if isinstance(row, Schedule):
        context["times"] = recurrence.preview(row)
    if isinstance(row, Trigger):
        context["address"] = describing.trigger_url(row, base_url(request))
    return render(request, "automations/detail.html", context)


def _history(row: Any) -> QuerySet[Any]:
    if isinstance(row, Webhook):
        return row.deliveries.order_by("-created_at", "-id")
    return firings.newest_first(row).select_related("run")


def _card(row: Any) -> dict[str, Any]:
    history = _history(row)
    if isinstance(row, Webhook):
        latest, waiting = list(map(_entry, history.defer("body")[:LATEST])), None
    else:
        history = history.select_related(None)
        latest = list(map(_entry, history[:LATEST]))
        # Skipped times soon push the run that causes them out of the latest.
        running = map(_entry, history.filter(status=Firing.Status.RUNNING)[:LATEST])
        waiting = next((each for each in running if each.badge.tone == "warning"), None)
    return {
        "row": row,
        "url": f"/automations/{row.kind}s/{row.id}",
        "summary": _summary(row),
        "latest": latest,
        "waiting": waiting,
    }


def _summary(row: Any) -> str:
    if isinstance(row, Webhook):
        return ", ".join(row.events)
    agent = row.agent.name if row.agent else "Its agent was deleted"
    if isinstance(row, Trigger):
        return f"{agent} · {f'When {row.filter}' if row.filter else 'On every event'}"
    return f"{agent} · {recurrence.describe(row)}"


def _entry(row: Firing | Delivery) -> Entry:
    if isinstance(row, Delivery):
        unfinished = Badge("Retrying", "warning") if row.error else Badge("Sending", "accent")
        return Entry(row, _DELIVERY_BADGES.get(row.status, unfinished), row.created_at)
    badge = _BADGES[row.status]
    if row.error_code == Outcome.CANCELLED:
        badge = badges.BY_OUTCOME[Outcome.CANCELLED]
    elif row.status == Firing.Status.RUNNING:
        asked = elicitations.shown().exclude(kind=Elicitation.Kind.DECISION)
        if Session.objects.filter(id=str(row.session_id), paused=True).exists():
            badge = badges.BY_OUTCOME[Outcome.OVER_BUDGET]
        elif asked.filter(session__root=row.session_id).exists():
            badge = badges.NEEDS_YOU
    return Entry(row, badge, row.scheduled_at)
