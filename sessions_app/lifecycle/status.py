"""A session's status and outcome, derived from its rows. Nothing else writes them."""

from typing import Any, NamedTuple

from django.db.models import QuerySet

from omnigent.core.prepared import prepared
from omnigent.core.text import Json
from sessions_app import wire
from sessions_app.lifecycle import dispatches, elicitations, hooks, transcript
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Dispatch, Outcome, Session, Turn
from sessions_app.wire import events

Status, Task = Session.Status, Session.Task

# Omnigent's `current_task_status` has fewer values than `outcome`.
TASK_STATUS: dict[str | None, str] = {
    Outcome.COMPLETED: Task.COMPLETED,
    Outcome.CANCELLED: Task.CANCELLED,
    Outcome.DENIED: Task.CANCELLED,
}


class Derived(NamedTuple):
    """The fields of `Session` that follow from other rows."""

    status: str
    task_status: str | None
    outcome: str | None = None
    error: Json | None = None
    paused: bool = False


@prepared
def _progress(turn_id: str) -> QuerySet[Turn]:
    return Turn.objects.filter(id=turn_id).only("round", "fence", "error")


@prepared
def _paused_child(owner_id: int, root_id: str, parent_id: str) -> QuerySet[Session, Any]:
    paused = Session.objects.filter(owner_id=owner_id, paused=True, root_id=root_id)
    return paused.filter(parent_id=parent_id).values_list("error", flat=True)[:1]


def derive(tree: Tree, session: Session) -> Derived:
    if session.active_turn_id:
        turn_id = session.active_turn_id
        turn = tree.known_turns.get(turn_id) or _progress(turn_id)[0]
        task_status = Task.LAUNCHING if (turn.round, turn.fence) == (1, 0) else Task.IN_PROGRESS
        return _at_work(tree, session, Status.RUNNING, task_status, turn.error)
    tasks = dispatches.open_task_states(session)
    has_failed = session.last_error and Dispatch.State.RUNNING not in tasks
    if not has_failed and tree.root.tree_size > 1 and dispatches.has_working_children(session):
        return _at_work(tree, session, Status.WAITING, Task.IN_PROGRESS)
    ended_as = Task.FAILED if has_failed else TASK_STATUS.get(session.last_outcome)
    if session.has_rulings and elicitations.held_messages(session).exists():
        return Derived(Status.RUNNING, ended_as)
    if tasks:  # It waits for a slot.
        return Derived(Status.IDLE, Task.LAUNCHING)
    status = Status.FAILED if has_failed else Status.IDLE
    return Derived(status, ended_as, session.last_outcome, session.last_error)


def _at_work(
    tree: Tree, session: Session, status: str, task_status: str, budget_error: Json | None = None
) -> Derived:
    """A session is paused if its turn is, or one of its children."""
    if not budget_error and session.depth < tree.root.tree_size - 1:
        budget_error = _paused_child.first(session.owner_id, session.root_id, session.id)
    if budget_error:
        return Derived(Status.FAILED, task_status, Outcome.OVER_BUDGET, budget_error, paused=True)
    return Derived(status, task_status)


def publish(tree: Tree, session: Session) -> None:
    """Bring the stored status up to date."""
    _store(tree, session, derive(tree, session))


def show_answering(tree: Tree, session: Session) -> None:
    """For a response that begins and ends inside this transaction: clients wait for `running`."""
    if not session.busy and not session.outside:
        _store(tree, session, Derived(Status.RUNNING, session.task_status))
        tree.touch(session)


def report(
    tree: Tree, session: Session, status: str, task_status: str | None, error: Json | None = None
) -> None:
    """Set the status of a session that runs in another program, and so has no turns here."""
    has_ended = status in (Status.IDLE, Status.FAILED) and task_status in Outcome.values
    _store(tree, session, Derived(status, task_status, task_status if has_ended else None, error))


def announce(tree: Tree, session: Session) -> None:
    tree.emit(
        session,
        events.StatusChanged(
            status=session.status,
            outcome=session.outcome,
            response_id=session.active_turn_id,
            error=session.error,
        ),
    )


def _store(tree: Tree, session: Session, new: Derived) -> None:
    """The session's stream and its parent's hear of a change."""
    old = Derived(*(getattr(session, name) for name in Derived._fields))
    if new == old:
        return
    tree.change(session, **new._asdict())
    if new.paused and not old.paused:
        transcript.add_output(tree, session, "error", {"source": "execution", **(new.error or {})})
        if session.parent_id is None:
            hooks.tree_paused.send(tree)
    if (new.status, new.outcome) != (old.status, old.outcome):
        announce(tree, session)
    if session.parent_id:
        parent = tree.session(session.parent_id)
        child = wire.child_row(session)
        tree.emit(parent, events.ChildUpdated(child_session_id=session.id, child=child))
        if new.paused != old.paused:
            tree.flush()  # The parent's status is derived from this column.
            tree.touch(parent)
