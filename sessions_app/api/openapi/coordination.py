"""The routes of environments, described from their operations."""

import inspect
from dataclasses import replace
from functools import reduce
from operator import or_
from types import UnionType
from typing import Any, Literal, get_args

from django.db.models import QuerySet

from omnigent.core.text import Json
from sessions_app import models
from sessions_app.api.paging import PageQuery
from sessions_app.api.routing import Route
from sessions_app.coordination.operations import OPERATIONS
from sessions_app.coordination.operations.base import WHO
from sessions_app.wire.answers import Answer, Identified, Open, Page


class Hold(Open):
    session_id: str
    environment: str
    claimant: str
    reason: str


class Environment(Identified):
    object: Literal["environment"]
    name: str
    holder: str | None
    owner: str
    members: list[str]
    grants: list[str]
    holds: list[Hold]
    lapse_minutes: float
    quiet_minutes: float


class AgentRecord(Answer):
    id: str
    object: Literal["agent_record"]
    name: str
    provider: str | None
    status: Literal["stopped", "subagent", "compacting", "working", "busy", "idle"]
    alive: bool
    offline_reason: str | None
    environment: str | None
    hold: Hold | None
    dispatcher_id: str | None
    commands: list[Json]
    failure: str | None
    compactions: list[int]
    heard_at: int


class SubAgent(Answer):
    id: str
    object: Literal["sub_agent"]
    name: str
    kind: str
    task: str
    model: str | None
    running: bool
    instruction: str
    status: str | None
    report_id: str | None


class Titled(Identified):
    object: str
    title: str
    detail: str
    session_id: str | None


class Signed(Titled):
    created_by: str
    agent: str | None


class Todo(Signed):
    status: Literal["open", "closed"]
    assignee: str | None
    dispatcher_id: str | None
    worker: str | None
    lapsed: str | None
    report: Json | None
    closed_at: int | None


class Work(Signed):
    todo_id: str | None
    ended_at: int | None


class Report(Signed):
    subagent_id: str | None


class Question(Signed):
    status: Literal["open", "closed"]
    elicitation_id: str
    subject: str
    options: list[Any]
    takeover: bool
    answer: str | None
    answered_by: str | None
    reason: str
    closed_at: int | None


class Nudge(Titled):
    delivered_at: int | None


class Notice(Titled):
    item_id: str | None
    dismissed_at: int | None


class Outcome(Open):
    id: str


SHOWN_AS: dict[Any, Any] = {
    models.Environment: Environment,
    models.AgentRecord: AgentRecord,
    models.Todo: Todo,
    models.Work: Work,
    models.Fact: Signed,
    models.Rule: Signed,
    models.Report: Report,
    models.Question: Question,
    models.Nudge: Nudge,
    models.Notice: Notice,
    Json: Outcome,
}
LISTED_AT = {  # A queryset's annotation forgets its model.
    "environments": Environment,
    "agents": AgentRecord,
    "crew": SubAgent,
    "todos": Todo,
    "work": Work,
    "facts": Signed,
    "rules": Signed,
    "reports": Report,
    "questions": Question,
    "nudges": Nudge,
    "notices": Notice,
}


BY_ROUTE = {(each.method, f"/{each.path}"): each for each in OPERATIONS.values()}


def with_types(route: Route) -> Route:
    """Returns an operation's route with its arguments and its answer, and any other unchanged."""
    operation = BY_ROUTE.get((route.method, route.path))
    if operation is None:
        return route
    own = operation.signature.schema()
    given = own["properties"] | WHO.schema()["properties"]
    fields = {name: field for name, field in given.items() if f"<{name}>" not in operation.path}
    required = [name for name in own.get("required", ()) if name in fields]
    arguments = {"type": "object", "properties": fields, "required": required}
    returned = inspect.signature(operation.function).return_annotation
    if paged := returned is QuerySet:
        answer: Any = Page.__class_getitem__(LISTED_AT[operation.path.rpartition("/")[2]])
    else:
        kinds = get_args(returned) if isinstance(returned, UnionType) else [returned]
        answer = reduce(or_, (SHOWN_AS[kind] for kind in kinds))
    in_query = operation.method in ("GET", "DELETE")
    return replace(
        route,
        answer=answer,
        query=[*([PageQuery] if paged else []), *([arguments] if in_query else [])],
        body=None if in_query else arguments,
    )
