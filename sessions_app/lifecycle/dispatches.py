"""Handing work to a child or to a background turn, and settling it once."""

from datetime import timedelta
from typing import Any

from django.db.models import Count, Exists, OuterRef, Q, QuerySet

from omnigent.core.prepared import insert, new, prepared
from omnigent.core.text import Json, cut
from sessions_app import wire
from sessions_app.lifecycle import (
    calls,
    hooks,
    inputs,
    limits,
    phases,
    questions,
    scheduling,
    task_results,
    transcript,
)
from sessions_app.lifecycle.states import move, try_move
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.models import Call, Dispatch, Outcome, Session, Turn
from sessions_app.wire import events

Form, State, Kind = Dispatch.Form, Dispatch.State, inputs.Kind


@prepared
def _open_task_states(child_id: str) -> QuerySet[Dispatch, str]:
    return open_tasks().filter(child_id=child_id).values_list("state", flat=True)


@prepared
def _next_run(root_id: str) -> QuerySet[Dispatch]:
    return open_tasks().filter(child_id=root_id).order_by("id")[:1]


@prepared
def _any_child_task(parent_id: str, *, states: tuple[str, ...]) -> QuerySet[Dispatch, tuple[str]]:
    found = Dispatch.objects.filter(
        parent_id=parent_id, state__in=states, turn=None, cancelling=False
    )
    return found.values_list("id")[:1]


@prepared
def _unread_count(parent_id: str) -> QuerySet[Dispatch, int]:
    unread = Dispatch.objects.filter(parent_id=parent_id, unread=True).values("parent")
    return unread.annotate(count=Count("*")).values_list("count", flat=True)


def open_tasks() -> QuerySet[Dispatch]:
    return Dispatch.objects.filter(state__in=Dispatch.OPEN)


def open_task_states(child: Session) -> list[str]:
    """Of the open dispatches that a session works on, or is to work on."""
    return _open_task_states(child.id) if child.takes_tasks else []


def has_working_children(parent: Session) -> bool:
    return bool(_any_child_task(parent.id, states=Dispatch.OPEN))


def short_title(child: Session) -> str:
    return (child.title or child.id).removeprefix(f"{child.agent_name}:")


def send(tree: Tree, call: Call, child: Session, message: Json) -> None:
    """Give a child a message. If it is at work for its parent, one result follows for both."""
    child.require_open()
    task = inputs.task_of(child) if child.round else None
    if task is None:
        create_task(
            tree, call, child, message, form=Form.SEND, objective=wire.message_text(message)
        )
    elif not questions.answer(tree, child, wire.message_text(message)):
        _instruct(tree, child, task, message)


def _instruct(tree: Tree, child: Session, task: Dispatch, message: Json) -> None:
    author = task.started_by.username if task.started_by else None
    sender = task.parent_id or author or ""
    inputs.deliver(tree, child, message, Kind.INSTRUCTION, author=author, sender=sender, task=task)


def create_run(tree: Tree, message: Json, **fields: Any) -> Dispatch:
    """Give the root a task with no parent. It waits until the root's earlier runs have ended."""
    root = tree.root
    run = new(
        Dispatch,
        form=Form.RUN,
        child=root,
        agent_name=root.agent_name,
        objective=cut(wire.message_text(message), task_results.MAX_RESULT),
        has_events=False,
        after_event=root.last_event,
        **fields,
    )
    tree.change(root, has_runs=True)
    _start_or_queue(tree, run, message, may_start=inputs.task_of(root) is None)
    return run


def _start_or_queue(tree: Tree, task: Dispatch, message: Json, *, may_start: bool) -> None:
    child = tree.session(str(task.child_id))
    if may_start:
        _start(tree, task)
        _instruct(tree, child, task, message)
    else:
        task.state, task.message = State.WAITING, message
        insert(task)
        tree.touch(child)


def create_task(tree: Tree, call: Call, child: Session, message: Json, **fields: Any) -> Dispatch:
    """Open a dispatch, with `fields` of the model set. It starts as soon as it may."""
    child.require_open()
    parent = tree.session(str(child.parent_id))
    delegation, parent_spec = child.spec().delegation, parent.spec(call.turn.agent_version)
    delivery = delegation.delivery or parent_spec.delivery
    dispatch = new(
        Dispatch,
        parent=parent,
        call=call,
        child=child,
        agent_name=child.agent_name,
        title=short_title(child),
        timeout=delegation.timeout,
        inline=delivery == "inline" or not parent_spec.async_enabled,
        has_events=delegation.task_events,
        **fields,
    )
    _add_subagent_event(tree, parent, dispatch, "delegated")
    _start_or_queue(tree, dispatch, message, may_start=_may_start(dispatch, child))
    if dispatch.state == State.WAITING and child.busy and dispatch.blocking:
        questions.escalate(tree, parent, child)
    return dispatch


