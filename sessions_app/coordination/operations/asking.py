"""Operations on questions and notices, which are addressed to people."""

from typing import Annotated

from django.db.models import QuerySet
from django.utils import timezone
from pydantic import Field

from omnigent.core.errors import Conflict, Forbidden, Invalid
from sessions_app.coordination import questions
from sessions_app.coordination.operations.base import Caller, Detail, Id, Line, Right, operation
from sessions_app.coordination.operations.queries import Status, get_row, with_status
from sessions_app.lifecycle import resolutions
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.models import Elicitation, Notice, Question

Options = Annotated[list[Line], Field(max_length=20)]


@operation("question.list", "GET questions", Right.READ)
def list_questions(caller: Caller, status: Status = "all") -> QuerySet[Question]:
    """List the questions and their answers."""
    return with_status(
        caller.environment.questions.select_related("elicitation"), status, "closed_at"
    )


@operation("question.ask", "POST questions", Right.WORK, 201)
def ask(
    caller: Caller,
    title: Line,
    detail: Detail = "",
    options: Options | None = None,
    subject: Id | None = None,
) -> Question:
    """Put a real decision to the user, and carry on. The answer comes as a message. A `subject`,
    such as a to-do's id, has one open question at a time."""
    subject = subject or title[:200]
    if same := list_questions(caller, "open").filter(subject=subject, takeover=False).first():
        raise Conflict(f"Question {same.id} about that is still open.", question_id=same.id)
    question = Question(
        environment=caller.environment,
        title=title,
        detail=detail,
        options=options or [],
        subject=subject,
        **caller.signature,
    )
    questions.ask(caller.locked_tree, caller.record.session, question)
    return question


@operation("question.answer", "POST questions/<id>/answer", Right.PERSON)
def answer(caller: Caller, id: Id, answer: Line) -> Question:
    """Answer a question."""
    with caller.transaction(get_row(list_questions(caller), id).elicitation.session.root_id):
        assert caller.tree
        question = _get_open(caller, id)
        if question.takeover and answer not in question.options:
            raise Invalid(f"Answer with one of: {', '.join(question.options)}.")
        return _resolve(caller.tree, question, answer, caller.user.username)


@operation("question.settle", "POST questions/<id>/settle", Right.MAIN)
def settle(caller: Caller, id: Id, answer: Line, reason: Line) -> Question:
    """Answer your own question yourself, and say why the user need not."""
    question, tree = _get_open(caller, id), caller.locked_tree
    if question.takeover or caller.record.pk not in question.elicitation.audience:
        raise Forbidden("Only a user may answer that question.")
    write(question, reason=reason)
    return _resolve(tree, question, answer, None)


def _get_open(caller: Caller, key: str) -> Question:
    question = get_row(list_questions(caller), key)
    if question.closed_at:
        raise Conflict(f"Question {key} is already closed.")
    return question


def _resolve(tree: Tree, question: Question, text: str, by: str | None) -> Question:
    asked = question.elicitation
    viewer = tree.session(asked.session_id)
    resolutions.resolve(tree, viewer, asked.id, Elicitation.State.ACCEPT, {"answer": text}, by)
    return Question.objects.get(id=question.id)


@operation("notice.list", "GET notices", Right.PERSON)
def list_notices(caller: Caller, status: Status = "all") -> QuerySet[Notice]:
    """List what the server has to tell this environment's people."""
    return with_status(caller.environment.notices.all(), status, "dismissed_at")


@operation("notice.dismiss", "POST notices/<id>/dismiss", Right.PERSON)
def dismiss(caller: Caller, id: Id) -> Notice:
    """Mark a notice as read."""
    with caller.transaction(None):
        notice = get_row(list_notices(caller), id)
        write(notice, dismissed_at=notice.dismissed_at or timezone.now())
    return notice


@operation("notice.reopen", "POST notices/<id>/reopen", Right.PERSON)
def reopen(caller: Caller, id: Id) -> Notice:
    """Mark a notice as unread."""
    with caller.transaction(None):
        notice = get_row(list_notices(caller), id)
        write(notice, dismissed_at=None)
    return notice
