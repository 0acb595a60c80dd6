"""Tools that let a child ask its parent a question during a task, and the parent answer it."""

from collections.abc import Iterator
from typing import Any

from omnigent.core.errors import Invalid
from runners.tools.base import WAIT, Effect, Invocation, Tool, tool
from runners.turn_context import TurnContext
from sessions_app.agents.signatures import InvalidArguments
from sessions_app.lifecycle import inputs, questions


def offer(ctx: TurnContext) -> Iterator[Tool]:
    if ctx.session.parent_id and not ctx.session.is_subtask:
        yield sys_ask_parent
    if any("background" in agent.delegation.call for agent in ctx.spec.sub_agents):
        yield sys_answer_child  # A child started by sys_session_send is answered with that tool.


@tool(Effect.TREE)
def sys_ask_parent(inv: Invocation, question: str) -> Any:
    """Ask whoever gave you this task a question, and wait for the answer. Only if you are stuck."""
    if not question.strip():
        raise InvalidArguments("question is empty")
    for answer in questions.answers_to(inv.call):
        return answer
    questions.ask_parent(inv.tree, inv.call, inputs.task_of(inv.session), question)
    return WAIT


@tool(Effect.TREE)
def sys_answer_child(inv: Invocation, session_id: str, answer: str) -> str:
    """Answer a question that one of your sub-agents has asked."""
    child = inv.tree.session(session_id)
    if child.parent_id != inv.session.id or not questions.answer(inv.tree, child, answer):
        raise Invalid(f"no sub-agent of yours is waiting for an answer in session {session_id}")
    return "Answered."