def _may_start(dispatch: Dispatch, child: Session) -> bool:
    if child.round and inputs.task_of(child):
        return False
    if dispatch.in_order and dispatch.index:
        return False
    return dispatch.slots is None or _slots_taken(str(child.parent_id)) < dispatch.slots


def _slots_taken(parent_id: str) -> int:
    running = Dispatch.objects.filter(parent_id=parent_id, state=State.RUNNING)
    return running.filter(slots__isnull=False).count()


def _start(tree: Tree, dispatch: Dispatch) -> None:
    child = tree.session(str(dispatch.child_id))
    if child.round and dispatch.parent_id and dispatch.form != Form.SEND:
        # Each task starts from a current copy.
        _change_session(tree, child, tree.session(dispatch.parent_id).variables)
    started = {
        "message": None,
        "started_at": tree.now,
        "usage": wire.usage_totals(child.usage),
        "deadline": tree.now + timedelta(seconds=dispatch.timeout) if dispatch.timeout else None,
    }
    if dispatch._state.adding:
        vars(dispatch).update(started)
        insert(dispatch)
    else:
        move(dispatch, State.RUNNING, **started)
    if dispatch.call:
        _emit(tree, dispatch, events.TaskStarted(*_task_fields(dispatch), dispatch.call.call_id))


def apply_session_changes(tree: Tree, session: Session, task: Dispatch) -> None:
    """Call it as a task's turn starts, so that they cannot reach a reply that is ahead of it."""
    if task.session_changes:
        _change_session(tree, session, **task.session_changes)
        write(task, session_changes=None)


def _change_session(tree: Tree, child: Session, variables: Json, **fields: Any) -> None:
    """Set `fields`, and add `variables` to the child's. If both do not fit, the new ones stay."""
    merged = child.variables | variables
    tree.change(
        child, variables=merged if limits.fits("variables", merged) else variables, **fields
    )


def retry(tree: Tree, failed: Dispatch) -> None:
    """Open a failed task again as a new one. Its call has an output, so it reports by a notice."""
    parent = tree.session(str(failed.parent_id))
    same = ("parent_id", "call_id", "child_id", "agent_name", "title", "objective", "timeout")
    again = Dispatch(
        **{name: getattr(failed, name) for name in same},
        retry_of=failed,
        index=Dispatch.objects.filter(call=failed.call_id).count(),
        form=Form.SEND if failed.blocking else failed.form,
        inline=failed.inline or failed.blocking,
        has_events=failed.has_events,
    )
    _add_subagent_event(tree, parent, again, "delegated")
    _start(tree, again)
    tree.touch(parent)


def _add_subagent_event(
    tree: Tree, parent: Session, dispatch: Dispatch, what: str, **more: str
) -> None:
    resource, child_id = {"title": dispatch.title, **more}, str(dispatch.child_id)
    transcript.add_resource_event(
        tree, parent, f"session.subagent.{what}", "session", child_id, resource
    )


def start_waiting(tree: Tree, parent: Session) -> None:
    """Start, oldest first, each dispatch whose child, slot and predecessor no longer hold it up."""
    if not _any_child_task(parent.id, states=(State.WAITING,)):
        return
    waiting = Dispatch.objects.filter(parent=parent, state=State.WAITING, cancelling=False)
    child_busy = Dispatch.objects.filter(child=OuterRef("child"), state=State.RUNNING)
    before = open_tasks().filter(call=OuterRef("call"), index__lt=OuterRef("index"))
    free = waiting.filter(~Exists(child_busy), Q(in_order=False) | ~Exists(before)).order_by("id")
    while dispatch := free.filter(Q(slots=None) | Q(slots__gt=_slots_taken(parent.id))).first():
        _start_or_queue(tree, dispatch, dispatch.message, may_start=True)


def run_in_background(tree: Tree, turn: Turn, call: Call, tool: str, arguments: str) -> Dispatch:
    """Run one tool call beside the session's turns. Its output goes to the inbox, silently."""
    session = tree.session(turn.session_id)
    job = Turn.objects.create(
        session=session,
        round=turn.round,
        background=True,
        agent_version=turn.agent_version,
        due_at=tree.now,
        phases=phases.initial(tree),
    )
    Call.objects.create(turn=job, call_id=job.id, name=tool, arguments=arguments)
    scheduling.enqueue(tree, session, job)
    return Dispatch.objects.create(
        parent=session, call=call, form=Form.TOOL, turn=job, agent_name=tool, started_at=tree.now
    )


