"""Operations on agents: seeing what they do, and nudging them."""

from django.db.models import F, Q, QuerySet

from omnigent.core.errors import Conflict, Invalid
from omnigent.core.text import Json
from sessions_app.accounts import access
from sessions_app.accounts.access import Level
from sessions_app.coordination import environments, nudges, presence, subagents
from sessions_app.coordination.operations.base import Caller, Detail, Id, Line, Right, operation
from sessions_app.coordination.operations.queries import get_row
from sessions_app.models import AgentRecord, Nudge, Session

# How an agent stops a task of its own, by where it runs.
STOP_INSTRUCTIONS = {
    "": "Call sys_cancel_task with task_id {}",
    "claude": "Run TaskStop with task_id {}",
}


@operation("agents.me", "GET /v1/sessions/<session_id>/presence", Right.READ)
def me(caller: Caller) -> AgentRecord | Json:
    """Show your own environment, status and hold."""
    if caller.session is None:
        raise Invalid("session_id is missing.")
    return presence.record_of(caller.session) or {
        "id": caller.session.id,
        "environment": None,
        "offline_reason": "Nothing reports for it: it has never been in an environment.",
    }


@operation("agents.list", "GET agents", Right.READ)
def list_agents(caller: Caller) -> QuerySet[AgentRecord]:
    """List the sessions that are or last were here, and what they are doing."""
    here = Q(environment=caller.environment) | Q(dispatcher__environment=caller.environment)
    return AgentRecord.objects.filter(here).select_related("session").annotate(id=F("pk"))


@operation("agents.crew", "GET crew", Right.READ)
def list_crew(caller: Caller, of: Id | None = None) -> QuerySet[Session]:
    """List the sub-agents of the session `of`, or of the holder."""
    main = get_row(list_agents(caller), of) if of else caller.environment.holder
    return (
        subagents.descendants(main.session).select_related("agent")
        if main
        else Session.objects.none()
    )


@operation("agents.nudge", "POST nudges", Right.MAIN, 201)
def nudge(caller: Caller, title: Line, detail: Detail = "", to: Id | None = None) -> Nudge:
    """Send a line to the session `to`, or to the holder."""
    record = _recipient(caller, to)
    if caller.session:
        title = f"Session {caller.session.id} says: {title}"
    if sent := nudges.send(record, caller.environment, title, detail):
        return sent
    raise Conflict(f"Session {record.pk} has stopped.")


@operation("agents.nudges", "GET nudges", Right.READ)
def list_nudges(caller: Caller) -> QuerySet[Nudge]:
    """List the latest nudges that were sent to you."""
    if caller.session:
        return caller.environment.nudges.filter(record_id=caller.session.id)
    return caller.environment.nudges.filter(record__session__in=access.visible_to(caller.user))


@operation("agents.stop_task", "POST stop_task", Right.PERSON)
def stop_task(caller: Caller, task_id: Id, description: Line, to: Id | None = None) -> Nudge:
    """Ask an agent to stop one of its background tasks. Asking twice sends one nudge."""
    with caller.transaction(None):
        record = _recipient(caller, to)
        instruction = STOP_INSTRUCTIONS.get(record.session.outside, "Stop the task {}").format(
            task_id
        )
        detail = f"{instruction} now, then go on with the rest of your work."
        sent = record.nudges.filter(detail=detail).first()
        return sent or nudge(caller, f"The user asks you to stop {description}", detail, record.pk)


def _recipient(caller: Caller, to: str | None) -> AgentRecord:
    record = (
        get_row(list_agents(caller), to) if to else environments.require_holder(caller.environment)
    )
    access.session_for(caller.user, record.pk, Level.EDIT)
    return record
