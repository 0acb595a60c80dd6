"""Tools for work that goes on beside a turn: starting it, reading its results and cancelling it."""

from collections.abc import Iterator, Sequence

from django.db.models import Q

from omnigent.core.errors import Invalid
from omnigent.core.text import Json, to_json
from runners.tools.base import Effect, Tool, Use, tool
from runners.work import Work
from sessions_app.lifecycle import dispatches, endings, reports, scheduling
from sessions_app.models import Dispatch


def offer(work: Work, equipment: Sequence[Tool]) -> Iterator[Tool]:
    spec = work.spec
    runs_async = spec.async_enabled and any(each.effect is not Effect.TREE for each in equipment)
    if runs_async:
        yield from (sys_call_async, sys_cancel_async)
    if spec.wakes_later or runs_async:
        yield sys_cancel_task
        if spec.async_enabled:
            yield sys_read_inbox


@tool(Effect.TREE)
def sys_read_inbox(use: Use) -> str:
    """Take the results of finished sub-agents and background calls. It never waits."""
    entries = dispatches.read_inbox(use.tree, use.session)
    return "\n\n".join(map(reports.inbox_entry, entries)) or "Inbox is empty — no completed tasks."


@tool(Effect.TREE)
def sys_call_async(use: Use, tool: str, args: str | Json) -> Json:
    """Run one of your tools in the background, with `args` as JSON text. Its output goes to your
    inbox and does not wake you."""
    if tool not in use.tools:
        raise Invalid(f"there is no tool named {tool!r}")
    if use.tools[tool].effect is Effect.TREE:
        raise Invalid(f"{tool} cannot run in the background; call it directly")
    arguments = args if isinstance(args, str) else to_json(args)
    dispatch = dispatches.run_in_background(use.tree, use.work.turn, use.call, tool, arguments)
    handle = f"handle_{dispatch.id}"
    return {
        "handle_id": handle,
        "task_id": handle,
        "tool_name": tool,
        "status": "in_progress",
        "message": "Running in the background. Collect its output with sys_read_inbox.",
    }


@tool(Effect.TREE)
def sys_cancel_async(use: Use, handle_id: str) -> Json:
    """Cancel a call that sys_call_async started."""
    dispatch = _latest(use, handle_id)
    if dispatch is None or dispatch.turn_id is None or dispatch.state not in Dispatch.OPEN:
        raise Invalid(f"no in-flight task with handle_id {handle_id}")
    endings.cancel(use.tree, dispatch)
    return {"cancelled": True, "handle_id": handle_id}


@tool(Effect.TREE)
def sys_cancel_task(use: Use, task_id: str) -> Json:
    """Cancel a sub-agent's task or a background call."""
    dispatch = _latest(use, task_id)
    if dispatch is None:
        raise Invalid(f"no in-flight task with task_id {task_id}")
    if dispatch.state not in Dispatch.OPEN:
        return {"cancelled": False, "task_id": task_id, "status": dispatch.state}
    with scheduling.own_doing(use.tree, use.session):
        endings.cancel(use.tree, dispatch)
    return {"cancelled": True, "task_id": task_id, "status": "cancelled"}


def _latest(use: Use, task_id: str) -> Dispatch | None:
    named = Q(id=task_id.removeprefix("handle_")) | Q(child_id=task_id)
    found = Dispatch.objects.filter(named, parent=use.session).order_by("id")
    return found.filter(state__in=Dispatch.OPEN).last() or found.last()
