"""A session's sub-agents, and the names that they go by."""

from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from omnigent.core.text import Json, cut
from sessions_app.lifecycle import transcript
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import AgentRecord, Item, Session
from sessions_app.models.environments import ALIVE

DISPATCHED, RETURNED = "session.subagent.delegated", "session.subagent.returned"
INSTRUCTION_LABEL = "omnigent.instruction"  # The last message that an outside one was sent.
REFUSED = "refused"  # The error code of one that was never started.


def of(main: Session) -> QuerySet[Session]:
    below = Session.objects.filter(root_id=main.root_id, depth__gt=main.depth)
    if main.parent_id is None:
        return below
    ids = {main.id}
    for key, parent_id in below.order_by("depth").values_list("id", "parent_id"):
        if parent_id in ids:
            ids.add(key)
    return below.filter(id__in=ids)


def name_of(session: Session) -> str:
    return session.title or session.id


def answers_to(session: Session, name: str) -> bool:
    """A sub-agent titled `scout:north` answers to that, to `scout`, to `north` and to its id."""
    title = (session.title or "") if session.parent_id else ""
    return name in (session.id, session.external_session_id, title, *title.split(":", 1))


def named(main: Session, name: str) -> list[Session]:
    """The sub-agents that answer to a name, the newest first."""
    return [member for member in of(main).order_by("-id") if answers_to(member, name)]


def describe(member: Session) -> Json:
    if member.outside:
        (kind, _, task), model = name_of(member).partition(":"), member.model_override
        tasks: Any = AgentRecord.objects.filter(pk=member.id).values_list("task", flat=True)
    else:
        kind, task = member.agent_name, ""
        model = member.model_override or next(iter(member.usage), None)
        tasks = member.tasks.order_by("id").values_list("objective", flat=True)
    return {"kind": kind, "task": cut(tasks.last() or task, 500), "model": model}


def is_running(member: Session) -> bool:
    """One that we know only from a transcript, which tells of no end, runs until it goes quiet."""
    unended = bool(member.outside) and member.task_status is None
    return member.busy or (unended and timezone.now() - member.updated_at < ALIVE)


def announce(tree: Tree, member: Session, event: str) -> None:
    """Mark in its parent's transcript that an outside sub-agent left or returned, once each."""
    parent = tree.session(str(member.parent_id))
    marks = Item.objects.filter(session=parent, type="resource_event", data__resource_id=member.id)
    if marks.count() == (DISPATCHED, RETURNED).index(event):
        status = {"status": member.task_status} if event == RETURNED else {}
        resource = {"title": member.title, **describe(member), **status}
        transcript.mark(tree, parent, event, "session", member.id, resource)