def settle(
    tree: Tree,
    dispatch: Dispatch,
    outcome: str,
    result: str,
    *,
    note: str = "",
    error_code: str = "",
    state: str | None = None,
    wake: bool = True,
) -> None:
    """End an open dispatch, and give its parent the result: as its call's output, or by a notice.

    One that has ended already stays as it is. Its `state` follows from `outcome`, unless one is
    given. With `wake=False`, or if a stop has marked it, at most the parent's inbox hears.
    """
    state = state or (State.COMPLETED if outcome == Outcome.COMPLETED else State.FAILED)
    wake = wake and not dispatch.cancelling
    ended = {
        "outcome": outcome,
        "result": result,
        "note": f"{dispatch.note} {note}".strip(),
        "error_code": error_code,
        "settled_at": tree.now,
        "deadline": None,
        "cancelling": False,
    }
    if dispatch.child_id is None:
        try_move(dispatch, state, **ended, unread=True)
        return
    child = tree.session(dispatch.child_id)
    spent = wire.usage_totals(child.usage, less=dispatch.usage) if dispatch.started_at else {}
    if dispatch.parent_id is None:
        if try_move(dispatch, state, **ended, usage=spent):
            _end_run(tree, dispatch)
        return
    parent = tree.session(dispatch.parent_id)
    is_withheld = wake and not dispatch.blocking and hooks.withholds_child_text.send(tree, parent)
    unread = not dispatch.blocking and not is_withheld
    if not try_move(dispatch, state, **ended, unread=unread, usage=spent):
        return
    hooks.task_ended.send(tree, dispatch)
    tree.touch(child)
    if parent.active_turn_id is None:
        tree.touch(parent)
    _add_subagent_event(tree, parent, dispatch, "returned", status=state)
    tree.emit(parent, events.UsageChanged(**wire.usage_fields(parent)))
    _emit_end(tree, dispatch)
    start_waiting(tree, parent)
    if wake:
        _deliver_result(tree, parent, dispatch, is_withheld)


def _end_run(tree: Tree, run: Dispatch) -> None:
    tree.touch(tree.root)
    tree.emit(tree.root, events.RunEnded(run.id))
    hooks.run_ended.send(tree, run)
    if run.started_at and (queued := _next_run.first(tree.root.id)):
        _start_or_queue(tree, queued, queued.message, may_start=True)


def _deliver_result(tree: Tree, parent: Session, dispatch: Dispatch, is_withheld: bool) -> None:
    about: Json = {"sender": dispatch.child_id, "reply_to": dispatch}
    if is_withheld:
        inputs.add(tree, parent, Kind.RESULT, **about)
    elif not dispatch.blocking:
        inputs.deliver(tree, parent, _notice(tree, dispatch), Kind.RESULT, **about)
    elif dispatch.form != Form.SUBTASKS:
        output = task_results.output(dispatch, tree.root.has_rulings)
        calls.settle(tree, calls.origin_of(dispatch), output, calls.outcome_of_tasks([dispatch]))
    elif not open_tasks().filter(call=dispatch.call_id, retry_of=None).exists():
        batch = Dispatch.objects.filter(call=dispatch.call_id, retry_of=None).order_by("index")
        output = task_results.batch_output(batch, tree.root.has_rulings)
        calls.settle(tree, calls.origin_of(dispatch), output, calls.outcome_of_tasks(batch))


def _emit_end(tree: Tree, dispatch: Dispatch) -> None:
    text, usage = cut(dispatch.result, task_results.MAX_RESULT), dispatch.usage
    if dispatch.state == State.COMPLETED:
        _emit(tree, dispatch, events.TaskCompleted(*_task_fields(dispatch), text, usage))
    else:
        error = text or dispatch.state
        details = f"{dispatch.agent_name} {dispatch.state}: {error}"
        failed = events.TaskFailed(
            *_task_fields(dispatch),
            status=dispatch.state,
            error=error,
            content=details,
            usage=usage,
        )
        _emit(tree, dispatch, failed)


def _task_fields(dispatch: Dispatch) -> tuple[str, str, str, str | None]:
    objective = cut(dispatch.objective, task_results.MAX_RESULT)
    return dispatch.id, dispatch.agent_name, objective, dispatch.child_id


def _emit(tree: Tree, dispatch: Dispatch, event: events.TaskChange) -> None:
    if dispatch.has_events:
        tree.emit(tree.session(str(dispatch.parent_id)), event)


def release(tree: Tree, dispatch: Dispatch, result: str) -> Json:
    """Put a result in the inbox as the parent's policies left it, and return its notice."""
    write(dispatch, result=result, unread=True)
    return _notice(tree, dispatch)


def _notice(tree: Tree, dispatch: Dispatch) -> Json:
    unread = _unread_count.first(str(dispatch.parent_id)) or 0
    approvals = task_results.approval_summary(dispatch) if tree.root.has_rulings else ""
    if dispatch.inline and tree.session(str(dispatch.parent_id)).spec().is_minimal:
        return task_results.short_notice(dispatch, approvals)
    return task_results.notice(dispatch, unread, approvals)


def read_inbox(tree: Tree, session: Session) -> list[Dispatch]:
    """Take every unread entry, in order of arrival."""
    unread = Dispatch.objects.filter(parent=session, unread=True)
    entries = list(unread.order_by("settled_at", "id"))
    unread.update(unread=False)
    inputs.mark_known(session, entries)
    return entries
