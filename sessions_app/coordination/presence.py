"""Whether a session is there: hearing from it, and its end."""

from omnigent.core.errors import Conflict
from sessions_app.coordination import crew
from sessions_app.coordination.locking import lock_record
from sessions_app.lifecycle import elicitations, scheduling
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.models import AgentRecord, Elicitation, Hold, Nudge, Question, Session, Work

UNFINISHED = (Session.Task.LAUNCHING, Session.Task.IN_PROGRESS)


def main_of(session: Session) -> Session:
    """The session that this one acts under: its root, unless a nearer one was bound itself."""
    mains = AgentRecord.objects.filter(dispatcher=None)
    while session.parent and not mains.filter(session=session).exists():
        session = session.parent
    return session


def record_of(session: Session) -> AgentRecord | None:
    return AgentRecord.objects.select_related("session").filter(session=session).first()


def hear(tree: Tree, session: Session, main: Session | None = None) -> AgentRecord:
    """Lock the record, and note a sign of life. A sub-agent's counts for its `main` too."""
    if session.closed or session.archived:
        raise Conflict(f"Session {session.id} is {'closed' if session.closed else 'archived'}.")
    lock_record()
    tree.change(tree.root, on_record=True, updated_at=tree.root.updated_at)
    main = main or main_of(session)
    dispatcher = None if main == session else hear(tree, tree.session(main.id), main)
    signs = {"heard_at": tree.now, "stopped_at": None, "halted": False, "dispatcher": dispatcher}
    record, _ = AgentRecord.objects.update_or_create(session=session, defaults=signs)
    record.session = session
    return record


def revive(tree: Tree, session: Session) -> None:
    """One of our sessions that was stopped is alive again once it is given a message."""
    if tree.root.on_record and not session.outside and not session.archived:
        lock_record()
        AgentRecord.objects.filter(session=session).update(stopped_at=None, heard_at=tree.now)


def end(tree: Tree, session: Session, *, halt: bool = False) -> None:
    """Stop the records of a session and its descendants, and drop what they had open.

    `halt` makes an outside session, which we cannot reach, stop when it next reports.
    """
    if not tree.root.on_record:
        return
    lock_record()
    members = tree.subtree(session)
    records = AgentRecord.objects.filter(session__in=members, stopped_at=None)
    records.update(
        stopped_at=tree.now, halted=halt, commands={}, launches=[], asking=False, compacting=False
    )
    Nudge.objects.filter(record__session__in=members, delivered_at=None).delete()
    ids = [member.id for member in members]
    Work.objects.filter(session_id__in=ids, ended_at=None).update(ended_at=tree.now)
    for question in Question.objects.filter(session_id__in=ids, takeover=True, closed_at=None):
        write(question, closed_at=tree.now)
        elicitations.close(tree, question.elicitation, Elicitation.State.CANCEL)
    for member in members:
        if member.outside and member.task_status in UNFINISHED:
            scheduling.set_status(tree, member, Session.Status.IDLE, Session.Task.CANCELLED)
        if member.outside and member.parent_id:
            crew.announce(tree, member, crew.RETURNED)


def hold_on(session: Session) -> Hold | None:
    return Hold.objects.select_related("environment").filter(record_id=main_of(session).id).first()


def hold_refusal(hold: Hold) -> Conflict:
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


def require_free(session: Session) -> None:
    """Raises `Conflict` if the session may not write."""
    if hold := hold_on(session):
        raise hold_refusal(hold)
    if is_halted(session) or is_halted(main_of(session)):
        raise Conflict(
            "The user stopped this session. Join an environment again only when asked to go on.",
            code="stopped",
        )


def why_offline(record: AgentRecord) -> str | None:
    if hold := Hold.objects.filter(record=record).first():
        return str(hold)
    if record.alive:
        return None
    return "It has stopped." if record.stopped_at else "Nothing reports for it."
