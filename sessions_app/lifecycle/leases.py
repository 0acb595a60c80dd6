"""A runner's lease on a turn: claiming the turn, writing under the lease, and releasing it."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TypeVar

from django.db.models import Exists, QuerySet

from omnigent.core.abort import Aborted
from omnigent.core.db import TRANSIENT_DB_ERRORS, release_connection
from omnigent.core.errors import NotFound
from omnigent.core.prepared import prepared
from sessions_app import wire
from sessions_app.lifecycle import calls, hooks, scheduling
from sessions_app.lifecycle.phases import move_turn
from sessions_app.lifecycle.transactions import locked
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Call, Session, Turn, UsageLimits
from sessions_app.wire import events

T = TypeVar("T")

COMMIT_TIMEOUT_SECONDS = 300


class LeaseLost(Aborted):
    """The turn was interrupted, deleted or given to another runner."""


@prepared
def _held(turn_id: str, fence: int) -> QuerySet[Turn, tuple[bool]]:
    ours = Turn.objects.filter(id=turn_id, fence=fence, state=Turn.State.RUNNING)
    ours = ours.filter(session__stopping=False, session__hidden=None)
    return ours.annotate(has_caps=Exists(UsageLimits.objects.all())).values_list("has_caps")


@dataclass
class Lease:
    """`session` and `root` are as they were in the latest transaction under this lease."""

    turn: Turn
    session: Session
    root: Session
    server_has_caps: bool = True  # Read by `check`, to spare a server with none a query.

    @contextmanager
    def tx(self) -> Iterator[Tree]:
        """The tree's transaction, if the turn is still ours; else `LeaseLost`."""
        with ExitStack() as stack:
            try:
                tree = stack.enter_context(locked(self.root.id))
            except NotFound:
                raise LeaseLost from None
            self.check()
            tree.acting_turn_id = self.turn.id
            self.root, self.session = tree.root, tree.session(self.turn.session_id)
            yield tree

    def check(self) -> None:
        """Raises `LeaseLost` unless the turn is still ours."""
        if not (rows := _held(self.turn.id, self.turn.fence)):
            raise LeaseLost
        self.server_has_caps = bool(rows[0][0])

    def commit_with_retry(self, row: Turn | Call, store: Callable[[Tree], T]) -> T:
        """Run `store` in `tx`, and retry on transient database errors, so that no result is lost.

        A commit that failed may have gone through. So `row` is reloaded before each retry, and
        `store` must check it to see whether anything is left to do.
        """
        give_up, again = time.monotonic() + COMMIT_TIMEOUT_SECONDS, False
        while True:
            try:
                with self.tx() as tree:
                    if again:
                        row.refresh_from_db()
                    return store(tree)
            except TRANSIENT_DB_ERRORS:
                if time.monotonic() > give_up:
                    raise
            again = True
            release_connection()
            time.sleep(0.5)


def claim(root_id: str, turn_id: str, runner_id: str) -> tuple[Lease, list[Call]] | None:
    """Take a queued turn, with its open calls. None if it is no longer queued."""
    try:
        with locked(root_id) as tree:
            turn = scheduling.turn_in_state.first(turn_id, state=Turn.State.QUEUED)
            if turn is None or tree.session(turn.session_id).stopping:
                return None
            session, fresh = tree.session(turn.session_id), turn.started_at is None
            hooks.turn_claiming.send(tree, turn)
            move_turn(
                tree,
                turn,
                Turn.State.RUNNING,
                fence=turn.fence + 1,
                runner_id=runner_id,
                due_at=scheduling.lease_end(),
                started_at=turn.started_at or tree.now,
            )
            if fresh and not turn.background:
                response = wire.response_object(session, turn, "in_progress")
                tree.emit(session, events.ResponseInProgress(response=response))
                if session.task_status == Session.Task.LAUNCHING:
                    tree.known_turns[turn.id] = turn
                    tree.touch(session)
            has_calls = turn.answers or turn.background
            open_calls = calls.recover(tree, turn) if has_calls else []
            return Lease(turn, session, tree.root), open_calls
    except NotFound:
        return None


def park(tree: Tree, turn: Turn, wait: str = "") -> None:
    """Free the thread until something calls `scheduling.resume`."""
    move_turn(tree, turn, Turn.State.PARKED, wait, due_at=None, lapses=0)


def park_unless_ready(tree: Tree, turn: Turn) -> list[Call] | None:
    """Park if every open call waits, and return None. Otherwise return the open calls, if any.

    Looking and parking are one transaction, so a call that settles meanwhile is not missed.
    """
    open_calls = calls.open_in(turn)
    if open_calls and all(call.state == Call.State.WAITING for call in open_calls):
        park(tree, turn)
        return None
    return open_calls


def hand_back(tree: Tree, turn: Turn) -> None:
    """Queue a running turn again, for any runner. This does not count as a lost lease."""
    move_turn(tree, turn, Turn.State.QUEUED, due_at=tree.now)
