"""Getting the one decision on a subject, however often the turn comes to it."""

from typing import Any

from omnigent.core.abort import Aborted
from omnigent.core.text import Json
from runners.history import parse_arguments
from runners.work import Work
from sessions_app.lifecycle import leases, rulings
from sessions_app.models import Call
from sessions_app.policies.evaluation import Decision
from sessions_app.policies.verdict import Phase

# The part of each phase's data that a person is asked to approve. Otherwise it is the whole.
SHOWN = {"request": "user_content", "tool_call": "arguments", "tool_result": "result"}


class Parked(Aborted):
    """The turn waits for an approval or a larger budget, and runs again once it has that."""


class Denied(Exception):
    """The turn is to end with this reason as its answer."""


def applies(work: Work, phase: Phase) -> bool:
    """A ruling still holds when its policy has been removed since."""
    return work.session.has_rulings or work.screen.sees(phase)


def decide(
    work: Work,
    phase: Phase,
    subject: str,
    data: Any,
    *,
    about: Json | None = None,
    call: Call | None = None,
) -> Decision:
    """On an ASK, `call` waits. With no call the turn does, and this raises `Parked`."""
    ruling = rulings.find(work.session, phase, subject)
    if ruling is None:
        if not work.screen.sees(phase):
            return Decision()
        with work.screen.deciding(phase, data, about) as (tree, decision):
            shown = data if decision.data is None else decision.data
            shown = shown[SHOWN[phase]] if phase in SHOWN else shown
            ruling = rulings.record(
                tree, work.session, phase, subject, decision, shown, turn=work.turn, call=call
            )
    decision = rulings.outcome(ruling)
    if decision.result != "ASK" or call:
        return decision
    with work.lease.tx() as tree:  # Looking and parking together miss no answer.
        ruling.refresh_from_db()
        decision = rulings.outcome(ruling)
        if decision.result != "ASK":
            return decision
        leases.park(tree, work.turn)
    raise Parked


def described(call: Call) -> Json:
    """Raises `ValueError` if the arguments are not a JSON object."""
    return {"name": call.name, "arguments": parse_arguments(call.arguments)}


def passed_result(decision: Decision, result: str) -> str:
    if decision.result == "DENY":
        return f"[Result suppressed by policy: {decision.reason}]"
    return decision.data["result"] if decision.data else result
