"""Checks a tool call before it runs, and its output before the model reads it."""

from omnigent.core.text import to_json
from runners.policy_gates import gate, inputs
from runners.turn_context import TurnContext
from sessions_app.lifecycle import calls
from sessions_app.lifecycle.inputs import waiting
from sessions_app.lifecycle.tree import write
from sessions_app.models import Call, CallOutcome


def screen_calls(ctx: TurnContext, open_calls: list[Call]) -> None:
    """Afterwards, the calls that are still ready may run.

    They are checked in the model's order, so that a limit allows the first ones.
    """
    for call in open_calls:
        if call.state != Call.State.READY:
            continue
        if call.output is not None:
            _screen_output(ctx, call, call.output)
        elif ctx.session.has_rulings or ctx.policies.handles("tool_call", "tool_result"):
            _screen_call(ctx, call)
        if call.name == "sys_read_inbox" and not ctx.turn.background:
            inputs.screen_results(ctx, waiting(ctx.session))


def _screen_call(ctx: TurnContext, call: Call) -> None:
    try:
        data = gate.describe_call(call)
    except ValueError:
        return  # It cannot run, and its output will say why.
    decision = gate.decide(ctx, "tool_call", call.id, data, about=data, call=call)
    guarded = ctx.policies.handles("tool_result")
    if decision.result == "DENY":
        with ctx.lease.tx() as tree:
            output = to_json({"error": f"Denied by policy: {decision.reason}"})
            calls.close(tree, ctx.turn, call, output, CallOutcome.DENIED)
    elif decision.result == "ASK":
        assert call.state == Call.State.WAITING
    elif decision.data or guarded:
        arguments = to_json(decision.data["arguments"]) if decision.data else call.arguments
        with ctx.lease.tx():
            write(call, arguments=arguments, guarded=guarded)


def _screen_output(ctx: TurnContext, call: Call, output: str) -> None:
    about = gate.describe_call(call)
    data = {"result": output, "outcome": CallOutcome(str(call.outcome)).value}
    decision = gate.decide(ctx, "tool_result", call.id, data, about=about, call=call)
    if decision.result == "ASK":
        assert call.state == Call.State.WAITING
        return
    outcome = CallOutcome.DENIED if decision.result == "DENY" else CallOutcome(data["outcome"])
    with ctx.lease.tx() as tree:
        calls.close(tree, ctx.turn, call, gate.screened_result(decision, output), outcome)
