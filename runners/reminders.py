"""Tells a model when its answer is unfinished or it is repeating an error, and when to give up."""

from collections import Counter
from collections.abc import Iterator, Sequence

from omnigent.core.errors import Refusal
from omnigent.core.text import cut
from runners.harnesses.base import (
    PARSER_HINT,
    Ending,
    ModelError,
    ToolCall,
    ToolOutput,
    parse_arguments,
)
from runners.prompting.history import History, Line, is_answer, is_input
from runners.tools.workspace import sys_os_shell
from runners.turn_context import TurnContext
from sessions_app import content
from sessions_app.agents.executors import MODEL_LOOPS
from sessions_app.lifecycle import transcript
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Item

# For a turn with no input of its own: a retry of one that had answered, or one woken for a child's
# question that has been answered since. Providers refuse a history that ends with an answer.
NOTHING_NEW = "[System: nothing new has come. Go on if work is left, or give your answer again.]"
REPEATING = (
    "[System: this call has now failed {count} times in a row, and repeating it will not help. "
    "Change it, use another tool, or say what is in the way. If it is too long, split it up.]"
)
MAX_ASKED_AGAIN = 2
ANSWER_AGAIN = "[System: your last answer was not finished. Give the whole answer again.]"
ASK_AGAIN: dict[Ending, str] = {
    "cut_off": "[System: your last answer was too long. Give the whole answer again, shorter.]",
    "unparsed_call": "[System: your tool call was written as text, so it did not run. "
    "Make a real tool call, or answer without one.]",
}
UNFINISHED: dict[Ending, str] = {
    "cut_off": "The answer was cut off at the limit of output tokens. "
    "Raise max_tokens in executor.extra, or ask for less.",
    "refused": "The provider refused to give the answer.",
    "paused": "The provider paused its search too often to finish the answer.",
    "broken": "The provider stopped before the answer or tool call was finished.",
    "unknown": "The provider ended the answer without a finish reason that means success.",
    "unparsed_call": f"The model writes its tool calls as text. {PARSER_HINT}",
}


def add(tree: Tree, ctx: TurnContext, text: str) -> None:
    message = content.user_message(text, is_meta=True)
    transcript.add_input(tree, ctx.session, message, turn=ctx.turn, cause=Item.Cause.REMINDER)


def due(ctx: TurnContext, past: History) -> str | None:
    """Returns what to tell the model before it is asked. Raises `Refusal` if it is in a loop."""
    if not past.lines:
        return None
    last = past.lines[-1].entry
    if is_answer(last):
        return NOTHING_NEW
    if not (isinstance(last, ToolOutput) and last.failed):
        return None
    if ctx.executor.harness not in MODEL_LOOPS:  # A program watches its own loop.
        return None
    this_turn = [line for line in past.lines if line.round == ctx.turn.round]
    count, name = _repeated_errors(this_turn)
    limit = ctx.executor.max_repeated_errors
    if count >= limit:
        raise Refusal(
            f"The tool {cut(name, 100)} failed in the same way {count} times in a row: "
            f"{cut(last.output, 500)}",
            code="repeated_tool_error",
        )
    return REPEATING.format(count=count) if 1 < count == limit // 2 else None


def must_finish(ctx: TurnContext, ending: Ending) -> bool:
    """Whether an answer that ended this way may not end the turn.

    A person can read the note on an unfinished answer, but a program would take it for a result.
    """
    is_result = ctx.turn.task_id or ctx.output_schema is not None
    return ending in ("broken", "unparsed_call") or (ending != "whole" and bool(is_result))


def ask_again(tree: Tree, ctx: TurnContext, ending: Ending) -> ModelError | None:
    """Ask for a finished answer. Returns the error to fail with if that is of no more use."""
    latest = ctx.session.items.filter(response_id=ctx.turn.id).order_by("-seq")
    asked = 0
    for type_, cause in latest.values_list("type", "cause")[:50]:
        if type_ == "function_call":
            break
        asked += cause == Item.Cause.REMINDER
    if ending == "refused" or asked >= MAX_ASKED_AGAIN:
        return ModelError("incomplete_answer", UNFINISHED[ending])
    add(tree, ctx, ASK_AGAIN.get(ending, ANSWER_AGAIN))
    return None


def _repeated_errors(lines: Sequence[Line]) -> tuple[int, str]:
    """Of the latest steps in which every call failed: how many share one call or one error."""
    counts: Counter[tuple[str, str]] = Counter()
    for step in _steps_from_latest(lines):
        if not all(output.failed and not _runs_command(call) for call, output in step):
            break
        counts.update(
            {(call.name, text) for call, out in step for text in (call.arguments, out.output)}
        )
    return max(((count, name) for (name, _), count in counts.items()), default=(0, ""))


def _runs_command(call: ToolCall) -> bool:
    """A command may rightly fail many times, as a test does while its bug is being looked for."""
    return call.name == sys_os_shell.name and "command" in parse_arguments(call.arguments)


def _steps_from_latest(lines: Sequence[Line]) -> Iterator[list[tuple[ToolCall, ToolOutput]]]:
    outputs: dict[str, ToolOutput] = {}
    step: list[tuple[ToolCall, ToolOutput]] = []
    for entry in reversed([line.entry for line in lines]):
        if step and (isinstance(entry, ToolOutput) or is_input(entry)):
            yield step
            step = []
        if isinstance(entry, ToolOutput):
            outputs[entry.call_id] = entry
        elif isinstance(entry, ToolCall) and entry.call_id in outputs:
            step.append((entry, outputs.pop(entry.call_id)))
    if step:
        yield step
