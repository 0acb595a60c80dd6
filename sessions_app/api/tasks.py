"""Routes for what a session has delegated, and for what was spent."""

from typing import Literal

from pydantic import Field

from omnigent.core.errors import NotFound
from omnigent.core.text import Json
from sessions_app import wire
from sessions_app.accounts.access import Level
from sessions_app.api import snapshots
from sessions_app.api.paging import PageQuery, each, page
from sessions_app.api.parsing import Text
from sessions_app.api.routing import SESSION, Access, ApiRequest, Router
from sessions_app.lifecycle import stopping
from sessions_app.lifecycle.transactions import locked
from sessions_app.models import Dispatch, Session, Usage
from sessions_app.usage import spending
from sessions_app.wire import answers
from sessions_app.wire.answers import Answer, Identified, Page

router = Router("Delegation and usage")


class ChildQuery(PageQuery):
    tool = Text(required=False)
    session_name = Text(required=False)


class Task(Identified):
    object: Literal["task"]
    form: Literal["send", "task", "background", "subtask", "subtasks", "tool"]
    agent_name: str
    objective: str
    child_session_id: str | None
    status: Literal["waiting", "running", "completed", "failed", "cancelled"]
    outcome: answers.Outcome | None
    retry_of: str | None
    note: str | None
    completed: bool
    result: str | None
    error: str | None
    usage: Json | None


class Tokens(Answer):
    input_tokens: int
    output_tokens: int
    cost_usd: float | None


class ModelCall(Identified, Tokens):
    object: Literal["model_call"]
    session_id: str
    response_id: str | None
    agent_name: str
    provider: str
    model: str
    cache_read_tokens: int
    cache_write_tokens: int


class Spending(Tokens):
    total_tokens: int


class DaySpending(Spending):
    day: str = Field(json_schema_extra={"format": "date"})
    model_calls: int


class ModelSpending(Spending):
    provider: str
    model: str
    model_calls: int


class SessionSpending(Identified, Spending):
    title: str | None
    updated_at: int
    models: dict[str, float]


class UsageReport(Answer):
    object: Literal["usage_report"]
    cost_today: float
    cost_last_7d: float
    cost_last_30d: float
    total_cost_usd: float
    daily_costs: list[DaySpending]
    models: list[ModelSpending]
    sessions: list[SessionSpending]


def task_object(dispatch: Dispatch) -> Json:
    completed, is_open = dispatch.state == Dispatch.State.COMPLETED, dispatch.state in Dispatch.OPEN
    return {
        "id": dispatch.id,
        "object": "task",
        "form": dispatch.form,
        "agent_name": dispatch.agent_name,
        "objective": dispatch.objective,
        "child_session_id": dispatch.child_id,
        "status": dispatch.state,
        "outcome": dispatch.outcome,
        "retry_of": dispatch.retry_of_id,
        "completed": completed,
        "result": dispatch.result if completed else None,
        "error": None if completed or is_open else dispatch.result or dispatch.state,
        "note": dispatch.note or None,
        "usage": None if is_open else dispatch.usage,
        "created_at": wire.seconds(dispatch.created_at),
    }


def model_call_object(call: Usage) -> Json:
    same = ("session_id", "response_id", "agent_name", "provider", "model", "cost_usd")
    tokens = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
    return {
        "id": call.id,
        "object": "model_call",
        "created_at": wire.seconds(call.finished_at),
        **{field: getattr(call, field) for field in (*same, *tokens)},
    }


@router.route(
    "GET", f"{SESSION}/child_sessions", Level.READ, query=ChildQuery, answer=Page[answers.Child]
)
def list_children(request: ApiRequest, session: Session) -> Json:
    """List the open children."""
    children = session.children.all()
    query = request.validated_query
    rows = children.filter(closed=False)
    if "tool" in query or "session_name" in query:
        # Here and not in SQL, where a prefix match ignores case on some databases.
        wanted = (query.get("tool"), query.get("session_name"))
        titles = rows.exclude(title=None).values_list("id", "title")
        rows = rows.filter(id__in=[key for key, title in titles if _is_named(str(title), *wanted)])
    return page(query, rows, snapshots.child_rows, cursors=children)


def _is_named(title: str, tool: str | None, name: str | None) -> bool:
    before, _, after = title.partition(":")
    return tool in (None, before) and name in (None, after)


@router.route("GET", f"{SESSION}/tasks", Level.READ, query=PageQuery, answer=Page[Task])
def list_tasks(request: ApiRequest, session: Session) -> Json:
    """List what a session has delegated."""
    tasks = session.dispatches.all()
    return page(request.validated_query, tasks, each(task_object))


@router.route("POST", f"{SESSION}/tasks/<task_id>/cancel", Level.EDIT, answer=Task)
def cancel_task(request: ApiRequest, session: Session, task_id: str) -> Json:
    """Cancel a task. A task that has ended stays as it is."""
    with locked(session.root_id) as tree:
        dispatch = session.dispatches.filter(id=task_id).first()
        if dispatch is None:
            raise NotFound(f"Task {task_id} not found.")
        if dispatch.state in Dispatch.OPEN:
            stopping.cancel(tree, dispatch)
    return task_object(dispatch)


@router.route("GET", f"{SESSION}/usage", Level.READ, query=PageQuery, answer=Page[ModelCall])
def list_model_calls(request: ApiRequest, session: Session) -> Json:
    """List the model calls of a session and its descendants."""
    calls = Usage.objects.filter(root_id=session.root_id)
    if session.parent_id:
        calls = calls.filter(session__in={session.id, *session.descendant_ids()})
    return page(request.validated_query, calls, each(model_call_object), by=("finished_at", "id"))


@router.route("GET", "/v1/usage", Access.USER, answer=UsageReport)
def get_usage_report(request: ApiRequest) -> Json:
    """Sum up what your sessions have spent."""
    return spending.report(request.user)
