"""Handing work to a child or to a background turn, and settling it once."""

from datetime import timedelta
from typing import Any

from django.db.models import Count, Exists, OuterRef, Q, QuerySet

from omnigent.core.prepared import insert, prepared, update
from omnigent.core.text import Json, cut
from sessions_app import wire
from sessions_app.lifecycle import (
    calls,
    limits,
    messages,
    questions,
    reports,
    rulings,
    scheduling,
    transcript,
)
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.models import Call, Dispatch, Session, Turn

Form, State = Dispatch.Form, Dispatch.State


def task_of(child: Session) -> Dispatch | None:
    """The dispatch that a session is working on."""
    if child.parent_id is None:
        return None
    return _running_on.first(child.id)


@prepared
def _running_on(child_id: str) -> QuerySet[Dispatch]:
    return Dispatch.objects.filter(child_id=child_id, state=State.RUNNING)


@prepared
def _one_to_a_child(parent_id: str, *, states: tuple[str, ...]) -> QuerySet[Dispatch, tuple[str]]:
    found = Dispatch.objects.filter(parent_id=parent_id, state__in=states, turn=None)
    return found.values_list("id")[:1]


@prepared
def _unread_count(parent_id: str) -> QuerySet[Dispatch, int]:
    unread = Dispatch.objects.filter(parent_id=parent_id, unread=True).values("parent")
    return unread.annotate(count=Count("*")).values_list("count", flat=True)


def open_ones() -> QuerySet[Dispatch]:
    return Dispatch.objects.filter(state__in=Dispatch.OPEN)


def children_at_work(parent: Session) -> bool:
    return bool(_one_to_a_child(parent.id, states=Dispatch.OPEN))


def short_title(child: Session) -> str:
    return (child.title or child.id).removeprefix(f"{child.agent_name}:")


def send(tree: Tree, call: Call, child: Session, message: Json) -> None:
    """Give a child a message. If it is at work for its parent, one result follows for both."""
    if child.round == 0 or task_of(child) is None:
        hand_out(tree, call, child, message, form=Form.SEND, objective=wire.message_text(message))
    elif not questions.answer(tree, child, wire.message_text(message)):
        messages.deliver(tree, child, message)


def hand_out(tree: Tree, call: Call, child: Session, message: Json, **fields: Any) -> Dispatch:
    """Open a dispatch, with `fields` of the model set. It starts as soon as it may."""
    parent = tree.session(str(child.parent_id))
    terms, lead = child.spec().delegation, parent.spec(call.turn.agent_version)
    dispatch = Dispatch(
        parent=parent,
        call=call,
        child=child,
        agent_name=child.agent_name,
        title=short_title(child),
        timeout=terms.timeout,
        inline=(terms.delivery or lead.delivery) == "inline" or not lead.async_enabled,
        has_events=terms.task_events,
        **fields,
    )
    resource = {"title": dispatch.title}
    transcript.mark(tree, parent, "session.subagent.delegated", "session", child.id, resource)
    if _may_start(dispatch, child):
        _start(tree, dispatch, message)
    else:
        dispatch.state, dispatch.message = State.WAITING, message
        insert(dispatch)
        if not child.busy:
            scheduling.set_status(tree, child, child.status, Session.Task.LAUNCHING)
        elif dispatch.blocking:
            questions.escalate(tree, parent, child)
    return dispatch


def _may_start(dispatch: Dispatch, child: Session) -> bool:
    if child.round and task_of(child):
        return False
    if dispatch.in_order and dispatch.index:
        return False
    return dispatch.slots is None or _slots_taken(dispatch.parent_id) < dispatch.slots


def _slots_taken(parent_id: str) -> int:
    running = Dispatch.objects.filter(parent_id=parent_id, state=State.RUNNING)
    return running.filter(slots__isnull=False).count()


def _start(tree: Tree, dispatch: Dispatch, message: Json) -> None:
    child = tree.session(str(dispatch.child_id))
    dispatch.state, dispatch.message, dispatch.started_at = State.RUNNING, None, tree.now
    dispatch.usage = wire.usage_totals(child.usage)
    if child.round and dispatch.form != Form.SEND:  # Each task starts from a current copy.
        given = tree.session(dispatch.parent_id).variables
        merged = child.variables | given
        tree.change(child, variables=merged if limits.fits("variables", merged) else given)
    if dispatch.timeout:
        dispatch.deadline = tree.now + timedelta(seconds=dispatch.timeout)
    if dispatch._state.adding:
        insert(dispatch)
    else:
        update(dispatch, ["state", "message", "started_at", "usage", "deadline"])
    _emit(tree, dispatch, "started", parent_tool_call_id=dispatch.call.call_id)
    messages.deliver(tree, child, message)


