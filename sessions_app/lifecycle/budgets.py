"""What a tree, or a child with its descendants, may spend.

A tree whose budget is spent pauses until its owner raises it. A child whose own budget is spent
fails, since its parent can decide what to do next.
"""

from omnigent.core.errors import Invalid, Refusal
from omnigent.core.text import Json
from sessions_app import prices, wire
from sessions_app.agents.spec import Executor
from sessions_app.lifecycle import leases, scheduling, transcript
from sessions_app.lifecycle.leases import Lease
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Session

EXCEEDED = "budget_exceeded"
MEASURES = {"max_cost_usd": "total_cost_usd", "max_tokens": "total_tokens"}


def allow_model_call(lease: Lease, executor: Executor) -> bool:
    """False if the turn has been parked for want of budget. Raises if it must fail instead."""
    session = lease.session
    while session.parent_id:
        _require_prices(session, executor)
        if spent := _spent(session):
            raise Refusal(f"The budget of {session} is spent: {spent}.", code=EXCEEDED)
        is_root = session.parent_id == lease.root.id
        session = lease.root if is_root else Session.objects.get(id=session.parent_id)
    _require_prices(session, executor)
    if not _spent(session):
        return True
    with lease.tx() as tree:
        if spent := _spent(tree.root):  # It may have been raised in the meantime.
            _pause(tree, lease.session, spent)
            leases.park(tree, lease.turn)
    return not spent


def _spent(session: Session) -> str | None:
    caps = session.caps()
    for limit, measure in MEASURES.items():
        if limit in caps and (used := wire.usage_totals(session.usage)[measure]) >= caps[limit]:
            return f"{used:.10g} used, and {limit} is {caps[limit]:.10g}"
    return None


def _require_prices(session: Session, executor: Executor) -> None:
    if "max_cost_usd" in session.caps():
        for model in (str(executor.model), *executor.fallback_models):
            if not prices.has_price(executor, model):
                raise Refusal(
                    f"max_cost_usd is set, but the price of {model} is not known. Give it in the "
                    "agent file as executor.price: {input: ..., output: ...}, in US dollars per "
                    "million tokens, or limit max_tokens instead.",
                    code="price_unknown",
                )


def _pause(tree: Tree, session: Session, spent: str) -> None:
    error = {
        "code": EXCEEDED,
        "message": f"The budget is spent: {spent}. Raise it, and the work goes on: "
        f'PATCH /v1/sessions/{tree.root.id} with {{"limits": {{...}}}}.',
    }
    for member in tree.lineage(session):
        if not member.paused and (member.busy or member is session):
            tree.change(member, paused=True)
            transcript.add_output(tree, member, "error", {"source": "execution", **error})
            scheduling.set_status(tree, member, Session.Status.FAILED, member.task_status, error)


def set_limits(tree: Tree, session: Session, limits: Json) -> None:
    """Override limits, where None gives back the agent's. Paused work goes on if it now can."""
    if session.parent_id:
        require_budget_only(limits)
    tree.change(session, limits=session.limits | limits)
    go_on(tree)


def require_budget_only(limits: Json) -> None:
    """A child's limits can cap its spending alone."""
    for name, value in limits.items():
        if name not in MEASURES and value is not None:
            raise Invalid(f"limits.{name} holds for a whole tree: set it on the top-level session.")


def go_on(tree: Tree) -> None:
    """Resume what was paused, unless the budget is still spent."""
    if _spent(tree.root):
        return
    for found in Session.objects.filter(root=tree.root, paused=True):
        member = tree.adopt(found)
        tree.change(member, paused=False)
        status = Session.Status.RUNNING if member.active_turn_id else Session.Status.WAITING
        scheduling.set_status(tree, member, status, member.task_status)
        if member.active_turn_id:
            scheduling.resume(tree, member.active_turn_id)
