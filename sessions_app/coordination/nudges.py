"""Lines from the server to an agent. They reach it as messages that are no part of the chat."""

from django.db import transaction

from omnigent.core.text import Json
from sessions_app import content
from sessions_app.coordination.locking import attend
from sessions_app.lifecycle import messages
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.models import AgentRecord, Environment, Nudge

KEPT = 100


def send(record: AgentRecord, environment: Environment, title: str, detail: str) -> Nudge | None:
    """A stopped agent gets none, so a session that follows it never hears of this."""
    if record.stopped_at:
        return None
    nudge = Nudge.objects.create(record=record, environment=environment, title=title, detail=detail)
    old = list(environment.nudges.order_by("-id").values_list("id", flat=True)[KEPT:])
    environment.nudges.filter(id__in=old).exclude(delivered_at=None).delete()
    transaction.on_commit(deliver, robust=True)
    return nudge


def deliver() -> None:
    """Wake our own sessions with their nudges. An outside session collects its own."""
    due = Nudge.objects.filter(delivered_at=None, record__session__outside="").order_by("id")
    attend(due, "record__session__root_id", _deliver)


def _deliver(tree: Tree, nudge: Nudge) -> None:
    write(nudge, delivered_at=tree.now)
    messages.deliver(tree, tree.session(nudge.record_id), message(nudge))


def message(nudge: Nudge) -> Json:
    text = f"[System: nudge] {nudge.title}\n{nudge.detail}".strip()
    return content.user_message(text, is_meta=True)
