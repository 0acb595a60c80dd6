"""Sessions as rows: how each stands and what it has spent, and a tree of them in order."""

from collections import defaultdict
from collections.abc import Container
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from django.template.loader import render_to_string

from omnigent.core.errors import Refusal
from sessions_app import wire
from sessions_app.lifecycle.dispatches import short_title
from sessions_app.models import Session

Status, Task = Session.Status, Session.Task


class Row(NamedTuple):
    id: str
    parent_id: str | None
    depth: int
    name: str
    title: str
    state: str
    tone: str
    busy: bool
    paused: bool
    model: str
    tokens: int
    cost: float | None

    @property
    def is_done(self) -> bool:
        return self.depth > 0 and self.state in ("Done", "Closed", "Cancelled")


def row(session: Session, asking: Container[str]) -> Row:
    """`asking` has the ids of the sessions that wait for a person."""
    return Row(
        session.id,
        session.parent_id,
        session.depth,
        session.agent_name,
        short_title(session) if session.parent_id and session.title else session.title or "",
        *_standing(session, asking),
        session.busy,
        session.paused,
        _model(session),
        sum(spent["total_tokens"] for spent in session.usage.values()),
        wire.usage_fields(session)["total_cost_usd"],
    )


def _standing(session: Session, asking: Container[str]) -> tuple[str, str]:
    if session.id in asking:
        return "Needs you", "warning"
    if session.paused:
        return "Over budget", "warning"
    if session.busy:
        return "Working" if session.status == Status.RUNNING else "Waiting", "accent"
    if session.status == Status.FAILED:
        return "Failed", "danger"
    if session.closed:
        return "Closed", ""
    if session.task_status == Task.CANCELLED:
        return "Cancelled", ""
    return ("Done", "success") if session.task_status == Task.COMPLETED else ("Idle", "")


def _model(session: Session) -> str:
    if session.outside:
        return session.outside
    with suppress(Refusal):  # Its sub-agent may be gone from the agent.
        executor = session.spec().executor
        return session.model_override or executor.model or executor.harness
    return ""


def tree(root_id: str, asking: Container[str]) -> list[Row]:
    """Every session of a tree, each before its descendants."""
    members = Session.objects.filter(root_id=root_id).defer("variables", "labels", "unseen")
    below = defaultdict(list)
    for member in members.prefetch_related("agent").order_by("-created_at", "-id"):
        below[member.parent_id].append(row(member, asking))
    ordered, ahead = [], below[None]
    while ahead:
        ordered.append(ahead.pop())
        ahead += below[ordered[-1].id]
    return ordered


@lru_cache(maxsize=2048)
def node(member: Row, is_current: bool, can_edit: bool) -> str:
    """A row of the tree as HTML. Cached: a live page asks again and again, and few rows change."""
    context = {"member": member, "is_current": is_current, "can_edit": can_edit}
    return render_to_string("sessions/node.html", context)
