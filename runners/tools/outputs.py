"""The tool that pages through an output which the model was shown cut."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from pydantic import Field

from omnigent.core.errors import NotFound
from runners.harnesses.base import Entry, Message, ToolOutput
from runners.tools.base import Effect, Tool, Use, tool
from runners.work import Work
from sessions_app.agents.executors import MODEL_LOOPS
from sessions_app.lifecycle import outputs

FOOTER_ROOM = 200


def offer(work: Work) -> Iterator[Tool]:
    yield sys_read_output


def is_needed(work: Work, history: Sequence[Entry]) -> bool:
    """Only once a cut text points to it. A program is told its tools once, at its start."""
    return work.spec.executor.harness not in MODEL_LOOPS or any(
        outputs.READER in (entry.output if isinstance(entry, ToolOutput) else entry.text)
        for entry in history
        if isinstance(entry, ToolOutput | Message)
    )


@tool(Effect.NONE)
def sys_read_output(
    use: Use,
    output_id: str,
    offset: Annotated[int, Field(ge=0)] = 0,
    limit: Annotated[int, Field(ge=1)] = 20_000,
) -> str:
    """Read `limit` characters, from `offset`, of an output that you were shown truncated."""
    limit = min(limit, use.work.shown_chars - FOOTER_ROOM)
    items = use.session.items.filter(type="function_call_output")
    if item := items.filter(id=output_id).first():
        text, total = outputs.read(item.id, item.data, offset, limit), outputs.length(item.data)
    elif done := use.session.dispatches.filter(id=output_id).first():
        text, total = done.result[offset : offset + limit], len(done.result)
    else:
        raise NotFound(f"this session has no output {output_id}")
    end = offset + len(text)
    if end >= total:
        return f"{text}\n[End of the output, which has {total} characters.]"
    return f"{text}\n[{total - end} more characters follow, from offset {end}.]"
