"""Asks an environment's members a question, as an elicitation that no tool call waits for."""

from datetime import timedelta

from omnigent.core.text import Json
from sessions_app.lifecycle import elicitations
from sessions_app.lifecycle.transactions import sweep
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Elicitation, Question, Session

TIMEOUT = timedelta(days=30)


def ask(tree: Tree, session: Session, question: Question) -> None:
    """Saves a new question and shows it on the session."""
    answer: Json = {"type": "string", **({"enum": question.options} if question.options else {})}
    schema = {"type": "object", "properties": {"answer": answer}, "required": ["answer"]}
    question.session_id = session.id
    question.elicitation = elicitations.ask(
        tree,
        session,
        Elicitation.Kind.DECISION,
        f"{question.title}\n\n{question.detail}".strip(),
        timeout=TIMEOUT.total_seconds(),
        params={"mode": "form", "requestedSchema": schema},
    )
    question.save()


def cancel_orphans() -> None:
    """Cancels the questions of deleted environments, whose deletion could not lock their trees."""
    orphans = elicitations.pending().filter(kind=Elicitation.Kind.DECISION, question=None)
    cancel = Elicitation.State.CANCEL
    sweep(orphans, "session__root_id", lambda tree, asked: elicitations.close(tree, asked, cancel))
