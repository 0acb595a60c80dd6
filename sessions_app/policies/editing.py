"""Setting and removing the policies of a session or of the server."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.utils import timezone

from omnigent.core.db import lock_names, write_tx
from omnigent.core.errors import Conflict, Invalid, NotFound
from omnigent.core.text import Json
from sessions_app.lifecycle.transactions import locked
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Policy, Session
from sessions_app.policies import registry, sandboxing

MAX_POLICIES = 100


def find(session: Session | None, policy_id: str) -> Policy:
    """One of the session's policies, or of the server's if there is no session."""
    if policy := Policy.objects.filter(session=session, id=policy_id).first():
        return policy
    raise NotFound(f"Policy {policy_id} not found.")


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


def save(policy: Policy, *, trusted: bool, precondition: Callable[[], None] | None = None) -> None:
    """Store every field. `precondition` runs under the lock, and may raise."""
    with _editing(policy.session):
        if precondition:
            precondition()
        _store(policy, trusted)


def update(session: Session | None, policy_id: str, changes: Json, *, trusted: bool) -> Policy:
    """Change some fields. The others are read under the lock, so another edit of them stays."""
    with _editing(session):
        policy = find(session, policy_id)
        for name, value in changes.items():
            setattr(policy, name, value)
        _store(policy, trusted)
    return policy


def _store(policy: Policy, trusted: bool) -> None:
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
    with _editing(policy.session):
        policy.delete()


@contextmanager
def _editing(session: Session | None) -> Iterator[None]:
    if session:
        with locked(session.root_id) as tree:
            yield
            _invalidate_cached_rules(tree)
    else:
        with write_tx():
            lock_names("server policies")
            yield


def _invalidate_cached_rules(tree: Tree) -> None:
    """Make the tree's running turns read their policies again."""
    tree.change(tree.root, policy_edits=tree.root.policy_edits + 1)
