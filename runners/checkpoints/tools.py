"""A tool call before it runs, and its output before the model reads it."""

from omnigent.core.text import to_json
from runners.checkpoints import gate, inputs
from runners.work import Work
from sessions_app.lifecycle import calls
from sessions_app.lifecycle.tree import write
from sessions_app.models import Call


def screen_calls(work: Work, open_calls: list[Call]) -> None:
    """Afterwards, the calls that are still ready may run.

    They are judged in the model's order, so that a cap lets the first ones through.
    """
    for call in open_calls:
        if call.state != Call.State.READY:
            continue
        if call.output is not None:
            _screen_output(work, call, call.output)
        elif work.session.has_rulings or work.screen.sees("tool_call", "tool_result"):
            _screen_call(work, call)
        if call.name == "sys_read_inbox" and not work.turn.background:
            inputs.screen_results(work)


def _screen_call(work: Work, call: Call) -> None:
    try:
        data = gate.described(call)
    except ValueError:
        return  # It cannot run, and its output will say why.
    decision = gate.decide(work, "tool_call", call.id, data, about=data, call=call)
    guarded = work.screen.sees("tool_result")
    if decision.result == "DENY":
        with work.lease.tx() as tree:
            output = to_json({"error": f"Denied by policy: {decision.reason}"})
            calls.close(tree, work.turn, call, output)
    elif decision.result == "ASK":
        assert call.state == Call.State.WAITING
    elif decision.data or guarded:
        arguments = to_json(decision.data["arguments"]) if decision.data else call.arguments
        with work.lease.tx():
            write(call, arguments=arguments, guarded=guarded)


def _screen_output(work: Work, call: Call, output: str) -> None:
    about = gate.described(call)
    decision = gate.decide(work, "tool_result", call.id, {"result": output}, about=about, call=call)
    if decision.result == "ASK":
        assert call.state == Call.State.WAITING
        return
    with work.lease.tx() as tree:
        calls.close(tree, work.turn, call, gate.passed_result(decision, output))
