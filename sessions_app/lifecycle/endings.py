"""Recording how a turn ended. `engine.advance` decides what follows from that."""

from omnigent.core.text import Json, clean, cut
from sessions_app import content
from sessions_app.lifecycle import (
    budgets,
    calls,
    dispatches,
    inputs,
    questions,
    scheduling,
    status,
    stopping,
    task_results,
    transcript,
)
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.models import Dispatch, Outcome, Session, Turn

POLICY_DENIED = "policy_denied"
OUTCOME_OF_ERROR = {budgets.EXCEEDED: Outcome.OVER_BUDGET, POLICY_DENIED: Outcome.DENIED}

REPAIR = "[System: your answer breaks its schema: {}. Answer again, with valid JSON alone.]"
ANSWER_MISSING = "[System: you have given no final answer to your task. Give it now.]"


def complete(tree: Tree, turn: Turn, text: str, schema_error: str | None = None) -> None:
    """The model has given the turn's last answer, which may break `output_schema`."""
    session = tree.session(turn.session_id)
    if turn.task_id is None or _awaits_children(session, turn.task_id):
        scheduling.close_turn(tree, turn, Outcome.COMPLETED)
    elif text.strip() and not schema_error:
        scheduling.close_turn(tree, turn, Outcome.COMPLETED, result=text)
    else:
        _reject_answer(tree, session, turn, schema_error)


def is_final(session: Session, turn: Turn, text: str, schema_error: str | None) -> bool:
    """Whether this answer would finish the session's work."""
    if turn.task_id is None:
        return not dispatches.has_working_children(session)
    return bool(text.strip()) and not schema_error and not _awaits_children(session, turn.task_id)


def _awaits_children(session: Session, task_id: str) -> bool:
    """An answer is not final while a child is at work, or its result or question is unread."""
    holding = inputs.holding_back(task_id, inputs.waiting(session))
    return any(each.reply_to_id for each in holding) or dispatches.has_working_children(session)


def _is_last_chance(session: Session, task: Dispatch) -> bool:
    """Whether no further turn of this task is in sight."""
    holding = inputs.holding_back(task.id, inputs.waiting(session))
    return not holding and not dispatches.has_working_children(session)


def _reject_answer(tree: Tree, session: Session, turn: Turn, schema_error: str | None) -> None:
    """Ask again for an answer that is empty or breaks its schema, as often as is allowed."""
    task = Dispatch.objects.get(id=str(turn.task_id))
    if schema_error:
        allowed = session.spec(turn.agent_version).delegation.max_repairs
        reminder = REPAIR.format(schema_error)
        error = f"The answer breaks output_schema: {schema_error}"
    else:
        allowed, reminder, error = 1, ANSWER_MISSING, "The answer was empty, also when asked again."
    if not _is_last_chance(session, task):
        scheduling.close_turn(tree, turn, Outcome.COMPLETED)
    elif task.repairs < allowed:
        write(task, repairs=task.repairs + 1)
        remind(tree, session, reminder)
        scheduling.close_turn(tree, turn, Outcome.COMPLETED)
    elif task_results.finished_answers(task):
        note = _error("no_later_answer", f"a later message got no valid answer. {error}")
        scheduling.close_turn(tree, turn, Outcome.COMPLETED, result="", error=note)
    else:
        fail(tree, turn, "llm", "output_schema" if schema_error else "empty_answer", error)


def remind(tree: Tree, session: Session, text: str) -> None:
    data = content.user_message(text, is_meta=True)
    inputs.deliver(tree, session, data, inputs.Kind.REMINDER)


def deny(tree: Tree, turn: Turn, reason: str) -> None:
    """A policy's denial has taken the place of the turn's answer. It is never a task's result."""
    session = tree.session(turn.session_id)
    task = inputs.task_of(session) if turn.task_id else None
    ends_task = task is not None and _is_last_chance(session, task)
    if task and task.parent_id is None:  # A run's result has no room for a note about it.
        has_nothing = True
    elif task:
        has_nothing = ends_task and not task_results.finished_answers(task)
    else:  # Its caller was promised JSON or a failure.
        has_nothing = session.spec(turn.agent_version).delegation.output_schema is not None
    if has_nothing:
        fail(tree, turn, "execution", POLICY_DENIED, content.denial(reason))
        return
    what = "a message to the sub-agent, or its answer to one"
    note = _error(POLICY_DENIED, f"{what}, was denied by policy: {reason}")
    result = "" if ends_task else None
    scheduling.close_turn(
        tree, turn, Outcome.DENIED, state=Turn.State.COMPLETED, result=result, error=note
    )


def complete_background(tree: Tree, turn: Turn) -> None:
    scheduling.close_turn(tree, turn, Outcome.COMPLETED)
    dispatches.settle(tree, turn.dispatch, *calls.background_result(turn))


def fail(tree: Tree, turn: Turn, source: str, code: str, message: str) -> None:
    """End an open turn with an error. The session takes new messages afterwards."""
    session, error = tree.session(turn.session_id), _error(code, message)
    outcome = OUTCOME_OF_ERROR.get(code, Outcome.FAILED)
    stopping.abandon(tree, turn)
    if not turn.background:
        transcript.add_output(tree, session, "error", {"source": source, **error}, turn)
    scheduling.close_turn(tree, turn, outcome, state=Turn.State.FAILED, error=error)
    if turn.background:
        dispatches.settle(tree, turn.dispatch, outcome, error["message"])
    elif inputs.task_of(session) is None:
        if code == questions.UNANSWERED:  # No model gets to work around the question.
            inputs.interrupt(inputs.waiting(session), keep=inputs.is_from_person)
        status.publish(tree, session)  # Pending input may start another turn at once.


def _error(code: str, message: str) -> Json:
    return {"code": code, "message": cut(clean(message), 4000)}
