"""Home: the user's sessions, what waits for them, and starting another."""

import os
from datetime import datetime

from django import forms
from django.db.models import Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from omnigent.core.errors import Invalid, Refusal
from omnigent.core.text import Json, clean
from sessions_app import access, content, search
from sessions_app.lifecycle import elicitations, requests, sessions
from sessions_app.lifecycle.tree import locked
from sessions_app.models import Agent, Session, Share
from sessions_app.policies.messages import decide
from sessions_app.web import asks, team
from sessions_app.web.base import PageRequest, page

PAGE = 30
MAX_AGENTS = 200
Status = Session.Status
VIEWS = {
    "all": "All",
    "working": "Working",
    "failed": "Failed",
    "shared": "Shared with me",
    "archived": "Archived",
}


class Filters(forms.Form):
    q = forms.CharField(max_length=1000, required=False)
    show = forms.ChoiceField(choices=VIEWS, required=False)
    agent = forms.CharField(max_length=200, required=False)
    page = forms.IntegerField(min_value=1, max_value=10**6, required=False)


@page
def home(request: PageRequest) -> HttpResponse:
    form = Filters(request.GET)
    if not form.is_valid():
        raise Invalid(" ".join(f"{key}: {errors[0]}" for key, errors in form.errors.items()))
    number = form.cleaned_data["page"] or 1
    listed = _listed(request, form.cleaned_data, (number - 1) * PAGE)
    open_here = elicitations.pending().filter(session__root__in=[each.id for each in listed])
    asking = set(open_here.values_list("session__root_id", flat=True))
    editable = Share.objects.filter(user=request.user, level__gte=access.Level.EDIT)
    mine = elicitations.pending().filter(
        Q(session__owner=request.user) | Q(session__root__in=editable.values("root"))
    )
    pausing = Session.objects.filter(owner=request.user, paused=True).values("root")
    paused = Session.objects.filter(id__in=pausing, archived=False)
    agents = _agents(request)
    context = {
        "rows": [(each, team.row(each, asking)) for each in listed[:PAGE]],
        "newer": number - 1,
        "older": number + 1 if len(listed) > PAGE else None,
        "filters": form.cleaned_data,
        "views": VIEWS,
        "agents": agents,
        "demo": next((agent for agent in agents if agent.name == "demo"), None),
        "has_key": any(os.environ.get(name) for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY")),
        "first_visit": not listed and not access.visible_to(request.user).exists(),
        "asks": [
            asks.Ask(each, True)
            for each in mine.select_related("session__root", "session__agent", "call")[
                : asks.MAX_SHOWN
            ]
        ],
        "spent": [asks.Budget(each, True) for each in paused.order_by("id")[: asks.MAX_SHOWN]],
    }
    return render(request, "home.html", context)


def _listed(request: PageRequest, filters: Json, start: int) -> list[Session]:
    """A page of roots and one more. Own and shared are read apart, each by its own index."""
    own, shared = access.lists_for(request.user)
    end, newest = start + PAGE + 1, set[tuple[datetime, str]]()
    for part in [shared] if filters["show"] == "shared" else [own, shared]:
        found = _filtered(part.filter(depth=0), filters).order_by("-updated_at", "-id")
        newest.update(found.values_list("updated_at", "id")[:end])
    keys = [key for _, key in sorted(newest, reverse=True)[start:end]]
    rows = Session.objects.filter(id__in=keys).prefetch_related("agent")
    return list(rows.order_by("-updated_at", "-id"))


def _filtered(roots: QuerySet[Session], filters: Json) -> QuerySet[Session]:
    narrower = {
        "working": Q(status__in=[Status.RUNNING, Status.WAITING]),
        "failed": Q(status=Status.FAILED),
    }
    found = roots.filter(narrower.get(filters["show"], Q()), archived=filters["show"] == "archived")
    if filters["agent"]:
        found = found.filter(agent__name=filters["agent"])
    return search.matching(found, filters["q"]) if filters["q"] else found


def _agents(request: PageRequest) -> list[Agent]:
    """The newest agent of each name that the user can start, newest first."""
    usable = Agent.objects.filter(Q(owner=None) | Q(owner=request.user)).order_by("-created_at")
    named: dict[str, Agent] = {}
    for agent in usable[:MAX_AGENTS]:
        named.setdefault(agent.name, agent)
    return list(named.values())


@page
@require_POST
def start(request: PageRequest) -> HttpResponse:
    agent = access.agent_for(request.user.pk, clean(request.POST.get("agent", "")))
    session = sessions.create(request.user, agent)
    if text := clean(request.POST.get("message", "")).replace("\r\n", "\n").strip():
        data = content.user_message(text)
        try:
            decision = decide(session, data)
            with locked(session.id) as tree:
                requests.submit(tree, tree.root, data, decision, author=request.user.username)
        except Refusal:
            sessions.delete_all(Session.objects.filter(id=session.id))
            raise
    url = f"/sessions/{session.id}"
    if "HX-Request" in request.headers:
        return HttpResponse(headers={"HX-Redirect": url})
    return redirect(url)
