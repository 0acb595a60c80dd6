"""Coordination rows as JSON, for the API, the tools and the pages."""

from datetime import datetime, timedelta
from functools import singledispatch
from typing import Any

from django.db.models import Model

from omnigent.core.text import Json
from sessions_app import wire
from sessions_app.coordination import presence, subagents
from sessions_app.models import (
    AgentRecord,
    Environment,
    Grant,
    Hold,
    Question,
    Report,
    Session,
    Todo,
)

_RENAMED = {"record_id": "session_id"}
_HIDDEN = ("environment_id", "owner_id", "active_at")


@singledispatch
def serialize(value: Any) -> Any:
    return value


serialize.register(datetime, wire.seconds)


@serialize.register
def _row(row: Model) -> Json:
    names = [field.attname for field in row._meta.fields if field.attname not in _HIDDEN]
    fields = {_RENAMED.get(name, name): serialize(getattr(row, name)) for name in names}
    return {"object": row._meta.model_name, **fields}


@serialize.register
def _hold_or_grant(row: Hold | Grant) -> Json:
    return _row(row) | {"environment": row.environment.name}


@serialize.register
def _environment(environment: Environment) -> Json:
    members = environment.memberships.order_by("id")
    return {
        "id": environment.id,
        "object": "environment",
        "name": environment.name,
        "holder": environment.seat_id if environment.holder else None,
        "owner": environment.owner.username,
        "members": list(members.values_list("user__username", flat=True)),
        "grants": list(environment.grants.order_by("id").values_list("record_id", flat=True)),
        "holds": [serialize(hold) for hold in environment.holds.order_by("created_at")],
        "lapse_minutes": environment.lapse / timedelta(minutes=1),
        "quiet_minutes": environment.quiet / timedelta(minutes=1),
        "created_at": serialize(environment.created_at),
    }


@serialize.register
def _todo(todo: Todo) -> Json:
    """Prefetch `work` when serializing a list."""
    worker = next((work.session_id for work in todo.work.all() if not work.ended_at), None)
    status = "closed" if todo.closed_at else "open"
    return _row(todo) | {"status": status, "worker": worker}


@serialize.register
def _question(question: Question) -> Json:
    status = "closed" if question.closed_at else "open"
    return _row(question) | {"status": status, "answered_by": question.elicitation.answered_by}


@serialize.register
def _record(record: AgentRecord) -> Json:
    session, held = record.session, record.held
    return {
        "id": session.id,
        "object": "agent_record",
        "name": subagents.name_of(session),
        "provider": session.outside or None,
        "status": record.status,
        "alive": record.alive,
        "offline_reason": presence.offline_reason(record),
        "environment": held and held.name,
        "hold": serialize(Hold.objects.filter(record=record).first()),
        "dispatcher_id": record.dispatcher_id,
        "commands": list(record.commands.values()),
        "failure": session.error and session.error["message"],
        "compactions": record.compactions or _compactions(session),
        "heard_at": serialize(record.heard_at),
    }


def _compactions(session: Session) -> list[int]:
    marks = session.items.filter(type="compaction").order_by("-seq")
    return [serialize(at) for at in marks.values_list("created_at", flat=True)[:50]][::-1]


@serialize.register
def _sub_agent(session: Session) -> Json:
    reports = Report.objects.filter(subagent_id=session.id).order_by("id")
    refused = session.error and session.error["code"] == subagents.REFUSED
    return {
        "id": session.id,
        "object": "sub_agent",
        "name": subagents.name_of(session),
        **subagents.describe(session),
        "running": subagents.is_running(session),
        "status": subagents.REFUSED if refused else session.task_status,
        "instruction": session.labels.get(subagents.INSTRUCTION_LABEL, ""),
        "report_id": reports.values_list("id", flat=True).last(),
    }
