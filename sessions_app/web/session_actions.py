"""The forms of a session's page and of its row on Home."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from django.http import HttpResponse
from django.views.decorators.http import require_POST

from omnigent.core.errors import Invalid
from sessions_app import wire
from sessions_app.accounts import access
from sessions_app.accounts.access import Level
from sessions_app.lifecycle import budgets, retries, sessions, stopping
from sessions_app.lifecycle.transactions import locked
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Session
from sessions_app.web import actions, team, unread
from sessions_app.web.base import PageRequest, page

MAX_TITLE = 200
HIGHEST_BUDGETS = {"max_cost_usd": 10**9, "max_tokens": 10**15}


@contextmanager
def _locked(request: PageRequest, session_id: str, needed: Level) -> Iterator[tuple[Tree, Session]]:
    with locked(access.session_for(request.user, session_id, needed).root_id) as tree:
        yield tree, tree.session(session_id)


@page
@require_POST
def retry(request: PageRequest, session_id: str) -> HttpResponse:
    """Continue the latest response from the step at which it failed."""
    with _locked(request, session_id, Level.EDIT) as (tree, session):
        message = "The session has gone on since that error, so nothing was retried."
        actions.require_unchanged(request, session.round, message=message)
        retries.try_again(tree, session)
    return actions.done()


@page
@require_POST
def interrupt(request: PageRequest, session_id: str) -> HttpResponse:
    with _locked(request, session_id, Level.EDIT) as (tree, session):
        message = "That response had already ended, so nothing was interrupted."
        actions.require_unchanged(request, session.active_turn_id, message=message)
        stopping.interrupt(tree, session, keep_messages=True)
    return actions.done()


@page
@require_POST
def stop(request: PageRequest, session_id: str) -> HttpResponse:
    """End all work of a session and its descendants."""
    with _locked(request, session_id, Level.EDIT) as (tree, session):
        change = "has been given new work" if session.busy else "had already finished"
        message = f"{session.agent_name} {change}, so nothing was stopped."
        actions.require_unchanged(request, team.latest_input(session), message=message)
        stopping.stop(tree, session)
    return actions.done()


@page
@require_POST
def rename(request: PageRequest, session_id: str) -> HttpResponse:
    with _locked(request, session_id, Level.EDIT) as (tree, session):
        title = request.POST.get("title", "").strip()
        if not 0 < len(title) <= MAX_TITLE:
            raise Invalid(f"Give a title of 1 to {MAX_TITLE} characters.")
        message = f"It was renamed to “{session.title}” meanwhile. Save again to replace that."
        actions.require_unchanged(request, session.title, message=message)
        sessions.update(tree, session, title=title)
    return actions.done()


@page
@require_POST
def archive(request: PageRequest, session_id: str) -> HttpResponse:
    """Archive a session, or restore it if the form says `restore`."""
    archived = "restore" not in request.POST
    with _locked(request, session_id, Level.OWNER) as (tree, session):
        name = f"“{session.title}”" if session.title else "the session"
        if archived and team.activity_of([session.root_id]):
            question = f"Archiving {name} stops its team, which is still at work."
            actions.confirm(request, question, "Stop and archive")
        sessions.update(tree, session, archived=archived)
    unread.mark_read(request.user, session)
    if archived:
        return actions.done(f"Archived {name}.", request.path, restore="")
    return actions.done(f"Restored {name}.", request.path)


@page
@require_POST
def raise_budget(request: PageRequest, session_id: str) -> HttpResponse:
    with _locked(request, session_id, Level.OWNER) as (tree, session):
        caps, totals = session.caps(), wire.usage_totals(session.usage)
        message = "The budget was changed meanwhile. Check the new limit."
        actions.require_unchanged(request, caps, message=message)
        limits = {
            key: _new_limit(key, request.POST[key], totals[measure])
            for key, measure in budgets.MEASURES.items()
            if key in request.POST
        }
        budgets.set_limits(tree, session, limits)
    return actions.done()


def _new_limit(key: str, text: str, used: float) -> float:
    try:
        limit = int(text) if key == "max_tokens" else float(text)
    except ValueError:
        raise Invalid("The new limit must be a number.") from None
    if not used < limit <= HIGHEST_BUDGETS[key] or math.isclose(limit, used):
        raise Invalid(
            f"The new limit must be above the {used:,.10g} already used, "
            f"and at most {HIGHEST_BUDGETS[key]:,}."
        )
    return limit
