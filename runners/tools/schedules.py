"""Tools that manage the schedules of the session's owner. Their output is the routes' JSON."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field

from omnigent.core.errors import Forbidden, Refusal
from omnigent.core.text import Json, to_json
from runners.tools.base import Effect, Invocation, Tool, ToolFailure, tool
from runners.turn_context import TurnContext
from sessions_app.accounts import access
from sessions_app.agents.spec import Effort
from sessions_app.automation import describing, records, schedules
from sessions_app.models import Schedule

Rrule = Annotated[str, Field(description="Such as FREQ=WEEKLY;BYDAY=MO,FR;BYHOUR=9.")]
Cron = Annotated[str, Field(description="Five fields, such as `0 9 * * MON-FRI`.")]
RunAt = Annotated[str, Field(description="For a single run: a time in ISO 8601.")]
CatchUp = Literal["latest", "skip", "all"]


def offer(ctx: TurnContext) -> Iterator[Tool]:
    if ctx.spec.scheduled_tasks:
        yield _guarded(sys_scheduled_task_create)
        yield _guarded(sys_scheduled_task_list)
        yield _guarded(sys_scheduled_task_update)
        yield _guarded(sys_scheduled_task_delete)


def _guarded(original: Tool) -> Tool:
    """Keeps the owner's schedules from other users, and reports a refusal as Omnigent does."""

    def run(inv: Invocation, arguments: Json) -> Any:
        try:
            if not access.is_private(inv.session):
                raise Forbidden(
                    "Schedules are private, and other users have access to this session."
                )
            return original.run(inv, arguments)
        except Refusal as refusal:
            body = to_json({"error": {"code": refusal.code, "message": refusal.message}})
            output = {"error": f"server returned {refusal.status}", "details": body[:500]}
            raise ToolFailure(output) from None

    return original.replace(run=run)


@tool(Effect.TREE)
def sys_scheduled_task_create(
    inv: Invocation,
    name: str,
    prompt: str,
    rrule: Rrule | None = None,
    cron: Cron | None = None,
    run_at: RunAt | None = None,
    timezone: str | None = None,
    agent_id: str | None = None,
    model_override: str | None = None,
    reasoning_effort: Effort | None = None,
    max_cost_usd: float | None = None,
    catch_up: CatchUp | None = None,
    allow_overlap: bool | None = None,
) -> Json:
    """Have an agent, by default this team, work on a prompt in a new session at set times. Give one
    of rrule, cron and run_at, in an IANA timezone (default UTC). It sees only the prompt."""
    fields = _validated(locals() | {"agent_id": agent_id or inv.session.agent_id})
    return describing.schedule_object(schedules.create(inv.session.owner, fields))


@tool(Effect.NONE)
def sys_scheduled_task_list(inv: Invocation) -> Json:
    """List the user's scheduled tasks, with their next times and how their last runs ended."""
    found = records.owned_by(inv.session.owner, Schedule).select_related("owner")
    return {"scheduled_tasks": list(map(describing.schedule_object, found))}


@tool(Effect.TREE)
def sys_scheduled_task_update(
    inv: Invocation,
    scheduled_task_id: str,
    state: Literal["active", "paused"] | None = None,
    name: str | None = None,
    prompt: str | None = None,
    rrule: Rrule | None = None,
    cron: Cron | None = None,
    run_at: RunAt | None = None,
    timezone: str | None = None,
    agent_id: str | None = None,
    model_override: str | None = None,
    reasoning_effort: Effort | None = None,
    max_cost_usd: float | None = None,
    catch_up: CatchUp | None = None,
    allow_overlap: bool | None = None,
) -> Json:
    """Change, pause or resume a scheduled task. What you leave out stays as it is."""
    fields = _validated(locals())
    schedule = records.find(inv.session.owner, Schedule, scheduled_task_id)
    return describing.schedule_object(schedules.update(schedule, fields))


@tool(Effect.TREE)
def sys_scheduled_task_delete(inv: Invocation, scheduled_task_id: str) -> Json:
    """Delete a scheduled task."""
    records.delete(records.find(inv.session.owner, Schedule, scheduled_task_id))
    return {"deleted": True, "id": scheduled_task_id}


def _validated(arguments: Json) -> Json:
    from sessions_app.api.automation_fields import ScheduleChange, read_or_refuse

    names = arguments.keys() - {"inv", "scheduled_task_id"}
    return read_or_refuse(
        ScheduleChange, {n: arguments[n] for n in names if arguments[n] is not None}
    )
