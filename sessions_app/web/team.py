"""Sessions as display rows, with their state and spending, and a tree's rows in order."""

from collections import defaultdict
from collections.abc import Collection, Container
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from django.db.models import Case, OuterRef, Q, QuerySet, Subquery, When
from django.template.loader import render_to_string

from omnigent.core.errors import Refusal
from sessions_app import wire
from sessions_app.agents.executors import DEFAULT
from sessions_app.lifecycle.dispatches import short_title
from sessions_app.models import Dispatch, Item, Outcome, Session
from sessions_app.providers import rate_limits
from sessions_app.web import badges

Status = Session.Status
LatestInput = tuple[str | None, int | None]  # The id of a task, and the `seq` of a message.


class Activity(NamedTuple):
    """Whether any session of a tree is busy, and whether any is paused."""

    busy: bool = False
    paused: bool = False


INACTIVE = Activity()


class Row(NamedTuple):
    id: str
    parent_id: str | None
    depth: int
    name: str
    title: str
    badge: badges.Badge
    busy: bool
    paused: bool
    model: str
    tokens: int
    cost: float | None
    has_unpriced: bool  # Some calls are missing from `cost`.
    latest_input: LatestInput = (None, None)

    @property
    def is_done(self) -> bool:
        return self.depth > 0 and self.badge.label in ("Done", "Closed", "Cancelled")


def activity_of(root_ids: Collection[str]) -> dict[str, Activity]:
    """The activity of each busy tree.

    The root's status is not enough: it ignores a finished child that is answering a person.
    """
    busy = Session.objects.filter(Session.BUSY, root__in=root_ids)
    found = set(busy.values_list("root_id", "paused").distinct())
    return {key: Activity(True, (key, True) in found) for key, _ in found}


def row(session: Session, asking: Container[str], activity: Activity = INACTIVE) -> Row:
    """`asking` has the ids of the sessions that wait for a person.

    With its tree's `activity`, a root's row describes the whole tree.
    """
    return Row(
        session.id,
        session.parent_id,
        session.depth,
        session.agent_name,
        short_title(session) if session.parent_id and session.title else session.title or "",
        _badge(session, asking, activity),
        session.busy,
        session.paused,
        _model(session),
        sum(spent["total_tokens"] for spent in session.usage.values()),
        wire.usage_fields(session)["total_cost_usd"],
        any(spent["total_cost_usd"] is None for spent in session.usage.values()),
    )


def _badge(session: Session, asking: Container[str], activity: Activity) -> badges.Badge:
    if session.id in asking:
        return badges.NEEDS_YOU
    if session.paused or activity.paused:
        return badges.BY_OUTCOME[Outcome.OVER_BUDGET]
    if session.status == Status.WAITING:
        return badges.WAITING
    if session.busy or activity.busy:
        return badges.WORKING
    if session.closed and session.status != Status.FAILED:
        return badges.CLOSED
    return badges.BY_OUTCOME.get(session.outcome, badges.IDLE)


def _model(session: Session) -> str:
    if session.outside:
        return session.outside
    with suppress(Refusal):  # A newer version of the agent may lack this sub-agent.
        executor = session.spec().executor
        model = session.model_override or executor.model or executor.harness
        return model if model != DEFAULT else ", ".join(session.usage) or "default model"
    return ""


def latest_input(session: Session) -> LatestInput:
    """The work that a Stop button stops: a busy session's latest task and outside message.

    Results of its children do not count, so a team that merely makes progress can be stopped.
    """
    found = _with_latest_input().get(id=session.id)
    return found.latest_task, found.latest_message


def _with_latest_input() -> QuerySet[Any]:
    tasks = Dispatch.objects.filter(child=OuterRef("pk")).order_by("-id")
    from_outside = Q(created_by__isnull=False) | Q(cause__in=(Item.Cause.TIMER, Item.Cause.NUDGE))
    messages = Item.objects.filter(from_outside, type="message", session=OuterRef("pk"))
    messages = messages.order_by("-seq")
    return Session.objects.annotate(
        latest_task=Case(When(Session.BUSY, Subquery(tasks.values("id")[:1]))),
        latest_message=Case(When(Session.BUSY, Subquery(messages.values("seq")[:1]))),
    )


def tree(root_id: str, asking: Container[str]) -> list[Row]:
    """Every session of a tree, each before its descendants."""
    members = _with_latest_input().filter(root_id=root_id).defer("variables", "labels")
    children = defaultdict(list)
    limited = rate_limits.waiting_turns(root_id)
    for member in members.prefetch_related("agent").order_by("-created_at", "-id"):
        latest = member.latest_task, member.latest_message
        shown = row(member, asking)._replace(latest_input=latest)
        if shown.badge == badges.WORKING and member.active_turn_id in limited:
            shown = shown._replace(badge=badges.RATE_LIMITED)
        children[member.parent_id].append(shown)
    ordered, stack = [], children[None]
    while stack:
        ordered.append(stack.pop())
        stack += children[ordered[-1].id]
    return ordered


@lru_cache(maxsize=2048)
def node(member: Row, is_current: bool, can_edit: bool) -> str:
    """A row of the tree as HTML. Cached, because pages refresh often and few rows change."""
    context = {"member": member, "is_current": is_current, "can_edit": can_edit}
    return render_to_string("sessions/node.html", context)
