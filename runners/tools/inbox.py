"""Tools that start and cancel background work, and read its results."""

from collections.abc import Iterator, Sequence

from django.db.models import Q

from omnigent.core.errors import Invalid
from omnigent.core.text import Json, to_json
from runners.tools.base import Effect, Invocation, Tool, tool
from runners.turn_context import TurnContext
from sessions_app.agents.signatures import InvalidArguments
from sessions_app.lifecycle import dispatches, inputs, stopping, task_results
from sessions_app.models import Dispatch


def offer(ctx: TurnContext, work_tools: Sequence[Tool]) -> Iterator[Tool]:
    spec = ctx.spec
    runs_async = spec.async_enabled and any(each.effect is not Effect.TREE for each in work_tools)
    if runs_async:
        yield from (sys_call_async, sys_cancel_async)
    if spec.wakes_later or runs_async:
        yield sys_cancel_task
        if spec.async_enabled:
            yield sys_read_inbox


@tool(Effect.TREE)
def sys_read_inbox(inv: Invocation) -> str:
    """Take the results of finished sub-agents and background calls. It never waits."""
    entries = dispatches.read_inbox(inv.tree, inv.session)
    return (
        "\n\n".join(map(task_results.inbox_entry, entries))
        or "Inbox is empty — no completed tasks."
    )


@tool(Effect.TREE, example={"args": "{}"})
def sys_call_async(inv: Invocation, tool: str, args: str | Json) -> Json:
    """Run one of your tools in the background, with `args` as JSON text. Its output goes to your
    inbox and does not wake you."""
    names = [t.name for t in inv.tools.values() if t.listed and t.effect is not Effect.TREE]
    if tool not in inv.tools:
        raise InvalidArguments(f"there is no tool named {tool!r}; use one of {to_json(names)}")
    if inv.tools[tool].effect is Effect.TREE:
        raise InvalidArguments(f"{tool} cannot run in the background; call it directly")
    arguments = args if isinstance(args, str) else to_json(args)
    dispatch = dispatches.run_in_background(inv.tree, inv.ctx.turn, inv.call, tool, arguments)
    handle = f"handle_{dispatch.id}"
    return {
        "handle_id": handle,
        "task_id": handle,
        "tool_name": tool,
        "status": "in_progress",
        "message": "Running in the background. Collect its output with sys_read_inbox.",
    }


@tool(Effect.TREE)
def sys_cancel_async(inv: Invocation, handle_id: str) -> Json:
    """Cancel a call that sys_call_async started."""
    dispatch = _latest(inv, handle_id)
    if dispatch is None or dispatch.turn_id is None or dispatch.state not in Dispatch.OPEN:
        raise Invalid(f"no in-flight task with handle_id {handle_id}")
    stopping.cancel(inv.tree, dispatch)
    return {"cancelled": True, "handle_id": handle_id}


@tool(Effect.TREE)
def sys_cancel_task(inv: Invocation, task_id: str) -> Json:
    """Cancel a sub-agent's task or a background call."""
    dispatch = _latest(inv, task_id)
    if dispatch is None:
        raise Invalid(f"no in-flight task with task_id {task_id}")
    if dispatch.state not in Dispatch.OPEN:
        return {"cancelled": False, "task_id": task_id, "status": dispatch.state}
    with inputs.caused_by(inv.session):
        stopping.cancel(inv.tree, dispatch)
    return {"cancelled": True, "task_id": task_id, "status": "cancelled"}


def _latest(inv: Invocation, task_id: str) -> Dispatch | None:
    named = Q(id=task_id.removeprefix("handle_")) | Q(child_id=task_id)
    found = Dispatch.objects.filter(named, parent=inv.session).order_by("id")
    return found.filter(state__in=Dispatch.OPEN).last() or found.last()
