"""The tool that pages through an output that was truncated for the model."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from pydantic import Field

from omnigent.core.errors import NotFound
from runners.harnesses.base import Entry, Message, ToolOutput
from runners.tools.base import Effect, Invocation, Tool, tool
from runners.turn_context import TurnContext
from sessions_app.agents.executors import MODEL_LOOPS
from sessions_app.lifecycle import outputs

FOOTER_CHARS = 200


def offer(ctx: TurnContext) -> Iterator[Tool]:
    yield sys_read_output


def is_needed(ctx: TurnContext, history: Sequence[Entry]) -> bool:
    """True once the history has a truncated output. A program needs the tool from its start."""
    return ctx.spec.executor.harness not in MODEL_LOOPS or any(
        outputs.READER in (entry.output if isinstance(entry, ToolOutput) else entry.text)
        for entry in history
        if isinstance(entry, (Message, ToolOutput))
    )


@tool(Effect.NONE)
def sys_read_output(
    inv: Invocation,
    output_id: str,
    offset: Annotated[int, Field(ge=0)] = 0,
    limit: Annotated[int, Field(ge=1)] = 20_000,
) -> str:
    """Read `limit` characters, from `offset`, of an output that you were shown truncated."""
    limit = min(limit, inv.ctx.max_output_chars - FOOTER_CHARS)
    items = inv.session.items.filter(type="function_call_output")
    if item := items.filter(id=output_id).first():
        text, total = outputs.read(item.id, item.data, offset, limit), outputs.length(item.data)
    elif done := inv.session.dispatches.filter(id=output_id).first():
        text, total = done.result[offset : offset + limit], len(done.result)
    else:
        raise NotFound(f"this session has no output {output_id}")
    end = offset + len(text)
    if end >= total:
        return f"{text}\n[End of the output, which has {total} characters.]"
    return f"{text}\n[{total - end} more characters follow, from offset {end}.]"
