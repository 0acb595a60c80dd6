"""Tools that set and cancel timers."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Annotated

from pydantic import Field

from omnigent.core.text import Json
from runners.tools.base import Effect, Invocation, Tool, ToolFailure, tool
from runners.turn_context import TurnContext
from sessions_app.automation import timers


def offer(ctx: TurnContext) -> Iterator[Tool]:
    if ctx.spec.timers:
        yield from (sys_timer_set, sys_timer_cancel)


@tool(Effect.TREE)
def sys_timer_set(
    inv: Invocation,
    seconds: Annotated[float, Field(ge=0, le=1_000_000)],
    repeat: bool = False,
    note: Annotated[str, Field(max_length=10_000)] | None = None,
) -> Json:
    """Have a message with your note wake you after some seconds, once or repeatedly. It returns at
    once: end your reply rather than wait."""
    timer = timers.start(inv.tree, inv.session, timedelta(seconds=seconds), repeat, note or "")
    return {
        "timer_id": timer.id,
        "status": "scheduled",
        "seconds": seconds,
        "repeat": repeat,
        "note": note,
    }


@tool(Effect.TREE)
def sys_timer_cancel(inv: Invocation, timer_id: str) -> Json:
    """Cancel one of your timers."""
    if not timers.cancel(inv.tree, inv.session, timer_id):
        raise ToolFailure({"timer_id": timer_id, "status": "not_found"})
    return {"timer_id": timer_id, "status": "cancelled"}
