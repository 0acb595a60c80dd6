"""Putting an environment's question to its people, as an elicitation that no call waits for."""

from datetime import timedelta

from omnigent.core.text import Json
from sessions_app.lifecycle import elicitations
from sessions_app.lifecycle.tree import Tree, sweep
from sessions_app.models import Elicitation, Question, Session

PATIENCE = timedelta(days=30)


def ask(tree: Tree, session: Session, question: Question) -> None:
    """Store an unsaved question, and show it on the session."""
    answer: Json = {"type": "string", **({"enum": question.options} if question.options else {})}
    schema = {"type": "object", "properties": {"answer": answer}, "required": ["answer"]}
    question.session_id = session.id
    question.elicitation = elicitations.ask(
        tree,
        session,
        Elicitation.Kind.DECISION,
        f"{question.title}\n\n{question.detail}".strip(),
        timeout=PATIENCE.total_seconds(),
        params={"mode": "form", "requestedSchema": schema},
    )
    question.save()


def withdraw_orphans() -> None:
    """The questions of a removed environment are in trees that its removal could not lock."""
    orphans = elicitations.pending().filter(kind=Elicitation.Kind.DECISION, question=None)
    cancel = Elicitation.State.CANCEL
    sweep(orphans, "session__root_id", lambda tree, asked: elicitations.close(tree, asked, cancel))
