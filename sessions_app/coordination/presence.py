"""Tracks whether a session is active, stopped or on hold."""

from omnigent.core.errors import Conflict
from sessions_app.coordination import subagents
from sessions_app.lifecycle import elicitations, status
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.lifecycle.user_locks import lock_users
from sessions_app.models import AgentRecord, Elicitation, Hold, Nudge, Question, Session, Work

UNFINISHED = (Session.Task.LAUNCHING, Session.Task.IN_PROGRESS)


def main_session(session: Session) -> Session:
    """Returns the nearest session, from this one up, that joined an environment, or the root."""
    mains = AgentRecord.objects.filter(dispatcher=None)
    while session.parent and not mains.filter(session=session).exists():
        session = session.parent
    return session


def record_of(session: Session) -> AgentRecord | None:
    return AgentRecord.objects.select_related("session").filter(session=session).first()


def record_activity(tree: Tree, session: Session, main: Session | None = None) -> AgentRecord:
    """Locks the agent record and updates its time. A sub-agent's activity counts for `main` too."""
    if session.closed or session.archived:
        raise Conflict(f"Session {session.id} is {'closed' if session.closed else 'archived'}.")
    lock_users(tree.root.owner_id)
    tree.change(tree.root, on_record=True, updated_at=tree.root.updated_at)
    main = main or main_session(session)
    dispatcher = None if main == session else record_activity(tree, tree.session(main.id), main)
    alive = {"heard_at": tree.now, "stopped_at": None, "halted": False, "dispatcher": dispatcher}
    record, _ = AgentRecord.objects.update_or_create(session=session, defaults=alive)
    record.session = session
    return record


def revive(tree: Tree, session: Session) -> None:
    """Marks a stopped session that runs on this server as alive when it starts a turn."""
    if tree.root.on_record and not session.outside and not session.archived:
        lock_users(tree.root.owner_id)
        AgentRecord.objects.filter(session=session).update(stopped_at=None, heard_at=tree.now)


def end(tree: Tree, session: Session, *, halt: bool = False) -> None:
    """Stops the records of a session and its descendants, and closes their work and questions.

    The server cannot call an outside session, so `halt` tells it to stop when it next reports.
    """
    if not tree.root.on_record:
        return
    lock_users(tree.root.owner_id)
    ids = [session.id, *session.descendant_ids()]
    records = AgentRecord.objects.filter(session__in=ids, stopped_at=None)
    records.update(
        stopped_at=tree.now, halted=halt, commands={}, launches=[], asking=False, compacting=False
    )
    Nudge.objects.filter(record__session__in=ids, delivered_at=None).delete()
    Work.objects.filter(session_id__in=ids, ended_at=None).update(ended_at=tree.now)
    for question in Question.objects.filter(session_id__in=ids, takeover=True, closed_at=None):
        write(question, closed_at=tree.now)
        elicitations.close(tree, question.elicitation, Elicitation.State.CANCEL)
    outside = Session.objects.filter(id__in=ids).exclude(outside="").order_by("depth", "id")
    for member in map(tree.adopt, outside):
        if member.task_status in UNFINISHED:
            status.report(tree, member, Session.Status.IDLE, Session.Task.CANCELLED)
        if member.parent_id:
            subagents.announce(tree, member, subagents.RETURNED)


def halt(tree: Tree, session: Session) -> None:
    end(tree, session, halt=True)


def delete_records(tree: Tree, session_ids: list[str]) -> None:
    """Deletes the records of deleted sessions, which frees the environments that they held."""
    if tree.root.on_record:
        lock_users(tree.root.owner_id)
        AgentRecord.objects.filter(session__in=session_ids).delete()


def hold_on(session: Session) -> Hold | None:
    return (
        Hold.objects.select_related("environment")
        .filter(record_id=main_session(session).id)
        .first()
    )


def hold_error(hold: Hold) -> Conflict:
    return Conflict(
        f"This session is on hold and may not write. {hold} "
        "Switch to another environment, or claim it back.",
        code="evicted",
        environment=hold.environment.name,
        claimant=hold.claimant,
        reason=hold.reason,
    )


def is_halted(session: Session) -> bool:
    return bool(session.outside) and AgentRecord.objects.filter(pk=session.id, halted=True).exists()


def require_writable(session: Session) -> None:
    """Raises `Conflict` if the session may not write."""
    if hold := hold_on(session):
        raise hold_error(hold)
    if is_halted(session) or is_halted(main_session(session)):
        raise Conflict(
            "The user stopped this session. Join an environment again only when asked to go on.",
            code="stopped",
        )


def offline_reason(record: AgentRecord) -> str | None:
    if hold := Hold.objects.filter(record=record).first():
        return str(hold)
    if record.alive:
        return None
    return "It has stopped." if record.stopped_at else "Nothing reports for it."
