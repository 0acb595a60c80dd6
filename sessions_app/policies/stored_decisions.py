"""Storing what policies decided: their writes, and the approval that an ASK waits for."""

from contextlib import suppress
from typing import Any

from omnigent.core.text import cut, to_json
from sessions_app.lifecycle import elicitations, inputs
from sessions_app.lifecycle.tree import Tree
from sessions_app.lifecycle.user_locks import lock_users
from sessions_app.models import Call, Elicitation, Ruling, Session, Turn, UserPolicyState
from sessions_app.policies import rules
from sessions_app.policies.evaluation import RESERVED, Decision, Writes
from sessions_app.policies.verdict import Phase, updated

MAX_PREVIEW = 100_000
State = Elicitation.State
DENIAL_REASONS = {
    State.DECLINE: "the user declined",
    State.CANCEL: "the approval was cancelled",
    State.EXPIRED: "nobody approved in time",
}


def record(
    tree: Tree,
    session: Session,
    phase: Phase,
    subject: str,
    decision: Decision,
    shown: Any = None,
    *,
    turn: Turn | None = None,
    call: Call | None = None,
) -> Ruling:
    """Store a decision. An ASK also opens an approval that displays `shown` and blocks `call`."""
    ruling = Ruling(
        session=session, phase=phase, subject=subject, decision=decision.model_dump(mode="json")
    )
    if decision.result == "ASK":
        assert decision.ask_timeout
        ruling.approval = elicitations.ask(
            tree,
            session,
            Elicitation.Kind.APPROVAL,
            decision.reason,
            timeout=decision.ask_timeout,
            turn=turn,
            call=call,
            params={
                "phase": phase,
                "policy_name": decision.policy_name,
                "content_preview": cut(
                    shown if isinstance(shown, str) else to_json(shown), MAX_PREVIEW
                ),
                **({"tool_name": call.name} if call else {}),
            },
        )
    for member in (session, tree.root):
        tree.change(member, has_rulings=True)
    ruling.save()
    return ruling


def find(session: Session, phase: Phase, subject: str) -> Ruling | None:
    if not session.has_rulings:
        return None
    return session.rulings.select_related("approval").filter(phase=phase, subject=subject).first()


def outcome(ruling: Ruling) -> Decision:
    """The decision, with an answered ASK turned into ALLOW or DENY."""
    decision = Decision.model_validate(ruling.decision)
    if ruling.approval is None or ruling.approval.state == State.PENDING:
        return decision
    if ruling.approval.state == State.ACCEPT:
        return decision.model_copy(update={"result": "ALLOW"})
    reason = f"{decision.reason} ({DENIAL_REASONS[State(ruling.approval.state)]})"
    return Decision(result="DENY", reason=reason, policy_name=decision.policy_name)


def matching_approvals(tree: Tree, ruling: Ruling) -> list[Elicitation]:
    """Return the pending approvals that ask about the same budget threshold as this one."""
    decision = Decision.model_validate(ruling.decision)
    if not decision.shared:
        return []
    others = elicitations.pending().filter(session__root=tree.root, ruling__decision__shared=True)
    if any(state_scope(update.key) == "session" for update in decision.held.state):
        others = others.filter(session=ruling.session_id)
    held = ruling.decision["held"]
    return [
        each for each in others.select_related("ruling") if each.ruling.decision["held"] == held
    ]


def checks_tool_results(tree: Tree, parent: Session) -> bool:
    """Whether a child's text must pass the parent's `tool_result` policies.

    They cannot run inside a transaction, so the parent's turn runs them.
    """
    return any(rule.handles("tool_result") for rule in rules.applicable(parent, tree.root))


def discard_pending(tree: Tree, turn: Turn) -> None:
    """Drop an ending turn's pending approvals of a child's text, so the next turn asks again."""
    if (session := tree.session(turn.session_id)).has_rulings:
        subjects = [each.subject for each in inputs.waiting(session) if each.awaits_policies]
        undecided = session.rulings.filter(approval__turn=turn, approval__state=State.PENDING)
        undecided.filter(subject__in=subjects).delete()


def state_scope(key: str) -> str:
    """Return who shares this state key: the session, its tree or its user."""
    return key.split(".")[1] if key.startswith(RESERVED) else "session"


def apply(tree: Tree, session: Session, writes: Writes) -> None:
    if writes.labels:
        tree.change(session, labels=session.labels | writes.labels)
    for update in writes.state:
        if state_scope(update.key) == "user":
            lock_users(session.owner_id)
            row, _ = UserPolicyState.objects.get_or_create(user_id=session.owner_id)
            row.state = updated(row.state, [update])
            row.save()
            continue
        holder = tree.root if state_scope(update.key) == "tree" else session
        with suppress(TypeError):  # While it waited for approval, the key took another type.
            tree.change(holder, policy_state=updated(holder.policy_state, [update]))
