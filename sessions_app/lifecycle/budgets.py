"""What a tree, or a child with its descendants, may spend.

A tree whose budget is spent pauses until its owner raises it, and one at an admin's cap until that
lifts. A child whose own budget is spent fails, since its parent can decide what to do next.
"""

from django.db.models import QuerySet

from omnigent.core.errors import Invalid
from omnigent.core.text import Json
from sessions_app import wire
from sessions_app.lifecycle import hooks, scheduling
from sessions_app.lifecycle.phases import move_turn
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Session, Turn

EXCEEDED = "budget_exceeded"
MEASURES = {"max_cost_usd": "total_cost_usd", "max_tokens": "total_tokens"}


def why_spent(session: Session) -> str | None:
    """The limit that a session has reached, in words, or None."""
    caps = session.caps()
    for limit, measure in MEASURES.items():
        if limit in caps and (used := wire.usage_totals(session.usage)[measure]) >= caps[limit]:
            return f"{used:.10g} used, and {limit} is {caps[limit]:.10g}"
    return None


def pause(tree: Tree, turn: Turn, spent: str) -> None:
    message = f"The budget is spent: {spent}. Raise the session's limits, and the work goes on."
    _pause(tree, turn, {"code": EXCEEDED, "message": message})


def pause_at_cap(tree: Tree, turn: Turn, scope: str, message: str) -> None:
    """Pause at an admin's cap on the user or on the server."""
    _pause(tree, turn, {"code": EXCEEDED, "message": message, "cap": scope})


def _pause(tree: Tree, turn: Turn, error: Json) -> None:
    move_turn(tree, turn, Turn.State.PAUSED, due_at=None, lapses=0, error=error)
    tree.touch(tree.session(turn.session_id))


def set_limits(tree: Tree, session: Session, limits: Json) -> None:
    """Override limits, where None gives back the agent's. Paused work goes on if it now can."""
    if session.parent_id:
        require_budget_only(limits)
    Session.check_ceilings(limits)
    tree.change(session, limits=session.limits | limits)
    resume(tree)


def require_budget_only(limits: Json) -> None:
    """A child's limits can cap its spending alone."""
    for name, value in limits.items():
        if name not in MEASURES and value is not None:
            raise Invalid(f"limits.{name} holds for a whole tree: set it on the top-level session.")


def paused_turns() -> QuerySet[Turn]:
    """These include background turns, whose sessions do not read as paused."""
    return Turn.objects.filter(state=Turn.State.PAUSED, session__hidden=None)


def resume(tree: Tree) -> bool:
    """Resume the tree's paused turns. False if the budget is still spent."""
    if why_spent(tree.root):
        return False
    turns = list(paused_turns().filter(session__root=tree.root).order_by("id"))
    scopes = {turn.error.get("cap") for turn in turns} - {None}
    reached = {scope for scope in scopes if hooks.cap_is_reached.send(tree.root.owner_id, scope)}
    for turn in turns:
        if turn.error.get("cap") not in reached:
            scheduling.requeue(tree, turn)
            tree.touch(tree.session(turn.session_id))
    return not reached
