"""A question from a tool or a child, on its way to the parent or to a person."""

from django.db.models import QuerySet

from omnigent.core.prepared import prepared
from omnigent.core.text import Json
from sessions_app.lifecycle import calls, elicitations, hooks, inputs, task_results
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.models import Call, CallOutcome, Dispatch, Elicitation, Session

ANSWER_SCHEMA = {
    "type": "object",
    "properties": {"answer": {"type": "string"}},
    "required": ["answer"],
}
UNANSWERED = "question_unanswered"


def ask_person(tree: Tree, call: Call, question: str, timeout: float | None = None) -> None:
    """The call waits, and runs again once there is an answer."""
    session = tree.session(call.turn.session_id)
    elicitations.ask(
        tree,
        session,
        Elicitation.Kind.QUESTION,
        question,
        timeout=timeout or session.spec(call.turn.agent_version).ask_timeout,
        turn=call.turn,
        call=call,
        params={"requestedSchema": ANSWER_SCHEMA},
    )


def answers_to(call: Call) -> list[object]:
    """What people have answered this call, in order. A form of one field gives that field."""
    asked = call.elicitations.filter(kind=Elicitation.Kind.QUESTION).order_by("id")
    return [
        next(iter(content.values())) if isinstance(content, dict) and len(content) == 1 else content
        for content in asked.values_list("content", flat=True)
    ]


def ask_parent(tree: Tree, call: Call, task: Dispatch | None, question: str) -> None:
    """Wake the parent with a child's question. If the parent cannot answer, ask a person."""
    queued = Dispatch.objects.filter(child=call.turn.session_id, state=Dispatch.State.WAITING)
    is_blocked = queued.filter(form__in=Dispatch.BLOCKING).exists()
    if task is None or task.parent_id is None or task.blocking or is_blocked:
        ask_person(tree, call, question)
        return
    write(call, question=question)
    parent = tree.session(task.parent_id)
    about: Json = {"sender": task.child_id, "reply_to": task, "question": call}
    if hooks.withholds_child_text.send(tree, parent):
        inputs.add(tree, parent, inputs.Kind.QUESTION, **about)
    else:
        inputs.deliver(
            tree, parent, task_results.question(task, question), inputs.Kind.QUESTION, **about
        )


def answer(tree: Tree, child: Session, text: str) -> bool:
    """Give a child's oldest open question its parent's answer.

    False if it has none that the parent has read: the text was then written about something else.
    """
    call = open_questions().filter(turn_id=child.active_turn_id).first()
    if call is None or inputs.is_unread(call, str(child.parent_id)):
        return False
    for asked in elicitations.pending().filter(call=call):
        elicitations.close(tree, asked, Elicitation.State.CANCEL)
    calls.settle(tree, call, text, CallOutcome.COMPLETED)
    return True


def escalate(tree: Tree, parent: Session, child: Session | None = None) -> None:
    """Ask a person what the parent left unanswered, now that it is idle or waits for `child`."""
    for call in _not_escalated(parent.id):
        if child is None or call.turn.session_id == child.id:
            ask_person(tree, call, str(call.question))


@prepared
def _not_escalated(parent_id: str) -> QuerySet[Call]:
    of_children = open_questions().filter(turn__session__parent_id=parent_id)
    return of_children.exclude(elicitations__kind=Elicitation.Kind.QUESTION)


def open_questions() -> QuerySet[Call]:
    return Call.objects.filter(state=Call.State.WAITING, question__isnull=False).order_by("id")
