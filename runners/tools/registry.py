"""Which tools a turn is offered. Each family gives only what its agent can use."""

from collections.abc import Callable, Iterable, Sequence

from runners.harnesses.base import Entry, ToolSchema
from runners.tools import (
    agents,
    authoring,
    children,
    client,
    comments,
    coordination,
    functions,
    inbox,
    mcp,
    outputs,
    policies,
    python,
    questions,
    search,
    session_files,
    sessions,
    sharing,
    skills,
    tasks,
    timers,
    web,
    workspace,
)
from runners.tools.base import Tool, Toolbox
from runners.work import Work

Family = Callable[[Work], Iterable[Tool]]

# What an agent works with. These can also be run in the background.
EQUIPMENT: tuple[Family, ...] = (
    client.offer,  # First, so that it cannot take the name of a tool of the server.
    functions.offer,
    workspace.offer,
    session_files.offer,
    python.offer,
    mcp.offer,
    web.offer,
    search.offer,
)
# How it deals with its own and other sessions.
SESSION_TOOLS: tuple[Family, ...] = (
    children.offer,
    tasks.offer,
    questions.offer,
    sessions.offer,
    coordination.offer,
    authoring.offer,
    sharing.offer,
    policies.offer,
    agents.offer,
    skills.offer,
    comments.offer,
    timers.offer,
    outputs.offer,
)

# Omnigent gives these to every agent, so its prompts name them. Where an agent has little use for
# one it is not listed, and so costs no tokens.
STANDBY = (
    agents.sys_agent_get,
    agents.sys_agent_list,
    comments.list_comments,
    comments.update_comment,
    inbox.sys_cancel_task,
    policies.sys_add_policy,
    policies.sys_policy_registry,
    sessions.sys_session_rename,
    skills.load_skill,
)
ASYNC_STANDBY = (inbox.sys_call_async, inbox.sys_cancel_async, inbox.sys_read_inbox)
_UNLISTED = {tool.name: tool.but(listed=False) for tool in (*STANDBY, *ASYNC_STANDBY)}


def toolbox_for(work: Work) -> Toolbox:
    equipment = [tool for offer in EQUIPMENT for tool in offer(work)]
    others = [tool for offer in SESSION_TOOLS for tool in offer(work)]
    tools = (*equipment, *others, *inbox.offer(work, equipment))
    if work.session.is_subtask and (config := work.spec.subtasks):
        kept = {outputs.sys_read_output.name, *(function.name for function in config.extra_tools)}
        tools = tuple(tool for tool in tools if config.inherits(tool.name) or tool.name in kept)
        return {tool.name: tool for tool in tools}
    standby = (*STANDBY, *ASYNC_STANDBY) if work.spec.async_enabled else STANDBY
    toolbox = {tool.name: tool for tool in tools}
    return toolbox | {
        tool.name: _UNLISTED[tool.name] for tool in standby if tool.name not in toolbox
    }


def schemas(work: Work, tools: Toolbox, history: Sequence[Entry]) -> list[ToolSchema]:
    """What one request tells the model of its tools."""
    # A program is told of its tools only when it starts.
    needed = work.host or outputs.is_needed(work, history)
    unneeded = None if needed else outputs.sys_read_output.name
    return [tool.schema for name, tool in tools.items() if tool.listed and name != unneeded]
