"""Storing what policies decided: their writes, and the approval that an ASK waits for."""

from contextlib import suppress
from typing import Any

from omnigent.core.text import cut, to_json
from sessions_app.lifecycle import elicitations
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Call, Elicitation, Ruling, Session, Turn, UserPolicyState
from sessions_app.policies import rules
from sessions_app.policies.evaluation import RESERVED, Decision, Writes
from sessions_app.policies.verdict import Phase, updated

MAX_PREVIEW = 100_000
State = Elicitation.State
REFUSALS = {
    State.DECLINE: "the user declined",
    State.CANCEL: "the approval was cancelled",
    State.EXPIRED: "nobody approved in time",
}


def denial(reason: str) -> str:
    return f"[Denied by policy: {reason}]"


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
    """For an ASK, a person is shown `shown`, and `call` waits for them."""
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
    reason = f"{decision.reason} ({REFUSALS[State(ruling.approval.state)]})"
    return Decision(result="DENY", reason=reason, policy_name=decision.policy_name)


def alike(tree: Tree, ruling: Ruling) -> list[Elicitation]:
    """The open approvals that ask the same as this one: whether to pass the same threshold."""
    decision = Decision.model_validate(ruling.decision)
    if not decision.shared:
        return []
    others = elicitations.pending().filter(session__root=tree.root, ruling__decision__shared=True)
    if any(reach(update.key) == "session" for update in decision.held.state):
        others = others.filter(session=ruling.session_id)
    held = ruling.decision["held"]
    return [
        each for each in others.select_related("ruling") if each.ruling.decision["held"] == held
    ]


def defer(tree: Tree, parent: Session, key: str) -> bool:
    """Keep a child's words, a dispatch's or a call's, for the parent's `tool_result` policies.

    False if it has none. They cannot run here, inside a transaction, so its turn runs them.
    """
    if not any(rule.sees("tool_result") for rule in rules.in_force(parent, tree.root)):
        return False
    tree.change(parent, unscreened=parent.unscreened | {key: parent.round + 1})
    return True


def forget_deferred(session: Session, turn: Turn) -> None:
    """A turn ends while a child's words wait for approval. The next one is to ask again."""
    if session.unscreened:
        undecided = session.rulings.filter(approval__turn=turn, approval__state=State.PENDING)
        undecided.filter(subject__in=list(session.unscreened)).delete()


def reach(key: str) -> str:
    """Who shares this key of the state: the session, its tree or its user."""
    return key.split(".")[1] if key.startswith(RESERVED) else "session"


def apply(tree: Tree, session: Session, writes: Writes) -> None:
    if writes.labels:
        tree.change(session, labels=session.labels | writes.labels)
    for update in writes.state:
        if reach(update.key) == "user":
            rows = UserPolicyState.objects.select_for_update()
            row, _ = rows.get_or_create(user_id=session.owner_id)
            row.state = updated(row.state, [update])
            row.save()
            continue
        holder = tree.root if reach(update.key) == "tree" else session
        with suppress(TypeError):  # While it waited for approval, the key took another type.
            tree.change(holder, policy_state=updated(holder.policy_state, [update]))
