"""A session's page: the frame that its tabs share, and the chat."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from django.http import HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST

from omnigent.core.errors import Invalid, NotFound, Refusal
from sessions_app.accounts import access
from sessions_app.accounts.access import Level
from sessions_app.coordination import presence
from sessions_app.lifecycle import elicitations, inputs
from sessions_app.models import Session
from sessions_app.providers import rate_limits
from sessions_app.web import agents, badges, calls, cards, markdown, team, transcript, unread
from sessions_app.web.base import PageRequest, page

MAX_CATCH_UP = 2000


def int_param(request: PageRequest, name: str) -> int | None:
    if (given := request.GET.get(name)) is None:
        return None
    if not (given.isascii() and given.isdigit() and len(given) < 19):
        raise Invalid(f"{name} must be a whole number.")
    return int(given)


def frame(request: PageRequest, session: Session) -> dict[str, Any]:
    """The context of sessions/frame.html.

    Call it before reading the tab's content, which must be at least as new as the event number
    that the frame reports.
    """
    level = access.level_of(request.user, session)
    root = session.root if session.parent_id else session
    pending = elicitations.shown().filter(session__root_id=session.root_id)
    members = team.tree(root.id, set(pending.values_list("session_id", flat=True)))
    by_id, can_edit = {member.id: member for member in members}, access.can_edit(session, level)
    if session.id not in by_id:
        raise NotFound(f"Session {session.id} not found.")
    lineage = [by_id[session.id]]
    while parent_id := lineage[0].parent_id:
        lineage.insert(0, by_id[parent_id])
    paused = next((each for each in members if each.paused), None)
    shown = pending.select_related("session__agent", "call")[: cards.MAX_SHOWN]
    me = lineage.pop()
    if any(session.id in each.audience for each in shown):
        me = me._replace(badge=badges.NEEDS_YOU)
    if session is root and "X-Page-Hidden" not in request.headers:
        unread.mark_read(request.user, root)
    return {
        "session": session,
        "root": root,
        "me": me,
        "hold": presence.hold_on(session) if root.on_record else None,
        "fork_agents": agents.startable(request.user) if session.outside else (),
        "ancestors": lineage,
        "members": members,
        "nodes": (team.node(each, each.id == session.id, can_edit) for each in members),
        "at_work": sum(member.busy and not member.paused for member in members),
        "elicitation_cards": [cards.ElicitationCard(each, can_edit) for each in shown],
        "budget_cards": [cards.BudgetCard(root, paused.id, level is Level.OWNER, can_edit)]
        if paused
        else [],
        "max_chars": calls.MAX_CHARS,
        "can_edit": can_edit,
        "can_share": level >= Level.MANAGE,
        "is_owner": level >= Level.OWNER,
    }


@page
def chat(request: PageRequest, session_id: str) -> HttpResponse:
    """The chat tab. An open page refreshes itself with `after`, and gets only later entries."""
    session = access.session_for(request.user, session_id)
    context = frame(request, session)
    if (after := int_param(request, "after")) is None:
        context["pages"] = transcript.opening(session, int_param(request, "at"))
    else:
        items = list(transcript.shown_items(session).filter(seq__gt=after)[:MAX_CATCH_UP])
        if len(items) == MAX_CATCH_UP:
            return HttpResponse(status=205)  # Too far behind: the page reloads.
        context["pages"] = [transcript.Page(transcript.entries(session, items))]
    has_failed = session.status == Session.Status.FAILED and not session.paused
    context["can_retry"] = has_failed and not (session.closed or session.outside)
    context["waiting_for"] = rate_limits.reason_for(session)
    context["can_steer"] = bool(session.active_turn_id) and not session.paused
    waiting = inputs.waiting(session) if session.busy else ()
    context["steering"] = {each.item_id for each in waiting if each.kind == inputs.Kind.STEER}
    context["queued"] = {each.item_id for each in waiting if each.kind == inputs.Kind.MESSAGE}
    with suppress(Refusal):  # A newer version of the agent may lack this sub-agent.
        context["skills"] = [each.name for each in session.spec().skills if each.user_invocable]
    return render(request, "sessions/chat.html", context)


@page
def earlier(request: PageRequest, session_id: str) -> HttpResponse:
    """The page of entries that ends at `before` or, if that is given, begins at `start`."""
    session = access.session_for(request.user, session_id)
    start, before = int_param(request, "start"), int_param(request, "before")
    if start and before:
        found = transcript.between(session, start, before)
    else:
        found = transcript.latest(session, before)
    context = {"session": session, "page": found, "max_chars": calls.MAX_CHARS}
    return render(request, "sessions/entries.html", context)


@page
def prose(request: PageRequest, session_id: str, item_id: str) -> HttpResponse:
    """An entry's Markdown as HTML, for a page that has so far shown it as plain text."""
    session = access.session_for(request.user, session_id)
    found = transcript.entries(session, list(session.items.filter(id=item_id)))
    if not found:
        raise NotFound("This session has no such item.")
    return render(request, "sessions/prose.html", {"session": session, "entry": found[0]})


@page
def call(request: PageRequest, session_id: str, item_id: str) -> HttpResponse:
    """A call's arguments and output, without truncation."""
    session = access.session_for(request.user, session_id)
    found = transcript.entries(session, list(session.items.filter(id=item_id)))
    if not found or not found[0].call:
        raise NotFound("This session has no such tool call.")
    shown = replace(found[0].call, whole=True)
    return render(request, "sessions/whole_call.html", {"session": session, "call": shown})


@page
@require_POST
def draft(request: PageRequest) -> HttpResponse:
    """Render an answer in progress. Its first `lines` lines are final and need not be resent."""
    lines = request.body.decode(errors="replace").split("\n")
    count = markdown.settled_lines("\n".join(lines))
    settled, rest = (markdown.render("\n".join(part)) for part in (lines[:count], lines[count:]))
    return JsonResponse({"lines": count, "settled": settled, "rest": rest})
