"""Gets a policy decision once and stores it, so that a resumed turn reuses it."""

from typing import Any

from omnigent.core.abort import Aborted
from omnigent.core.text import Json
from runners.harnesses.base import parse_arguments
from runners.policy_gates import judge
from runners.turn_context import TurnContext
from sessions_app.lifecycle import leases
from sessions_app.models import Call
from sessions_app.policies import stored_decisions
from sessions_app.policies.evaluation import Decision
from sessions_app.policies.verdict import Phase
from sessions_app.usage import caps

# The part of each phase's data that a person is asked to approve. Otherwise it is the whole.
SHOWN = {"request": "user_content", "tool_call": "arguments", "tool_result": "result"}


class Parked(Aborted):
    """The turn waits for an approval or a larger budget, and runs again once it has that."""


class Denied(Exception):
    """A policy denied the turn, which ends with this reason as its answer."""


def applies(ctx: TurnContext, phase: Phase) -> bool:
    """A stored decision still applies after its policy has been removed."""
    return ctx.session.has_rulings or ctx.policies.handles(phase)


def decide(
    ctx: TurnContext,
    phase: Phase,
    subject: str,
    data: Any,
    *,
    about: Json | None = None,
    call: Call | None = None,
) -> Decision:
    """On an ASK, `call` waits. With no call the turn does, and this raises `Parked`."""
    ruling = stored_decisions.find(ctx.session, phase, subject)
    if ruling is None:
        if not ctx.policies.handles(phase):
            return Decision()
        # Inside a policy, an unknown price would deny for good. Here it fails the turn.
        if ctx.policies.may_call_model and not caps.within_caps(ctx.lease, judge.executor()):
            raise Parked
        with ctx.policies.evaluate_and_lock(phase, data, about) as (tree, decision):
            shown = data if decision.data is None else decision.data
            shown = shown[SHOWN[phase]] if phase in SHOWN else shown
            ruling = stored_decisions.record(
                tree, ctx.session, phase, subject, decision, shown, turn=ctx.turn, call=call
            )
    decision = stored_decisions.outcome(ruling)
    if decision.result != "ASK" or call:
        return decision
    with ctx.lease.tx() as tree:  # One transaction, so that an approval cannot be missed.
        ruling.refresh_from_db()
        decision = stored_decisions.outcome(ruling)
        if decision.result != "ASK":
            return decision
        leases.park(tree, ctx.turn)
    raise Parked


def describe_call(call: Call) -> Json:
    """Raises `ValueError` if the arguments are not a JSON object."""
    return {"name": call.name, "arguments": parse_arguments(call.arguments)}


def screened_result(decision: Decision, result: str) -> str:
    if decision.result == "DENY":
        return f"[Result suppressed by policy: {decision.reason}]"
    return decision.data["result"] if decision.data else result
