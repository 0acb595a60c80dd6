"""A session's page: the frame that its tabs share, and the chat."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from django.http import HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST

from omnigent.core.errors import Conflict, Invalid, NotFound, Refusal
from sessions_app import access
from sessions_app.access import Level
from sessions_app.lifecycle import elicitations, rescues
from sessions_app.lifecycle.tree import locked
from sessions_app.models import Session, Turn
from sessions_app.web import asks, calls, markdown, team, transcript
from sessions_app.web.base import PageRequest, page

MAX_CATCH_UP = 2000


def number(request: PageRequest, name: str) -> int | None:
    if (given := request.GET.get(name)) is None:
        return None
    if not (given.isascii() and given.isdigit() and len(given) < 19):
        raise Invalid(f"{name} must be a whole number.")
    return int(given)


def frame(request: PageRequest, session: Session) -> dict[str, Any]:
    """The context of sessions/frame.html. Call it first: the tab's content is then no older."""
    level = access.level_of(request.user, session)
    root = session.root if session.parent_id else session
    pending = elicitations.pending().filter(session__root_id=session.root_id)
    members = team.tree(root.id, set(pending.values_list("session_id", flat=True)))
    by_id, can_edit = {member.id: member for member in members}, level >= Level.EDIT
    if session.id not in by_id:
        raise NotFound(f"Session {session.id} not found.")
    lineage = [by_id[session.id]]
    while parent_id := lineage[0].parent_id:
        lineage.insert(0, by_id[parent_id])
    shown = pending.select_related("session__agent", "call")[: asks.MAX_SHOWN]
    return {
        "session": session,
        "root": root,
        "me": lineage.pop(),
        "ancestors": lineage,
        "members": members,
        "nodes": (team.node(each, each.id == session.id, can_edit) for each in members),
        "at_work": sum(member.busy and not member.paused for member in members),
        "asks": [asks.Ask(each, can_edit) for each in shown],
        "spent": [asks.Budget(root, level >= Level.OWNER)] * any(each.paused for each in members),
        "cut": calls.MAX_SHOWN,
        "can_edit": can_edit,
        "can_share": level >= Level.MANAGE,
        "is_owner": level >= Level.OWNER,
    }


@page
def chat(request: PageRequest, session_id: str) -> HttpResponse:
    """With `after`, only later entries are in it: an open page asks so to stay current."""
    session = access.session_for(request.user, session_id)
    context = frame(request, session)
    if (after := number(request, "after")) is None:
        context["entries"], context["before"] = transcript.latest(session)
    else:
        items = list(transcript.shown_items(session).filter(seq__gt=after)[:MAX_CATCH_UP])
        if len(items) == MAX_CATCH_UP:
            return HttpResponse(status=205)  # Reload.
        context["entries"] = transcript.entries(session, items)
    with suppress(Refusal):  # Its sub-agent may be gone from the agent.
        context["skills"] = [each.name for each in session.spec().skills if each.user_invocable]
    return render(request, "sessions/chat.html", context)


@page
@require_POST
def retry(request: PageRequest, session_id: str) -> HttpResponse:
    """Go on from where the latest response failed."""
    session = access.session_for(request.user, session_id, Level.EDIT)
    with locked(session.root_id) as tree:
        failed = Turn.objects.filter(session=session, background=False, state=Turn.State.FAILED)
        if (turn := failed.order_by("round").last()) is None:
            raise Conflict("No response has failed. Write a message to go on.")
        rescues.retry(tree, turn)
    return HttpResponse(status=204)


@page
def earlier(request: PageRequest, session_id: str) -> HttpResponse:
    session = access.session_for(request.user, session_id)
    entries, before = transcript.latest(session, number(request, "before"))
    context = {"session": session, "entries": entries, "before": before, "cut": calls.MAX_SHOWN}
    return render(request, "sessions/entries.html", context)


@page
def call(request: PageRequest, session_id: str, item_id: str) -> HttpResponse:
    """A call's arguments and output, uncut."""
    session = access.session_for(request.user, session_id)
    found = transcript.entries(session, list(session.items.filter(id=item_id)))
    if not found or not found[0].call:
        raise NotFound("This session has no such tool call.")
    shown = replace(found[0].call, whole=True)
    return render(request, "sessions/whole_call.html", {"session": session, "call": shown})


@page
@require_POST
def draft(request: PageRequest) -> HttpResponse:
    """The Markdown of an answer in progress. The page need not send its settled lines again."""
    lines = request.body.decode(errors="replace").split("\n")
    count = markdown.settled_lines("\n".join(lines))
    settled, rest = (markdown.render("\n".join(part)) for part in (lines[:count], lines[count:]))
    return JsonResponse({"lines": count, "settled": settled, "rest": rest})
