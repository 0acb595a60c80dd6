"""Shows a child's result as part of the tool output just before it, for the minimal toolset.

Small models imitate their history: a call that they have repeated, or the stand-in reply that
strict servers need between an output and a message.
"""

from dataclasses import replace

from runners.harnesses.base import Entry, Message, ToolCall, ToolOutput
from runners.turn_context import TurnContext
from sessions_app.agents.executors import MODEL_LOOPS

REPEATED = "[System: you already sent this, so it was not sent again.]"


def fold_notices(ctx: TurnContext, history: list[Entry]) -> list[Entry]:
    if not ctx.spec.is_minimal or ctx.executor.harness not in MODEL_LOOPS:
        return history
    folded: list[Entry] = []
    for entry in history:
        match [*folded[-4:], entry]:
            case [
                ToolCall() as first,
                ToolOutput(failed=False) as receipt,
                ToolCall() as again,
                ToolOutput(failed=True),
                Message(result=str()) as notice,
            ] if (first.name, first.arguments) == (again.name, again.arguments):
                output = f"{receipt.output}\n{REPEATED}\n{notice.text}"
                folded[-3:] = [replace(receipt, output=output)]
            case [*_, ToolOutput() as last, Message(result=str()) as notice]:
                folded[-1] = replace(last, output=f"{last.output}\n{notice.text}")
            case _:
                folded.append(entry)
    return folded
