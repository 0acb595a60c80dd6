"""Continues or denies the waiting work when a policy's approval is answered or expires."""

from omnigent.core.text import to_json
from sessions_app.lifecycle import calls, elicitations, scheduling, stopping
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import CallOutcome, Elicitation, Outcome
from sessions_app.policies import held_messages, stored_decisions

State = Elicitation.State


def after_approval(tree: Tree, approval: Elicitation) -> None:
    if approval.kind != Elicitation.Kind.APPROVAL:
        return
    _continue_work(tree, approval)
    if approval.state == State.ACCEPT and (ruling := getattr(approval, "ruling", None)):
        for other in stored_decisions.matching_approvals(tree, ruling):
            elicitations.close(tree, other, State.ACCEPT, by=approval.answered_by)
            _continue_work(tree, other)


def _continue_work(tree: Tree, approval: Elicitation) -> None:
    session, ruling = tree.session(approval.session_id), getattr(approval, "ruling", None)
    if ruling and approval.state == State.ACCEPT:
        stored_decisions.apply(tree, session, stored_decisions.outcome(ruling).held)
    if approval.turn is None:
        held_messages.release(tree, approval.ruling)
    elif approval.call is None:
        scheduling.resume(tree, approval.turn.id)
    elif approval.state == State.ACCEPT or approval.params["phase"] == "tool_result":
        calls.run_again(tree, approval.call)
    elif approval.state == State.DECLINE and not approval.turn.background:
        calls.decline(tree, approval.call)
        reason = f"The user declined: {approval.message}"
        stopping.interrupt(tree, session, reason, keep_messages=True, outcome=Outcome.DENIED)
    else:
        why = ": the approval timed out" if approval.state == State.EXPIRED else " by user"
        calls.settle(
            tree, approval.call, to_json({"error": f"Tool call denied{why}"}), CallOutcome.DENIED
        )
