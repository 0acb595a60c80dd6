"""Checks budgets and an admin's caps before each model call, and resumes work when a cap lifts."""

from functools import cache

from omnigent.core.errors import Conflict, Refusal
from sessions_app.agents.spec import Executor
from sessions_app.lifecycle import budgets
from sessions_app.lifecycle.leases import Lease
from sessions_app.lifecycle.transactions import sweep
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Session
from sessions_app.providers import prices
from sessions_app.usage import quotas


def within_caps(lease: Lease, executor: Executor) -> bool:
    """Returns False if it has paused the turn at an admin's cap. Raises for an unknown price."""
    if (cap := _reached_cap(lease.session.owner_id, executor)) is None:
        return True
    with lease.tx() as tree:  # If the cap has just been raised, the next poll resumes the turn.
        budgets.pause_at_cap(tree, lease.turn, cap.scope, cap.why_spent())
    return False


def require_room(user_id: int, executor: Executor) -> None:
    """For a call outside any turn, which has nothing to pause."""
    if cap := _reached_cap(user_id, executor):
        raise Conflict(cap.why_spent(), code=budgets.EXCEEDED)


def is_reached(user_id: int, scope: str) -> bool:
    caps = quotas.cost_caps(user_id, server_pays=scope == quotas.Scope.SERVER)
    return any(not cap.left for cap in caps)


def resume_paused() -> None:
    """Resume the trees whose cap has been raised, or whose day or month is over."""
    paused = budgets.paused_turns().filter(error__has_key="cap")
    found = paused.values_list("session__root_id", "session__owner_id", "error__cap").distinct()
    still_reached = cache(is_reached)
    if root_ids := {root for root, owner, scope in found if not still_reached(owner, scope)}:
        roots = Session.objects.filter(id__in=root_ids).select_related("agent")
        sweep(roots, "id", _resume, only={r.id for r in roots if not budgets.why_spent(r)})


def _resume(tree: Tree, root: Session) -> None:
    budgets.resume(tree)


def _reached_cap(user_id: int, executor: Executor) -> quotas.Quota | None:
    caps = quotas.cost_caps(user_id, server_pays=prices.server_pays(executor))
    if caps:
        _require_prices(caps[0].name, executor)
    return next((cap for cap in caps if not cap.left), None)


def within_budgets(lease: Lease, executor: Executor) -> bool:
    """Returns False if it has paused the turn at its tree's budget. Raises if it must fail."""
    session = lease.session
    while True:
        if "max_cost_usd" in session.caps():
            _require_prices("max_cost_usd", executor)
        spent = budgets.why_spent(session)
        if not session.parent_id:
            break
        if spent:
            raise Refusal(f"The budget of {session} is spent: {spent}.", code=budgets.EXCEEDED)
        is_root = session.parent_id == lease.root.id
        session = lease.root if is_root else Session.objects.get(id=session.parent_id)
    if spent:
        with lease.tx() as tree:
            if spent := budgets.why_spent(tree.root):  # It may have been raised in the meantime.
                budgets.pause(tree, lease.turn, spent)
    return not spent


def _require_prices(limit: str, executor: Executor) -> None:
    for model in (executor.model or "", *executor.fallback_models):
        if not prices.has_price(executor, model):
            cause = (
                f"the price of {model} is not known. Give it"
                if model
                else "the program picks its own model. Set executor.model, or give a price"
            )
            raise Refusal(
                f"{limit} is set, but {cause} in the agent file "
                "as executor.price: {input: ..., output: ...}, in US dollars per million tokens. "
                "On the server's keys only an admin can, there or in the provider's prices.",
                code="price_unknown",
            )
