"""Routes for schedules, which Omnigent calls scheduled tasks."""

from typing import Literal

from pydantic import Field
from rest_framework import serializers

from omnigent.core.text import Json
from sessions_app.api.automation_fields import NewSchedule, ScheduleChange, Timing
from sessions_app.api.paging import each, page
from sessions_app.api.parsing import InputSerializer, Text
from sessions_app.api.routing import Access, ApiRequest, Router
from sessions_app.automation import describing, firings, records, recurrence, schedules
from sessions_app.models import Schedule
from sessions_app.wire.answers import Answer, Deleted, Identified

router = Router("Schedules")

TASKS, TASK = "/v1/scheduled-tasks", "/v1/scheduled-tasks/<task_id>"

FiringStatus = Literal["scheduled", "running", "succeeded", "failed", "skipped"]


class Automation(Identified):
    name: str
    owner_user_id: str
    state: Literal["active", "paused"]
    paused_reason: str | None = Field(description="Set if the server has paused it.")
    updated_at: int


class RunTemplate(Automation):
    agent_id: str | None = Field(description="Null once the agent is deleted.")
    prompt: str
    model_override: str | None
    reasoning_effort: str | None
    workspace: str | None
    max_cost_usd: float | None
    timeout: float | None
    last_run_at: int | None
    last_run_status: FiringStatus | None
    last_run_conversation_id: str | None


class SchedulePreview(Answer):
    next_runs: list[str] = Field(description="The next five times, in ISO 8601.")


class ScheduledTask(RunTemplate, SchedulePreview):
    rrule: str | None
    cron: str | None
    run_at: str | None
    timezone: str
    catch_up: Literal["latest", "skip", "all"]
    allow_overlap: bool
    next_run_at: str | None
    host_id: None
    permission_mode: None
    execution_target: Literal["connected_host"]


class ScheduledTasks(Answer):
    scheduled_tasks: list[ScheduledTask]


class Firing(Answer):
    id: str
    status: FiringStatus
    manual: bool
    run_id: str | None = Field(description="`GET /v1/runs/{run_id}` has the result.")
    conversation_id: str | None
    error_code: str | None
    error: str | None
    scheduled_at: int
    fired_at: int | None
    finished_at: int | None


class ScheduleFiring(Firing):
    scheduled_task_id: str


class ScheduleFirings(Answer):
    runs: list[ScheduleFiring]
    next_cursor: str | None


class Triggered(Answer):
    triggered: Literal[True]
    id: str
    run_id: str


class FiringQuery(InputSerializer):
    limit = serializers.IntegerField(min_value=1, max_value=1000, default=100)
    after = Text(required=False)


def firing_page(request: ApiRequest, source: firings.Source) -> Json:
    query, render = request.validated_query | {"order": "desc"}, each(describing.firing_object)
    found = page(query, source.firings.all(), render, by=("scheduled_at", "id"))
    return {"runs": found["data"], "next_cursor": found["last_id"] if found["has_more"] else None}


@router.route("POST", TASKS, Access.USER, body=NewSchedule, answer=ScheduledTask)
def create_schedule(request: ApiRequest) -> Json:
    """Schedule runs of an agent, by `rrule`, `cron` or `run_at`."""
    return describing.schedule_object(schedules.create(request.user, request.validated_data))


@router.route("GET", TASKS, Access.USER, answer=ScheduledTasks)
def list_schedules(request: ApiRequest) -> Json:
    """List your schedules."""
    found = records.owned_by(request.user, Schedule).select_related("owner")
    return {"scheduled_tasks": list(map(describing.schedule_object, found))}


@router.route("POST", f"{TASKS}/preview", Access.USER, body=Timing, answer=SchedulePreview)
def preview_schedule(request: ApiRequest) -> Json:
    """List the next five times of a rule, without storing it."""
    return {"next_runs": [at.isoformat() for at in recurrence.preview_of(request.validated_data)]}


@router.route("GET", TASK, Access.USER, answer=ScheduledTask)
def get_schedule(request: ApiRequest, task_id: str) -> Json:
    """Read one of your schedules."""
    return describing.schedule_object(records.find(request.user, Schedule, task_id))


@router.route("PATCH", TASK, Access.USER, body=ScheduleChange, answer=ScheduledTask)
def update_schedule(request: ApiRequest, task_id: str) -> Json:
    """Change, pause or resume a schedule."""
    schedule = records.find(request.user, Schedule, task_id)
    return describing.schedule_object(schedules.update(schedule, request.validated_data))


@router.route("DELETE", TASK, Access.USER, answer=Deleted)
def delete_schedule(request: ApiRequest, task_id: str) -> Json:
    """Delete a schedule. Its sessions stay."""
    records.delete(records.find(request.user, Schedule, task_id))
    return {"deleted": True, "id": task_id}


@router.route("POST", f"{TASK}/run", Access.USER, answer=Triggered, status=202)
def run_schedule(request: ApiRequest, task_id: str) -> Json:
    """Start a schedule's run now, even if it is paused."""
    firing = schedules.run_now(records.find(request.user, Schedule, task_id))
    return {"triggered": True, "id": task_id, "run_id": firing.run_id}


@router.route("GET", f"{TASK}/runs", Access.USER, query=FiringQuery, answer=ScheduleFirings)
def list_schedule_runs(request: ApiRequest, task_id: str) -> Json:
    """List what came of each due time, newest first."""
    return firing_page(request, records.find(request.user, Schedule, task_id))
