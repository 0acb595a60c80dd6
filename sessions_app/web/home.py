"""Home: the user's sessions, what waits for them, and starting another."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from django import forms
from django.core.paginator import Page, Paginator
from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST

from omnigent.core.errors import Forbidden, Invalid, Refusal
from omnigent.core.text import Json
from sessions_app import content
from sessions_app.accounts import access
from sessions_app.agents.executors import DEFAULT
from sessions_app.coordination import environments, presence, seats
from sessions_app.lifecycle import elicitations, sessions
from sessions_app.models import Agent, Outcome, Session, Share
from sessions_app.policies import held_messages
from sessions_app.policies.messages import SentMessage, evaluate_and_lock
from sessions_app.providers import editing, resolution
from sessions_app.search import Search
from sessions_app.web import actions, cards, team, unread
from sessions_app.web.agents import startable
from sessions_app.web.base import PageRequest, page
from sessions_app.workspaces import attachments, repositories

PAGE_SIZE = 30
SHOWN_FAILURES = 5
Status = Session.Status
VIEWS = {
    "all": "All",
    "working": "Working",
    "failed": "Failed",
    "over_budget": "Over budget",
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
    search = Search(form.cleaned_data["q"]) if form.cleaned_data["q"] else None
    listed = _page_of_sessions(request, form.cleaned_data, search, (number - 1) * PAGE_SIZE)
    open_here = elicitations.shown().filter(session__root__in=[each.id for each in listed])
    asking = set(open_here.values_list("session__root_id", flat=True))
    snippets = search.snippets([each.id for each in listed]) if search else {}
    activity = team.activity_of([each.id for each in listed])
    agents, needs = startable(request.user), _needs_user(request)
    context = {
        "rows": [
            (
                each,
                team.row(each, asking, activity.get(each.id, team.INACTIVE)),
                snippets.get(each.id),
            )
            for each in listed[:PAGE_SIZE]
        ],
        "newer": number - 1,
        "older": number + 1 if len(listed) > PAGE_SIZE else None,
        "filters": form.cleaned_data,
        "archived_match": search and _has_archived_match(request, form.cleaned_data, search),
        "views": VIEWS,
        "agents": agents,
        "demo": next((agent for agent in agents if agent.is_demo), None),
        "default": (default := resolution.default_model(request.user.pk, request.user.pk)),
        "preselected": next((each for each in agents if _can_run(each, bool(default))), None),
        "has_provider": bool(default or editing.visible_to(request.user)),
        "first_visit": not listed and not access.visible_to(request.user).exists(),
        "unread": unread.unread_ids(request.user, [each.id for each in listed]),
        "newest": max((each.updated_at for each in listed), default=None),
        "needs": needs,
        "need_count": sum(each.paginator.count for each in needs.values()),
    }
    return render(request, "home.html", context)


def _can_run(agent: Agent, has_default_model: bool) -> bool:
    """Whether it can do real work. If no agent can, the page preselects the demo."""
    if agent.is_demo:
        return False
    return has_default_model or agent.definition().spec.executor.model != DEFAULT


def _needs_user(request: PageRequest) -> dict[str, Page[Any]]:
    """The first few of each kind of thing that waits for the user, in sessions they can edit."""
    user = request.user
    editable = Share.objects.filter(
        user=user, level__gte=access.Level.EDIT, root__owner__is_active=True
    ).values("root")
    asked = elicitations.shown().filter(Q(session__owner=user) | Q(session__root__in=editable))
    paused = Session.objects.filter(owner=user, paused=True)
    over_budget = Session.objects.filter(id__in=paused.values("root"), archived=False).annotate(
        paused_id=Subquery(paused.filter(root=OuterRef("pk")).values("id")[:1])
    )
    failed = Session.objects.filter(depth=0, outcome=Outcome.FAILED, archived=False, outside="")
    own, shared = (
        unread.only_unread(user, part).values("id")
        for part in (failed.filter(owner=user), failed.filter(id__in=editable))
    )
    failures = Session.objects.filter(id__in=own.union(shared)).order_by("-updated_at")
    return {
        "elicitations": _first_page(
            asked.select_related("session__root", "session__agent", "call"),
            lambda each: cards.ElicitationCard(each, can_answer=True),
        ),
        "budgets": _first_page(
            over_budget.order_by("id"),
            lambda root: cards.BudgetCard(root, root.paused_id, can_raise=True, can_resume=True),
        ),
        "failures": Paginator(failures, SHOWN_FAILURES).page(1),
    }


def _first_page(rows: QuerySet[Any], as_card: Callable[[Any], object]) -> Page[Any]:
    first = Paginator(rows, cards.MAX_SHOWN).page(1)
    first.object_list = list(map(as_card, first))
    return first


def _page_of_sessions(
    request: PageRequest, filters: Json, search: Search | None, start: int
) -> list[Session]:
    """One page of top-level sessions, plus one row that shows whether there is a next page.

    Owned and shared sessions are queried separately, so that each query can use its index.
    """
    own, shared = access.own_and_shared_sessions(request.user)
    end, newest = start + PAGE_SIZE + 1, set[tuple[datetime, str]]()
    for part in [shared] if filters["show"] == "shared" else [own, shared]:
        found = _filtered(part.filter(depth=0), filters, search).order_by("-updated_at", "-id")
        newest.update(found.values_list("updated_at", "id")[:end])
    keys = [key for _, key in sorted(newest, reverse=True)[start:end]]
    rows = Session.objects.filter(id__in=keys).prefetch_related("agent")
    return list(rows.order_by("-updated_at", "-id"))


def _has_archived_match(request: PageRequest, filters: Json, search: Search) -> bool:
    return filters["show"] != "archived" and any(
        _filtered(part.filter(depth=0), filters | {"show": "archived"}, search).exists()
        for part in access.own_and_shared_sessions(request.user)
    )


def _filtered(roots: QuerySet[Session], filters: Json, search: Search | None) -> QuerySet[Session]:
    at_work = Session.objects.filter(status__in=[Status.RUNNING, Status.WAITING])
    paused = Session.objects.filter(paused=True)
    conditions = {
        "working": Q(Exists(at_work.filter(root=OuterRef("pk")))),
        "failed": Q(outcome=Outcome.FAILED),
        "over_budget": Q(outcome=Outcome.OVER_BUDGET)
        | Q(Exists(paused.filter(root=OuterRef("pk")))),
    }
    found = roots.filter(
        conditions.get(filters["show"], Q()), archived=filters["show"] == "archived"
    )
    if filters["agent"]:
        found = found.filter(agent__name=filters["agent"])
    return search.filter(found) if search else found


@page
@require_POST
def mark_all_read(request: PageRequest) -> HttpResponse:
    """Only up to the newest session that the page showed."""
    try:
        until = forms.DateTimeField().clean(request.POST.get("until"))
    except forms.ValidationError:
        raise Invalid("until must be a date and time.") from None
    unread.mark_all_read(request.user, min(until, timezone.now()))
    return actions.done()


@page
@require_POST
def start(request: PageRequest) -> HttpResponse:
    agent = access.agent_for(request.user.pk, request.POST.get("agent", ""))
    repository = {key: request.POST.get(key, "") for key in ("url", "ref", "secret")}
    with repositories.cloned(request.user, repository if repository["url"] else None) as cloned:
        session = sessions.create(request.user, agent, **cloned)
    try:
        answer = _send_first_message(request, session)
    except Refusal:
        sessions.delete_all(Session.objects.filter(id=session.id))
        raise
    if answer.get("denied"):  # The session stays, as the record of the policy's decision.
        raise Forbidden(f"A policy denied this message: {answer['reason']}")
    return redirect(f"/sessions/{session.id}")


def _send_first_message(request: PageRequest, session: Session) -> Json:
    """Also puts the session in the user's environment, if its agent can use one."""
    text = request.POST.get("message", "").replace("\r\n", "\n").strip()
    files = [
        attachments.upload(session, str(part.name), part.content_type, part.size or 0, part)
        for part in request.FILES.getlist("file")
    ]
    data = content.user_message(text)
    data["content"] = (data["content"] if text else []) + list(map(attachments.block, files))
    sent = SentMessage(data) if data["content"] else None
    with evaluate_and_lock(session, [sent]) as (tree, (decision,)):
        author = request.user.username
        answer = (
            held_messages.submit(tree, tree.root, data, decision, author=author) if sent else {}
        )
        if session.spec().coordination and not answer.get("denied"):
            record = presence.record_activity(tree, tree.root)
            seats.join(tree, record, environments.default(request.user))
    return answer
