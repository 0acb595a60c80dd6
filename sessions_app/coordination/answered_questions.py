"""Applies the answer to an environment's question, whichever route it came from."""

from omnigent.core.text import to_json
from sessions_app.coordination import environments, nudges, presence, seats
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.lifecycle.user_locks import lock_users
from sessions_app.models import Elicitation, Question


def apply_answer(tree: Tree, asked: Elicitation) -> None:
    if asked.kind != Elicitation.Kind.DECISION:
        return
    lock_users(tree.root.owner_id)
    question = Question.objects.filter(elicitation=asked).first()
    record = presence.record_of(tree.session(asked.session_id))
    if question is None or record is None:  # Its environment was removed.
        return
    write(question, answer=_answer(asked, question), closed_at=tree.now)
    environment = question.environment
    if question.takeover:
        member = environments.for_user(record.session.owner).filter(id=environment.id).exists()
        if question.answer == question.options[0] and record.alive and member:
            seats.claim(tree, record, environment, f"{asked.answered_by} chose to take it over")
    elif not question.reason:
        outcome = "answered" if question.answer is not None else "closed with no answer"
        title = f"Your question was {outcome}: {question.title}"
        nudges.send(record, environment, title, question.answer or "")


def _answer(asked: Elicitation, question: Question) -> str | None:
    """Returns the answer as text. An acceptance with no content picks the first option."""
    if asked.state != Elicitation.State.ACCEPT:
        return None
    given = asked.content
    if isinstance(given, dict) and len(given) == 1:
        (given,) = given.values()
    if given in (None, {}):
        return question.options[0] if question.options else "yes"
    return given if isinstance(given, str) else to_json(given)
