"""Tools that hand a task to a named sub-agent or to unnamed subtasks."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

from pydantic import Field

from omnigent.core.errors import Invalid
from omnigent.core.ids import new_id
from omnigent.core.text import Json
from runners.tools.base import WAIT, Effect, Tool, Use, tool
from runners.work import Work
from sessions_app import content
from sessions_app.agents.spec import AgentSpec
from sessions_app.lifecycle import dispatches, limits, sessions
from sessions_app.models import Dispatch
from sessions_app.signatures import Signature

Form = Dispatch.Form
MOST_SLOTS = 2**31 - 1  # What the column holds, and more than any tree.
HOW = {
    "task": "Waits for its answer.",
    "background": "Returns at once; its result wakes you later.",
}


def offer(work: Work) -> Iterator[Tool]:
    for agent in work.spec.sub_agents:
        for form, name in agent.delegation.tool_names(agent.name).items():
            description = f"{agent.description}\n\n{HOW[form]} It sees only what you give it here."
            run = partial(_run, agent, form)
            yield Tool(
                name, description, _TASK.schema, Effect.TREE, run, gives_result=form == "task"
            )
    if work.spec.subtasks and not work.session.is_subtask:
        yield from (run_subtask.but(gives_result=True), run_subtasks.but(gives_result=True))


def _brief(
    objective: Annotated[str, Field(description="What to do.")],
    context: Annotated[str, Field(description="What it needs to know.")] = "",
) -> Json:
    if not objective.strip():
        raise Invalid("objective is empty")
    return content.user_message(f"{objective}\n\n## Context\n{context}" if context else objective)


_TASK = Signature(_brief)


def _run(agent: AgentSpec, form: str, use: Use, arguments: Json) -> Any:
    arguments = _TASK.check(arguments)
    message = _brief(**arguments)
    if agent.delegation.history == "persistent":
        title = f"{agent.name}:{agent.name}"
        child = sessions.open_child(use.tree, use.session.id, title)
    else:
        title, child = sessions.free_title(use.session, agent.name), None
    limits.require_place(use.session, agent, child)
    child = child or sessions.spawn(
        use.tree, use.session, use.session.agent, sub_agent_name=agent.name, title=title
    )
    dispatch = dispatches.hand_out(
        use.tree, use.call, child, message, form=form, objective=arguments["objective"]
    )
    return WAIT if dispatch.blocking else f"Background task started: {dispatch.id}"


@tool(Effect.TREE)
def run_subtask(use: Use, task: str) -> Any:
    """Have a fresh agent with your tools do one self-contained task, and wait for its answer.
    Several calls in one reply run in parallel."""
    return _hand_out_subtasks(use, [task], form=Form.SUBTASK)


@tool(Effect.TREE)
def run_subtasks(
    use: Use, tasks: Annotated[list[str], Field(min_length=1)], parallel: bool = True
) -> Any:
    """Have one fresh agent with your tools do each self-contained task, and wait for all answers.
    They run in parallel unless you say otherwise."""
    return _hand_out_subtasks(use, tasks, form=Form.SUBTASKS, in_order=not parallel)


def _hand_out_subtasks(use: Use, tasks: list[str], **fields: Any) -> Any:
    parent, config = use.session, use.work.spec.subtasks
    if not all(task.strip() for task in tasks):
        raise Invalid("a task is empty")
    limits.require_room(use.tree, parent, len(tasks))
    own_executor = config and config.executor
    slots = config and config.max_concurrency and min(config.max_concurrency, MOST_SLOTS)
    for index, task in enumerate(tasks):
        child_id = new_id()
        child = sessions.spawn(
            use.tree,
            parent,
            parent.agent,
            id=child_id,
            title=f"subtask-{child_id[-8:]}",
            is_subtask=True,
            sub_agent_name=parent.sub_agent_name,
            model_override=None if own_executor else use.work.executor.model,
        )
        message = content.user_message(task)
        dispatches.hand_out(
            use.tree, use.call, child, message, objective=task, index=index, slots=slots, **fields
        )
    return WAIT
