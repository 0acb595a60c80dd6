"""Environments: who holds each, and the record that its agents and people keep."""

from collections.abc import Callable
from typing import Any

from django.db.models import Count, Q
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from omnigent.core.errors import NotFound
from omnigent.core.text import Json, clean
from sessions_app import access
from sessions_app.api.imports import import_uploads
from sessions_app.coordination import environments, operations
from sessions_app.coordination.shapes import show
from sessions_app.models import Environment, Question, Todo
from sessions_app.web.base import PageRequest, page

LISTED = 100
TONES = {"working": "accent", "busy": "accent", "compacting": "accent", "idle": "success"}

Ask = Callable[..., Any]  # Runs an operation in the environment that is shown.


@page
@require_safe
def index(request: PageRequest) -> HttpResponse:
    found = list(environments.of(request.user).order_by("name"))

    def open_counts(model: type[Todo | Question]) -> dict[str, int]:
        rows = model.objects.filter(environment__in=found, closed_at=None)
        return dict(rows.values_list("environment").annotate(Count("id")))

    todos, questions = open_counts(Todo), open_counts(Question)
    rows = [
        {
            "environment": each,
            "tone": each.holder and TONES.get(each.holder.status),
            "todos": todos.get(each.id, 0),
            "questions": questions.get(each.id, 0),
        }
        for each in found
    ]
    return render(request, "environments/index.html", {"rows": rows})


@page
@require_POST
def create(request: PageRequest) -> HttpResponse:
    made = operations.run("environment.create", request.user, **_fields(request))
    return HttpResponse(headers={"HX-Redirect": reverse("environment", args=[made.name])})


@page
@require_POST
def import_transcripts(request: PageRequest) -> HttpResponse:
    environment = _fields(request).get("environment")
    outcome = import_uploads(request.user, request.FILES.getlist("file"), environment)
    for each in outcome["sessions"]:
        each["skipped"] = each["skipped_rows"].total()
    return render(request, "environments/imported.html", outcome)


@page
@require_safe
def detail(request: PageRequest, name: str) -> HttpResponse:
    environment, tab = environments.find(request.user, name), request.GET.get("tab", "overview")
    if tab not in TABS:
        raise NotFound("An environment has no such tab.")

    def ask(operation: str, **arguments: str) -> Any:
        return operations.run(operation, request.user, environment=name, **arguments)

    context = {
        "environment": environment,
        "shown": show(environment),
        "owns": environment.owner_id == request.user.pk,
        "here": reverse("environment", args=[environment.name]),
        "tab": tab,
        "tabs": {key: label for key, (label, _) in TABS.items()},
        **TABS[tab][1](request, environment, ask),
    }
    return render(request, f"environments/{tab}.html", context)


@page
@require_POST
def act(request: PageRequest, name: str, operation: str) -> HttpResponse:
    """Any form of an environment's page. The page then reads itself again."""
    if operation not in operations.OPERATIONS:
        raise NotFound("There is no such operation.")
    operations.run(operation, request.user, **_fields(request) | {"environment": name})
    if (left := environments.lookup(request.user, name)) is None:
        return HttpResponse(headers={"HX-Redirect": reverse("environments")})
    if left.name != name:
        return HttpResponse(headers={"HX-Redirect": reverse("environment", args=[left.name])})
    return HttpResponse(status=204, headers={"HX-Trigger": "changed"})


def _fields(request: PageRequest) -> Json:
    return {key: clean(value) for key, value in request.POST.dict().items() if value}


def _overview(request: PageRequest, environment: Environment, ask: Ask) -> Json:
    holder = environment.holder
    records = ask("agents.list").filter(dispatcher=None).exclude(pk=holder and holder.pk)
    own, _ = access.lists_for(request.user)
    movable = own.filter(~Q(id=holder.pk) if holder else Q(), depth=0, archived=False)
    return {
        "holder": holder,
        "tone": holder and TONES.get(holder.status),
        "crew": ask("agents.crew").order_by("-updated_at")[:LISTED],
        "others": records.order_by("-heard_at")[:10],
        "movable": movable.select_related("agent").order_by("-updated_at")[:LISTED],
        "questions": ask("question.list", status="open").order_by("id")[:LISTED],
        "notices": ask("notice.list", status="open").order_by("-id")[:LISTED],
    }


def _board(request: PageRequest, environment: Environment, ask: Ask) -> Json:
    columns: dict[str, list[Json]] = {"Ready": [], "In progress": [], "Reported": []}
    for todo in map(show, ask("todo.list", status="open").order_by("id")[: 5 * LISTED]):
        taken = todo["assignee"] or todo["worker"]
        columns["Reported" if todo["report"] else "In progress" if taken else "Ready"].append(todo)
    closed = ask("todo.list", status="closed").order_by("-closed_at")[:20]
    return {
        "columns": columns | {"Closed": list(map(show, closed))},
        "unlisted": max(0, ask("todo.list", status="open").count() - 5 * LISTED),
        "work": ask("work.list", status="open").filter(todo=None).order_by("id")[:LISTED],
    }


def _knowledge(request: PageRequest, environment: Environment, ask: Ask) -> Json:
    return {
        "facts": ask("fact.list").order_by("id"),
        "rules": ask("rule.list").order_by("id"),
        "reports": ask("report.list").order_by("-id")[:20],
    }


def _settings(request: PageRequest, environment: Environment, ask: Ask) -> Json:
    return {"default": environment.memberships.filter(user=request.user, default=True).exists()}


TABS = {
    "overview": ("Overview", _overview),
    "board": ("To-dos", _board),
    "knowledge": ("Facts and rules", _knowledge),
    "settings": ("Settings", _settings),
}
