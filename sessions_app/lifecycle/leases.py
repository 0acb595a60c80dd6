"""A runner's hold on a turn: claiming it, writing under it, and giving it up."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TypeVar

from django.db.models import QuerySet

from omnigent.core.abort import Aborted
from omnigent.core.db import AWAY, release_connection
from omnigent.core.errors import NotFound
from omnigent.core.prepared import prepared
from sessions_app import metrics, wire
from sessions_app.lifecycle import calls, scheduling
from sessions_app.lifecycle.tree import Tree, locked, write
from sessions_app.models import Call, Session, Turn

T = TypeVar("T")

PATIENCE_SECONDS = 300


class LeaseLost(Aborted):
    """The turn was interrupted, deleted or given to another runner."""


@prepared
def _held(turn_id: str, fence: int) -> QuerySet[Turn, tuple[str]]:
    return Turn.objects.filter(id=turn_id, fence=fence, state=Turn.State.RUNNING).values_list("id")


@dataclass
class Lease:
    """`session` and `root` are as they were in the latest transaction under this lease."""

    turn: Turn
    session: Session
    root: Session

    @contextmanager
    def tx(self) -> Iterator[Tree]:
        """The tree's transaction, if the turn is still ours; else `LeaseLost`."""
        with ExitStack() as stack:
            try:
                tree = stack.enter_context(locked(self.root.id))
            except NotFound:
                raise LeaseLost from None
            turn = self.turn
            if not _held(turn.id, turn.fence):
                raise LeaseLost
            self.root, self.session = tree.root, tree.session(turn.session_id)
            yield tree

    def insist(self, row: Turn | Call, store: Callable[[Tree], T]) -> T:
        """Run `store` in `tx`, and again while the database is away, so that a result is not lost.

        A commit that failed may have gone through. So `row` is read anew before each further
        try, and `store` must tell from it whether there is anything left to do.
        """
        give_up, again = time.monotonic() + PATIENCE_SECONDS, False
        while True:
            try:
                with self.tx() as tree:
                    if again:
                        row.refresh_from_db()
                    return store(tree)
            except AWAY:
                if time.monotonic() > give_up:
                    raise
            again = True
            release_connection()
            time.sleep(0.5)


def claim(root_id: str, turn_id: str, runner_id: str) -> tuple[Lease, list[Call]] | None:
    """Take a queued turn, with its open calls. None if it is not to be had."""
    try:
        with locked(root_id) as tree:
            turn = scheduling.turn_in_state.first(turn_id, Turn.State.QUEUED)
            if turn is None:
                return None
            session, fresh = tree.session(turn.session_id), turn.started_at is None
            metrics.QUEUE_WAIT.observe((tree.now - (turn.due_at or tree.now)).total_seconds())
            write(
                turn,
                state=Turn.State.RUNNING,
                fence=turn.fence + 1,
                runner_id=runner_id,
                due_at=scheduling.lease_end(),
                started_at=turn.started_at or tree.now,
            )
            if fresh and not turn.background:
                response = wire.response_object(session, turn, "in_progress")
                tree.emit(session, "response.in_progress", response=response)
                scheduling.set_status(tree, session, session.status, Session.Task.IN_PROGRESS)
            has_calls = turn.answers or turn.background
            open_calls = calls.recover(tree, turn) if has_calls else []
            return Lease(turn, session, tree.root), open_calls
    except NotFound:
        return None


def park(tree: Tree, turn: Turn) -> None:
    """Free the thread until something calls `scheduling.resume`."""
    write(turn, state=Turn.State.PARKED, due_at=None, lapses=0)


def park_unless_ready(lease: Lease) -> list[Call] | None:
    """Park if every open call waits, and give None. Otherwise give the open calls, if any.

    Looking and parking are one transaction, so a call that settles meanwhile is not missed.
    """
    with lease.tx() as tree:
        open_calls = calls.open_in(lease.turn)
        if open_calls and all(call.state == Call.State.WAITING for call in open_calls):
            park(tree, lease.turn)
            return None
        return open_calls
