"""Environments: who holds each, and the record that its agents and people keep."""

from collections.abc import Callable, Iterable
from typing import Any

from django.contrib.auth.models import User
from django.core.paginator import Page, Paginator
from django.db.models import Count, Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_safe

from omnigent.core.errors import NotFound
from omnigent.core.text import Json
from sessions_app.accounts import access
from sessions_app.coordination import environments, operations
from sessions_app.coordination.serialization import serialize
from sessions_app.models import Environment, Question, Session, Share, Todo
from sessions_app.web.base import PageRequest, page

MAX_LISTED = 100
TONES = {"working": "accent", "busy": "accent", "compacting": "accent", "idle": "success"}

RunOperation = Callable[..., Any]  # Runs an operation in the environment that is shown.


@page
@require_safe
def index(request: PageRequest) -> HttpResponse:
    found = list(environments.for_user(request.user).order_by("name"))

    def open_counts(model: type[Todo | Question]) -> dict[str, int]:
        rows = model.objects.filter(environment__in=found, closed_at=None)
        return dict(rows.values_list("environment").annotate(Count("id")))

    todos, questions = open_counts(Todo), open_counts(Question)
    holders = (each.holder.session for each in found if each.holder)
    rows = [
        {
            "environment": each,
            "tone": each.holder and TONES.get(each.holder.status),
            "todos": todos.get(each.id, 0),
            "questions": questions.get(each.id, 0),
        }
        for each in found
    ]
    return render(
        request,
        "environments/index.html",
        {"rows": rows, "readable": readable(request.user, holders)},
    )


@page
@require_safe
def detail(request: PageRequest, name: str) -> HttpResponse:
    environment, tab = environments.find(request.user, name), request.GET.get("tab", "overview")
    if tab not in TABS:
        raise NotFound("An environment has no such tab.")

    def run(operation: str, **arguments: str) -> Any:
        return operations.run(operation, request.user, environment=name, **arguments)

    context = {
        "environment": environment,
        "shown": serialize(environment),
        "owns": environment.owner_id == request.user.pk,
        "here": reverse("environment", args=[environment.name]),
        "tab": tab,
        "tabs": {key: label for key, (label, _) in TABS.items()},
        **TABS[tab][1](request, environment, run),
    }
    return render(request, f"environments/{tab}.html", context)


def readable(user: User, sessions: Iterable[Session]) -> set[str]:
    """The ids of those whose titles the user may see. Membership alone does not share a session."""
    shares = Share.objects.filter(Q(user=user) | Q(user=None)).values("root")
    found = Session.objects.filter(id__in=[each.id for each in sessions])
    return set(found.filter(Q(owner=user) | Q(root__in=shares)).values_list("id", flat=True))


def _first(rows: QuerySet[Any], count: int = MAX_LISTED) -> Page[Any]:
    return Paginator(rows, count).page(1)


def _overview(request: PageRequest, environment: Environment, run: RunOperation) -> Json:
    holder = environment.holder
    records = run("agents.list").filter(dispatcher=None).exclude(pk=holder and holder.pk)
    own, _ = access.own_and_shared_sessions(request.user)
    movable = own.filter(~Q(id=holder.pk) if holder else Q(), depth=0, archived=False)
    crew = _first(run("agents.crew").order_by("-updated_at"))
    others = _first(records.order_by("-heard_at"), 10)
    named = [*crew, *(each.session for each in (holder, *others) if each)]
    return {
        "readable": readable(request.user, named),
        "holder": holder,
        "tone": holder and TONES.get(holder.status),
        "crew": crew,
        "others": others,
        "movable": movable.select_related("agent").order_by("-updated_at")[:MAX_LISTED],
        "questions": _first(run("question.list", status="open").order_by("id")),
        "notices": _first(run("notice.list", status="open").order_by("-id")),
    }


def _board(request: PageRequest, environment: Environment, run: RunOperation) -> Json:
    columns: dict[str, list[Json]] = {"Ready": [], "In progress": [], "Reported": []}
    for todo in map(serialize, run("todo.list", status="open").order_by("id")[: 5 * MAX_LISTED]):
        taken = todo["assignee"] or todo["worker"]
        columns["Reported" if todo["report"] else "In progress" if taken else "Ready"].append(todo)
    closed = Paginator(run("todo.list", status="closed").order_by("-closed_at"), 20).get_page(
        request.GET.get("page")
    )
    return {
        "columns": columns | {"Closed": list(map(serialize, closed))},
        "closed": closed,
        "unlisted": max(0, run("todo.list", status="open").count() - 5 * MAX_LISTED),
        "work": _first(run("work.list", status="open").filter(todo=None).order_by("id")),
    }


def _knowledge(request: PageRequest, environment: Environment, run: RunOperation) -> Json:
    return {
        "facts": run("fact.list").order_by("id"),
        "rules": run("rule.list").order_by("id"),
        "reports": _first(run("report.list").order_by("-id"), 20),
    }


def _settings(request: PageRequest, environment: Environment, run: RunOperation) -> Json:
    return {"default": environment.memberships.filter(user=request.user, default=True).exists()}


TABS = {
    "overview": ("Overview", _overview),
    "board": ("To-dos", _board),
    "knowledge": ("Facts and rules", _knowledge),
    "settings": ("Settings", _settings),
}
