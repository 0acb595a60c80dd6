"""The states of turns, calls, tasks and elicitations, and the moves that are allowed between them.

Every move is one conditional UPDATE, so one that is not listed here, or that has been made
already, changes nothing.
"""

from collections.abc import Mapping
from typing import Any

from omnigent.core.prepared import update_if
from sessions_app.models import Call, Dispatch, Elicitation, Turn

Stateful = Turn | Call | Dispatch | Elicitation
_Turn, _Call, _Task, _Asked = Turn.State, Call.State, Dispatch.State, Elicitation.State

# For each state, the states from which a row may enter it.
SOURCES: Mapping[type[Stateful], Mapping[str, tuple[str, ...]]] = {
    Turn: {
        _Turn.QUEUED: Turn.OPEN,
        _Turn.RUNNING: (_Turn.QUEUED,),
        _Turn.PARKED: (_Turn.RUNNING,),
        _Turn.PAUSED: (_Turn.RUNNING,),
        _Turn.COMPLETED: (_Turn.RUNNING,),
        _Turn.FAILED: Turn.OPEN,
        _Turn.CANCELLED: Turn.OPEN,
    },
    Call: {
        _Call.READY: Call.OPEN,
        _Call.STARTED: (_Call.READY,),
        _Call.WAITING: Call.OPEN,
        _Call.DONE: Call.OPEN,
    },
    Dispatch: {
        _Task.RUNNING: (_Task.WAITING,),
        _Task.COMPLETED: (_Task.RUNNING,),
        _Task.FAILED: (_Task.RUNNING,),
        _Task.CANCELLED: Dispatch.OPEN,
    },
    Elicitation: {
        _Asked.ACCEPT: (_Asked.PENDING,),
        _Asked.DECLINE: (_Asked.PENDING,),
        _Asked.CANCEL: (_Asked.PENDING,),
        _Asked.EXPIRED: (_Asked.PENDING,),
    },
}


class IllegalMove(Exception):
    """A bug in the caller. It rolls the transaction back."""


def try_move(row: Stateful, state: str, **fields: Any) -> bool:
    """Store a new state with `fields`. False if the stored state does not allow the move."""
    sources = SOURCES[type(row)][state]
    return update_if(row, {"state": state, **fields}, "state", sources)


def move(row: Stateful, state: str, **fields: Any) -> None:
    """`try_move` for a caller that knows the row's state. Raises `IllegalMove` if it is wrong."""
    if not try_move(row, state, **fields):
        raise IllegalMove(f"{type(row).__name__} {row.pk} cannot become {state}.")