def start_waiting(tree: Tree, parent: Session) -> None:
    """Start, oldest first, each dispatch whose child, slot and predecessor no longer hold it up."""
    if not _one_to_a_child(parent.id, states=(State.WAITING,)):
        return
    waiting = Dispatch.objects.filter(parent=parent, state=State.WAITING).order_by("id")
    child_busy = Dispatch.objects.filter(child=OuterRef("child"), state=State.RUNNING)
    before = open_ones().filter(call=OuterRef("call"), index__lt=OuterRef("index"))
    free = waiting.filter(~Exists(child_busy), Q(in_order=False) | ~Exists(before))
    while dispatch := free.filter(Q(slots=None) | Q(slots__gt=_slots_taken(parent.id))).first():
        _start(tree, dispatch, dispatch.message)


def run_in_background(tree: Tree, turn: Turn, call: Call, tool: str, arguments: str) -> Dispatch:
    """Run one tool call beside the session's turns. Its output goes to the inbox, silently."""
    session = tree.session(turn.session_id)
    job = Turn.objects.create(
        session=session,
        round=turn.round,
        background=True,
        agent_version=turn.agent_version,
        due_at=tree.now,
    )
    Call.objects.create(turn=job, call_id=job.id, name=tool, arguments=arguments)
    scheduling.enqueue(tree, session, job)
    return Dispatch.objects.create(
        parent=session, call=call, form=Form.TOOL, turn=job, agent_name=tool, started_at=tree.now
    )


def settle(tree: Tree, dispatch: Dispatch, state: str, result: str, *, wake: bool = True) -> None:
    """End an open dispatch, and give its parent the result: as its call's output, or by a notice.

    With `wake=False` the parent is being stopped itself, and at most its inbox hears.
    """
    ended = {"state": state, "result": result, "settled_at": tree.now, "deadline": None}
    if dispatch.child_id is None:
        write(dispatch, **ended, unread=True)
        return
    parent, child = tree.session(dispatch.parent_id), tree.session(dispatch.child_id)
    spent = wire.usage_totals(child.usage, less=dispatch.usage) if dispatch.started_at else {}
    write(dispatch, **ended, unread=not dispatch.blocking, usage=spent)
    resource = {"title": dispatch.title, "status": state}
    transcript.mark(tree, parent, "session.subagent.returned", "session", child.id, resource)
    tree.emit(parent, "session.usage", **wire.usage_fields(parent))
    _emit_end(tree, dispatch)
    if not wake:
        return
    start_waiting(tree, parent)
    if not dispatch.blocking:
        if rulings.defer(tree, parent, dispatch.id):
            write(dispatch, unread=False)
        else:
            _notify(tree, parent, dispatch)
        scheduling.wake(tree, parent, notice=True)
    elif dispatch.form != Form.SUBTASKS:
        calls.settle(tree, dispatch.call, reports.output(dispatch, tree.root.has_rulings))
    elif not open_ones().filter(call=dispatch.call_id).exists():
        batch = Dispatch.objects.filter(call=dispatch.call_id).order_by("index")
        calls.settle(tree, dispatch.call, reports.batch_output(batch, tree.root.has_rulings))


def _emit_end(tree: Tree, dispatch: Dispatch) -> None:
    text, usage = cut(dispatch.result, reports.MAX_RESULT), dispatch.usage
    if dispatch.state == State.COMPLETED:
        _emit(tree, dispatch, "completed", result=text, usage=usage)
    else:
        error = text or dispatch.state
        details = f"{dispatch.agent_name} {dispatch.state}: {error}"
        _emit(
            tree,
            dispatch,
            "failed",
            status=dispatch.state,
            error=error,
            content=details,
            usage=usage,
        )


def _emit(tree: Tree, dispatch: Dispatch, what: str, **fields: Any) -> None:
    if dispatch.has_events:
        tree.emit(
            tree.session(dispatch.parent_id),
            f"session.task.{what}",
            task_id=dispatch.id,
            agent_name=dispatch.agent_name,
            objective=cut(dispatch.objective, reports.MAX_RESULT),
            child_session_id=dispatch.child_id,
            **fields,
        )


def release(tree: Tree, dispatch: Dispatch, result: str, turn: Turn | None) -> None:
    """Announce a deferred result as the parent's policies left it, to `turn` or to the next."""
    write(dispatch, result=result, unread=True)
    _notify(tree, tree.session(dispatch.parent_id), dispatch, turn)


def _notify(tree: Tree, parent: Session, dispatch: Dispatch, turn: Turn | None = None) -> None:
    unread = _unread_count.first(parent.id) or 0
    verdicts = reports.verdicts_on(dispatch) if tree.root.has_rulings else ""
    notice = reports.notice(dispatch, unread, verdicts)
    transcript.add_input(tree, parent, notice, turn=turn)


def read_inbox(tree: Tree, session: Session) -> list[Dispatch]:
    """Take every unread entry, in order of arrival."""
    unread = Dispatch.objects.filter(parent=session, unread=True)
    entries = list(unread.order_by("settled_at", "id"))
    unread.update(unread=False)
    if not session.unscreened:
        scheduling.already_knows(tree, session)
    return entries
