"""Tools with which a child asks its parent something mid-task, and the parent answers."""

from collections.abc import Iterator
from typing import Any

from omnigent.core.errors import Invalid
from runners.tools.base import WAIT, Effect, Tool, Use, tool
from runners.work import Work
from sessions_app.lifecycle import dispatches, questions


def offer(work: Work) -> Iterator[Tool]:
    if work.session.parent_id and not work.session.is_subtask:
        yield sys_ask_parent
    if any("background" in agent.delegation.call for agent in work.spec.sub_agents):
        yield sys_answer_child  # A child that was sent is answered by another send.


@tool(Effect.TREE)
def sys_ask_parent(use: Use, question: str) -> Any:
    """Ask whoever gave you this task a question, and wait for the answer. Only if you are stuck."""
    if not question.strip():
        raise Invalid("question is empty")
    for answer in questions.answers_to(use.call):
        return answer
    questions.ask_parent(use.tree, use.call, dispatches.task_of(use.session), question)
    return WAIT


@tool(Effect.TREE)
def sys_answer_child(use: Use, session_id: str, answer: str) -> str:
    """Answer a question that one of your sub-agents has asked."""
    child = use.tree.session(session_id)
    if child.parent_id != use.session.id or not questions.answer(use.tree, child, answer):
        raise Invalid(f"no sub-agent of yours is waiting for an answer in session {session_id}")
    return "Answered."
