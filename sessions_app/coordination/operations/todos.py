"""Operations on to-dos, and on the work that is done for them."""

from django.db.models import QuerySet
from django.utils import timezone

from omnigent.core.errors import Conflict, Forbidden, Invalid
from sessions_app import wire
from sessions_app.coordination import nudges, subagents
from sessions_app.coordination.operations.base import Caller, Detail, Id, Line, Right, operation
from sessions_app.coordination.operations.queries import Status, get_row, with_status
from sessions_app.lifecycle.tree import write
from sessions_app.models import Todo, Work


@operation("todo.list", "GET todos", Right.READ)
def list_todos(caller: Caller, status: Status = "all") -> QuerySet[Todo]:
    """List the to-dos."""
    return with_status(caller.environment.todos.prefetch_related("work"), status, "closed_at")


@operation("todo.add", "POST todos", Right.WORK, 201)
def add(caller: Caller, title: Line, detail: Detail = "") -> Todo:
    """Add a to-do."""
    return caller.environment.todos.create(title=title, detail=detail, **caller.signature)


@operation("todo.show", "GET todos/<id>", Right.READ)
def get(caller: Caller, id: Id) -> Todo:
    """Show one."""
    return get_row(caller.environment.todos.all(), id)


def _get_open(caller: Caller, key: str) -> Todo:
    todo = get(caller, key)
    if todo.closed_at:
        raise Conflict(f"To-do {todo.id} is closed.")
    return todo


@operation("todo.assign", "POST todos/<id>/assign", Right.WORK)
def assign(caller: Caller, id: Id, to: Id | None = None) -> Todo:
    """Reserve it for one sub-agent, by title or session id. Without `to`, put it back."""
    todo = _get_open(caller, id)
    if caller.is_sub_agent:
        _require_own(caller, todo)
    write(
        todo,
        assignee=to,
        dispatcher_id=caller.main.id if caller.main else caller.environment.seat_id,
        active_at=timezone.now() if to else None,
        lapsed=None,
        report=None if to else todo.report,
    )
    return todo


def _require_own(caller: Caller, todo: Todo) -> None:
    if todo.assignee and not (caller.session and subagents.has_name(caller.session, todo.assignee)):
        raise Conflict(
            f"To-do {todo.id} is assigned to {todo.assignee}; nobody else may take it.",
            assignee=todo.assignee,
        )


@operation("todo.start", "POST todos/<id>/start", Right.WORK)
def start(caller: Caller, id: Id) -> Work:
    """Declare that you work on it now. Nobody else can until you end, report or close it."""
    todo, session = _get_open(caller, id), caller.record.session
    _require_own(caller, todo)
    if work := todo.work.filter(ended_at=None).first():
        if work.session_id == session.id:
            return work
        worker = work.agent or f"session {work.session_id}"
        raise Conflict(f"{worker} already works on to-do {todo.id}.", worker=work.session_id)
    if todo.assignee or caller.is_sub_agent:  # So that it lapses if the sub-agent goes silent.
        assign(caller, id, todo.assignee or subagents.name_of(session))
    return caller.environment.work.create(todo=todo, title=todo.title, **caller.signature)


@operation("todo.next", "POST todos:next", Right.WORK)
def start_next(caller: Caller) -> Work:
    """Start the oldest one that is neither assigned nor being worked on."""
    taken = caller.environment.work.filter(ended_at=None).exclude(todo=None).values("todo")
    ready = caller.environment.todos.filter(closed_at=None, assignee=None).exclude(id__in=taken)
    if todo := ready.order_by("id").first():
        return start(caller, todo.id)
    raise Conflict(f"No to-do in {caller.environment} is ready.", code="none_ready")


@operation("todo.report", "POST todos/<id>/report", Right.WORK)
def report(caller: Caller, id: Id, note: Line) -> Todo:
    """As a sub-agent, tell your dispatcher how it went. The to-do stays open."""
    todo, dispatcher = _get_open(caller, id), caller.record.dispatcher
    if dispatcher is None:
        raise Forbidden("Only a sub-agent reports a to-do. A main agent closes it.")
    _require_own(caller, todo)
    name, now = subagents.name_of(caller.record.session), timezone.now()
    if not todo.report or todo.report["agent"] != name:
        title = f"Sub-agent {name} reports to-do {todo.id} ({todo.title})"
        nudges.send(dispatcher, todo.environment, title, f"Close it if you agree. Its note: {note}")
    stored = {"note": note, "agent": name, "dispatcher_id": dispatcher.pk, "at": wire.seconds(now)}
    write(todo, report=stored)
    todo.work.filter(ended_at=None, session_id=caller.record.pk).update(ended_at=now)
    return todo


@operation("todo.close", "POST todos/<id>/close", Right.MAIN)
def close(caller: Caller, id: Id) -> Todo:
    """Close it. A sub-agent reports it instead."""
    todo = get(caller, id)
    write(todo, closed_at=todo.closed_at or timezone.now(), active_at=None)
    todo.work.filter(ended_at=None).update(ended_at=todo.closed_at)
    return todo


@operation("todo.reopen", "POST todos/<id>/reopen", Right.PERSON)
def reopen(caller: Caller, id: Id) -> Todo:
    """Open a closed to-do again."""
    with caller.transaction(None):
        todo = get(caller, id)
        if todo.closed_at:
            write(todo, closed_at=None, active_at=timezone.now() if todo.assignee else None)
    return todo


@operation("todo.edit", "PATCH todos/<id>", Right.PERSON)
def edit(caller: Caller, id: Id, title: Line) -> Todo:
    """Change a to-do's title."""
    with caller.transaction(None):
        todo = get(caller, id)
        write(todo, title=title)
    return todo


@operation("work.list", "GET work", Right.READ)
def list_work(caller: Caller, status: Status = "all") -> QuerySet[Work]:
    """List who does or did what."""
    return with_status(caller.environment.work.all(), status, "ended_at")


@operation("work.start", "POST work", Right.WORK, 201)
def start_work(caller: Caller, title: Line | None = None, todo_id: Id | None = None) -> Work:
    """Declare what you are doing now: a to-do, or something that has none."""
    if todo_id:
        return start(caller, todo_id)
    if title is None:
        raise Invalid("Give a title or a todo_id.")
    return caller.environment.work.create(title=title, **caller.signature)


@operation("work.end", "POST work/<id>/end", Right.WORK)
def end_work(caller: Caller, id: Id) -> Work:
    """Declare it over. Its to-do stays open."""
    work = get_row(caller.environment.work.all(), id)
    if caller.is_sub_agent and work.session_id != caller.record.pk:
        raise Forbidden("A sub-agent may end only its own work.")
    write(work, ended_at=work.ended_at or timezone.now())
    return work
