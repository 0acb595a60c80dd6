"""Finds and describes a session's sub-agents."""

from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from omnigent.core.text import Json, cut
from sessions_app.lifecycle import transcript
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import AgentRecord, Item, Session
from sessions_app.models.environments import ALIVE

DISPATCHED, RETURNED = "session.subagent.delegated", "session.subagent.returned"
INSTRUCTION_LABEL = "omnigent.instruction"  # The last message sent to an outside sub-agent.
REFUSED = "refused"  # The error code of a sub-agent that was never started.


def descendants(main: Session) -> QuerySet[Session]:
    below = Session.objects.filter(root_id=main.root_id, depth__gt=main.depth)
    return below.filter(id__in=main.descendant_ids()) if main.parent_id else below


def name_of(session: Session) -> str:
    return session.title or session.id


def has_name(session: Session, name: str) -> bool:
    """Matches a name. `scout:north` matches that title, `scout`, `north` and its own id."""
    title = (session.title or "") if session.parent_id else ""
    return name in (session.id, session.external_session_id, title, *title.split(":", 1))


def find_by_name(main: Session, name: str) -> list[Session]:
    """Returns the sub-agents that match a name, newest first."""
    return [member for member in descendants(main).order_by("-id") if has_name(member, name)]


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
    """An imported sub-agent with no recorded end counts as running until it is inactive."""
    unended = bool(member.outside) and member.task_status is None
    return member.busy or (unended and timezone.now() - member.updated_at < ALIVE)


def announce(tree: Tree, member: Session, event: str) -> None:
    """Records in the parent's transcript that an outside sub-agent started or ended, once each."""
    parent = tree.session(str(member.parent_id))
    marks = Item.objects.filter(session=parent, type="resource_event", data__resource_id=member.id)
    if marks.count() == (DISPATCHED, RETURNED).index(event):
        status = {"status": member.task_status} if event == RETURNED else {}
        resource = {"title": member.title, **describe(member), **status}
        transcript.add_resource_event(tree, parent, event, "session", member.id, resource)
