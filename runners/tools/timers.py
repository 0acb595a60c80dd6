"""Tools with which an agent asks to be woken later."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Annotated

from pydantic import Field

from omnigent.core.text import Json
from runners.tools.base import Effect, Tool, Use, tool
from runners.work import Work
from sessions_app.lifecycle import timers


def offer(work: Work) -> Iterator[Tool]:
    if work.spec.timers:
        yield from (sys_timer_set, sys_timer_cancel)


@tool(Effect.TREE)
def sys_timer_set(
    use: Use,
    seconds: Annotated[float, Field(ge=0, le=1_000_000)],
    repeat: bool = False,
    note: Annotated[str, Field(max_length=10_000)] | None = None,
) -> Json:
    """Have a message with your note wake you after some seconds, once or repeatedly. It returns at
    once: end your reply rather than wait."""
    timer = timers.start(use.tree, use.session, timedelta(seconds=seconds), repeat, note or "")
    return {
        "timer_id": timer.id,
        "status": "scheduled",
        "seconds": seconds,
        "repeat": repeat,
        "note": note,
    }


@tool(Effect.TREE)
def sys_timer_cancel(use: Use, timer_id: str) -> Json:
    """Cancel one of your timers."""
    found = timers.cancel(use.tree, use.session, timer_id)
    return {"timer_id": timer_id, "status": "cancelled" if found else "not_found"}
