"""The record's rows as JSON, the same for the API, for tools and for pages."""

from datetime import datetime, timedelta
from functools import singledispatch
from typing import Any

from django.db.models import Model

from omnigent.core.text import Json
from sessions_app import wire
from sessions_app.coordination import crew, presence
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
def show(value: Any) -> Any:
    return value


show.register(datetime, wire.seconds)


@show.register
def _row(row: Model) -> Json:
    names = [field.attname for field in row._meta.fields if field.attname not in _HIDDEN]
    fields = {_RENAMED.get(name, name): show(getattr(row, name)) for name in names}
    return {"object": row._meta.model_name, **fields}


@show.register
def _lasting(row: Hold | Grant) -> Json:
    return _row(row) | {"environment": row.environment.name}


@show.register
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
        "holds": [show(hold) for hold in environment.holds.order_by("created_at")],
        "lapse_minutes": environment.lapse / timedelta(minutes=1),
        "quiet_minutes": environment.quiet / timedelta(minutes=1),
        "created_at": show(environment.created_at),
    }


@show.register
def _todo(todo: Todo) -> Json:
    """Fetch `work` beforehand for a list."""
    worker = next((work.session_id for work in todo.work.all() if not work.ended_at), None)
    status = "closed" if todo.closed_at else "open"
    return _row(todo) | {"status": status, "worker": worker}


@show.register
def _question(question: Question) -> Json:
    status = "closed" if question.closed_at else "open"
    return _row(question) | {"status": status, "answered_by": question.elicitation.answered_by}


@show.register
def _record(record: AgentRecord) -> Json:
    session, held = record.session, record.held
    return {
        "id": session.id,
        "object": "agent_record",
        "name": crew.name_of(session),
        "provider": session.outside or None,
        "status": record.status,
        "alive": record.alive,
        "offline_reason": presence.why_offline(record),
        "environment": held and held.name,
        "hold": show(Hold.objects.filter(record=record).first()),
        "dispatcher_id": record.dispatcher_id,
        "commands": list(record.commands.values()),
        "failure": session.error and session.error["message"],
        "compactions": record.compactions or _compactions(session),
        "heard_at": show(record.heard_at),
    }


def _compactions(session: Session) -> list[int]:
    marks = session.items.filter(type="compaction").order_by("-seq")
    return [show(at) for at in marks.values_list("created_at", flat=True)[:50]][::-1]


@show.register
def _sub_agent(session: Session) -> Json:
    reports = Report.objects.filter(subagent_id=session.id).order_by("id")
    refused = session.error and session.error["code"] == crew.REFUSED
    return {
        "id": session.id,
        "object": "sub_agent",
        "name": crew.name_of(session),
        **crew.describe(session),
        "running": crew.is_running(session),
        "status": crew.REFUSED if refused else session.task_status,
        "instruction": session.labels.get(crew.INSTRUCTION_LABEL, ""),
        "report_id": reports.values_list("id", flat=True).last(),
    }
