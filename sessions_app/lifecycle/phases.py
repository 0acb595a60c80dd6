"""Records what a turn did or waited for, and which other turn ended each wait.

`Turn.phases` is a list of `[kind, start, cause]`, where the kind is usually the turn's state. It is
stored by the statement that changes the state, so it costs no query of its own.
"""

from typing import Any

from django.utils import timezone

from sessions_app.lifecycle.states import move
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Turn

BACKOFF = "backoff"
RATE_LIMIT = "rate_limit"


def initial(tree: Tree) -> list[Any]:
    """The `phases` of a turn that is being created."""
    return [[Turn.State.QUEUED, tree.now.timestamp(), _cause(tree)]]


def move_turn(tree: Tree, turn: Turn, state: str, wait: str = "", **fields: Any) -> None:
    """`states.move` for a turn. `wait` names what it waits for, if its state does not say."""
    kind, phases = wait or state, turn.phases
    if phases and phases[-1][0] != kind:
        cause = _cause(tree) if phases[-1][0] == Turn.State.PARKED else None
        fields["phases"] = [*phases, [kind, tree.now.timestamp(), cause]]
    move(turn, state, **fields)
    if state not in Turn.OPEN:
        tree.ended_turn_id = turn.id


def add_backoff(turn: Turn, seconds: float) -> None:
    """Notes a failed model call and the pause before the next. The next charge stores it."""
    if turn.phases:
        now = timezone.now().timestamp()
        turn.phases += [[BACKOFF, now, None], [Turn.State.RUNNING, now + seconds, None]]


def _cause(tree: Tree) -> str | None:
    """The turn behind this transaction. None if it only carries out what a person or clock did."""
    return tree.acting_turn_id or tree.ended_turn_id
