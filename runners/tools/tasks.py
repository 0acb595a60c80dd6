"""Tools that hand a task to a named sub-agent or to unnamed subtasks."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

from pydantic import Field

from omnigent.core.ids import new_id
from omnigent.core.text import Json
from runners.tools import children, repeats
from runners.tools.base import WAIT, Effect, Invocation, Tool, tool
from runners.turn_context import TurnContext
from sessions_app import content
from sessions_app.agents.signatures import InvalidArguments, Signature
from sessions_app.agents.spec import AgentSpec
from sessions_app.lifecycle import dispatches, limits, sessions
from sessions_app.models import Dispatch

Form = Dispatch.Form
MAX_SLOTS = 2**31 - 1  # The largest value that the column holds.
HINTS = {
    "task": "Waits for its answer. It sees only what you give it here.",
    "background": "Returns at once; its result wakes you later. "
    "It sees only what you give it here.",
}
SHORT_SCHEMA = {
    "type": "object",
    "properties": {"objective": children.SHORT_INPUT},
    "required": ["objective"],
}


def offer(ctx: TurnContext) -> Iterator[Tool]:
    for agent in ctx.spec.sub_agents:
        for form, name in agent.delegation.tool_names(agent.name).items():
            description, schema = f"{agent.description}\n\n{HINTS[form]}", _TASK.schema()
            if ctx.spec.is_minimal:
                description, schema = str(agent.description), SHORT_SCHEMA
            run = partial(_run, agent, form)
            yield Tool(
                name,
                description,
                schema.copy,
                Effect.TREE,
                run,
                gives_result=form == "task",
                built_in=True,
            )
    if ctx.spec.subtasks and not ctx.session.is_subtask:
        yield from (run_subtask.replace(gives_result=True), run_subtasks.replace(gives_result=True))


def _task_message(
    objective: Annotated[str, Field(description="What to do.")],
    context: Annotated[str, Field(description="What it needs to know.")] = "",
) -> Json:
    if not objective.strip():
        raise InvalidArguments("objective is empty")
    return content.user_message(f"{objective}\n\n## Context\n{context}" if context else objective)


_TASK = Signature(_task_message)


def _run(agent: AgentSpec, form: str, inv: Invocation, arguments: Json) -> Any:
    arguments = _TASK.check(arguments)
    message = _task_message(**arguments)
    note = repeats.check(inv, arguments["objective"])
    if agent.delegation.history == "persistent":
        title = f"{agent.name}:{agent.name}"
        child = sessions.open_child(inv.tree, inv.session.id, title)
    else:
        title, child = sessions.unused_title(inv.session, agent.name), None
    limits.check_concurrency(inv.session, agent.name, agent.delegation.max_sessions, child)
    child = child or sessions.spawn(
        inv.tree, inv.session, inv.session.agent, sub_agent_name=agent.name, title=title
    )
    dispatch = dispatches.create_task(
        inv.tree, inv.call, child, message, form=form, objective=arguments["objective"], note=note
    )
    if dispatch.blocking:
        return WAIT
    if inv.ctx.spec.is_minimal:
        return children.short_receipt(agent.name)
    return f"Background task started: {dispatch.id}\n{note}".strip()


@tool(Effect.TREE)
def run_subtask(inv: Invocation, task: str) -> Any:
    """Have a fresh agent with your tools do one self-contained task, and wait for its answer.
    Several calls in one reply run in parallel."""
    return _start_subtasks(inv, [task], form=Form.SUBTASK)


@tool(Effect.TREE)
def run_subtasks(
    inv: Invocation, tasks: Annotated[list[str], Field(min_length=1)], parallel: bool = True
) -> Any:
    """Have one fresh agent with your tools do each self-contained task, and wait for all answers.
    They run in parallel unless you say otherwise."""
    return _start_subtasks(inv, tasks, form=Form.SUBTASKS, in_order=not parallel)


def _start_subtasks(inv: Invocation, tasks: list[str], **fields: Any) -> Any:
    parent, config = inv.session, inv.ctx.spec.subtasks
    if not all(task.strip() for task in tasks):
        raise InvalidArguments("a task is empty")
    limits.check_tree_limits(inv.tree, parent, len(tasks))
    note = repeats.check(inv, tasks[0])
    own_executor = config and config.executor
    slots = config and config.max_concurrency and min(config.max_concurrency, MAX_SLOTS)
    for index, task in enumerate(tasks):
        child_id = new_id()
        child = sessions.spawn(
            inv.tree,
            parent,
            parent.agent,
            id=child_id,
            title=f"subtask-{child_id[-8:]}",
            is_subtask=True,
            sub_agent_name=parent.sub_agent_name,
            model_override=None if own_executor else inv.ctx.executor.model,
        )
        message = content.user_message(task)
        fields["note"] = note if index == len(tasks) - 1 else ""
        dispatches.create_task(
            inv.tree, inv.call, child, message, objective=task, index=index, slots=slots, **fields
        )
    return WAIT
