"""Nudges: messages from the server to an agent, which are marked as not part of the chat."""

from django.db import transaction
from django.db.models import QuerySet

from omnigent.core.text import Json
from sessions_app import content
from sessions_app.coordination.locking import sweep_records
from sessions_app.lifecycle import inputs
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.models import AgentRecord, Environment, Nudge

MAX_KEPT = 100


def send(record: AgentRecord, environment: Environment, title: str, detail: str) -> Nudge | None:
    """Stores a nudge and delivers it after the commit. Returns None if the agent has stopped."""
    if record.stopped_at:
        return None
    nudge = Nudge.objects.create(record=record, environment=environment, title=title, detail=detail)
    old = list(environment.nudges.order_by("-id").values_list("id", flat=True)[MAX_KEPT:])
    environment.nudges.filter(id__in=old).exclude(delivered_at=None).delete()
    transaction.on_commit(lambda: deliver(record), robust=True)
    return nudge


def undelivered() -> QuerySet[Nudge]:
    return Nudge.objects.filter(delivered_at=None, record__session__outside="")


def deliver(record: AgentRecord | None = None) -> None:
    """Delivers nudges to sessions that run on this server. Outside sessions poll for theirs."""
    due = undelivered()
    if record:  # The sender must not wait for the locks of other recipients.
        due = due.filter(record=record)
    sweep_records(due.order_by("id"), "record__session__root_id", _deliver)


def _deliver(tree: Tree, nudge: Nudge) -> None:
    write(nudge, delivered_at=tree.now)
    inputs.deliver(tree, tree.session(nudge.record_id), message(nudge), inputs.Kind.NUDGE)


def message(nudge: Nudge) -> Json:
    text = f"[System: nudge] {nudge.title}\n{nudge.detail}".strip()
    return content.user_message(text, is_meta=True)
