"""Setting and removing the policies of a session or of the server."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.utils import timezone

from omnigent.core.db import write_tx
from omnigent.core.errors import Conflict, Invalid
from sessions_app.lifecycle.transactions import locked
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Policy, Session
from sessions_app.policies import registry, sandboxing

MAX_POLICIES = 100


def check(policy: Policy, *, trusted: bool) -> None:
    """Raises `Invalid`, `Forbidden`, or `Conflict` for a name that is taken."""
    if not registry.registered(policy.handler):
        raise Invalid(f"{policy.handler} is not a registered handler: see GET /v1/policy-registry.")
    if policy.enabled or policy._state.adding:  # One that no longer works can be switched off.
        holder = policy.session
        in_folder = bool(holder and sandboxing.in_server_folder(holder, holder.spec().os_env))
        registry.check(policy.spec(), trusted=trusted, in_server_folder=in_folder)
    others = Policy.objects.filter(session_id=policy.session_id).exclude(id=policy.id)
    if others.filter(name=policy.name).exists():
        raise Conflict(f"There already is a policy named {policy.name!r}.", code="already_exists")
    if others.count() >= MAX_POLICIES:
        raise Invalid(f"There already are {MAX_POLICIES} policies here, which is the limit.")


def save(policy: Policy, *, trusted: bool) -> None:
    with _editing(policy):
        check(policy, trusted=trusted)
        policy.trusted = trusted
        policy.updated_at = None if policy._state.adding else timezone.now()
        policy.save()


def attach(tree: Tree, policy: Policy) -> None:
    """Store a session's policy that has passed `check`, inside its tree's transaction."""
    policy.save()
    _invalidate_cached_rules(tree)


def add_cost_thresholds(tree: Tree, child: Session, thresholds_usd: list[float]) -> None:
    """Have a new child ask as its spending passes each threshold."""
    handler = registry.PREFIX + "cost.subagent_cost_budget"
    params = {"ask_thresholds_usd": thresholds_usd}
    attach(tree, Policy(session=child, name="cost_budget", handler=handler, factory_params=params))


def remove(policy: Policy) -> None:
    with _editing(policy):
        policy.delete()


@contextmanager
def _editing(policy: Policy) -> Iterator[None]:
    with locked(policy.session.root_id) if policy.session else write_tx() as tree:
        yield
        if tree:
            _invalidate_cached_rules(tree)


def _invalidate_cached_rules(tree: Tree) -> None:
    """Make the tree's running turns read their policies again."""
    tree.change(tree.root, policy_edits=tree.root.policy_edits + 1)
