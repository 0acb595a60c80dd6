"""The JSON of schedules, triggers and webhooks, which the routes and the tools share."""

from datetime import datetime
from typing import Any

from omnigent.core.text import Json
from sessions_app import wire
from sessions_app.automation import firings, recurrence
from sessions_app.models import Delivery, Firing, Schedule, Trigger, Webhook
from sessions_app.models.automations import Automation


def _fields(row: Any, names: str) -> Json:
    values = {name: getattr(row, name) for name in names.split()}
    return {k: wire.seconds(v) if isinstance(v, datetime) else v for k, v in values.items()}


def _automation(row: Automation) -> Json:
    common = _fields(row, "id name state paused_reason created_at updated_at")
    return common | {"owner_user_id": row.owner.username}


def _run_template(source: firings.Source) -> Json:
    names = "agent_id prompt model_override reasoning_effort workspace max_cost_usd timeout"
    last = firings.newest_first(source).exclude(status=Firing.Status.SCHEDULED).first()
    return {
        **_automation(source),
        **_fields(source, names),
        "last_run_at": last and wire.seconds(last.fired_at or last.scheduled_at),
        "last_run_status": last and last.status,
        "last_run_conversation_id": last and last.session_id,
    }


def schedule_object(schedule: Schedule) -> Json:
    upcoming = [each.isoformat() for each in recurrence.preview(schedule)]
    return {
        **_run_template(schedule),
        **_fields(schedule, "rrule cron timezone catch_up allow_overlap"),
        "run_at": schedule.run_at and schedule.run_at.isoformat(),
        "next_run_at": upcoming[0] if upcoming else None,
        "next_runs": upcoming,
        "host_id": None,
        "permission_mode": None,
        "execution_target": "connected_host",
    }


def trigger_url(trigger: Trigger, server_url: str) -> str:
    return f"{server_url}/v1/triggers/{trigger.id}/events"


def trigger_object(trigger: Trigger, server_url: str) -> Json:
    return {
        **_run_template(trigger),
        **_fields(trigger, "filter session_key max_runs_per_hour"),
        "url": trigger_url(trigger, server_url),
    }


def firing_object(firing: Firing) -> Json:
    names = "id status manual run_id error_code error scheduled_at fired_at finished_at"
    if firing.schedule_id:
        source = {"scheduled_task_id": firing.schedule_id}
    else:
        source = _fields(firing, "trigger_id delivery_id")
    return _fields(firing, names) | source | {"conversation_id": firing.session_id}


def webhook_object(webhook: Webhook) -> Json:
    return _automation(webhook) | _fields(webhook, "url events format")


def delivery_object(delivery: Delivery) -> Json:
    names = "id webhook_id event body status attempts response_status error created_at attempted_at"
    retry_at = delivery.due_at if delivery.status == Delivery.Status.PENDING else None
    return _fields(delivery, names) | {"next_attempt_at": retry_at and wire.seconds(retry_at)}
