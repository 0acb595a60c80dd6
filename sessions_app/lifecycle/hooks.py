"""Where features attach to the engine, which imports none of them.

`sessions_app.apps` connects the handlers. Those that get a `Tree` run in its transaction.
"""

from collections.abc import Callable
from typing import Generic, ParamSpec

from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Call, Dispatch, Elicitation, Session, Turn

P = ParamSpec("P")


class Hook(Generic[P]):
    """Like a Django signal, with typed arguments."""

    def __init__(self) -> None:
        self._handlers: dict[Callable[P, object], None] = {}

    def connect(self, handler: Callable[P, object]) -> None:
        self._handlers[handler] = None

    def send(self, *args: P.args, **kwargs: P.kwargs) -> bool:
        """Call every handler. True if one of them returned a true value."""
        return any([handler(*args, **kwargs) for handler in self._handlers])  # noqa: C419


child_creating: Hook[[Tree, Session]] = Hook()  # Before its row is stored.
session_stopped: Hook[[Tree, Session]] = Hook()  # Once, for it and all its descendants.
session_archived: Hook[[Tree, Session]] = Hook()
sessions_deleted: Hook[[Tree, list[str]]] = Hook()
sessions_purging: Hook[[str, list[str]]] = Hook()  # With the root's id, outside any transaction.

turn_starting: Hook[[Tree, Session]] = Hook()
turn_claiming: Hook[[Tree, Turn]] = Hook()  # The turn is still queued.
turn_abandoning: Hook[[Tree, Turn]] = Hook()  # Its elicitations are still pending.
turn_ended: Hook[[Tree, Turn]] = Hook()
call_ended: Hook[[Tree, Turn, Call, str, str]] = Hook()  # With its output and its outcome.

task_ended: Hook[[Tree, Dispatch]] = Hook()  # A child's.
run_ended: Hook[[Tree, Dispatch]] = Hook()
tree_paused: Hook[[Tree]] = Hook()  # Its root, or a new run, has begun to wait for budget.
person_asked: Hook[[Tree, Elicitation]] = Hook()  # Again when a new run waits behind it.

# A person has answered, or the time has run out. Each handler acts on its own kind.
elicitation_resolved: Hook[[Tree, Elicitation]] = Hook()
# True keeps a child's text out of this parent's transcript until the parent's turn shows it.
withholds_child_text: Hook[[Tree, Session]] = Hook()
# True keeps a turn paused. It takes the owner's id, and the scope of the cap that paused the turn.
cap_is_reached: Hook[[int, str]] = Hook()
