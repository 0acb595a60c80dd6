"""Decides which tools a turn gets. Each module's `offer` yields those that the agent can use."""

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
    schedules,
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
from runners.turn_context import TurnContext
from sessions_app.agents.spec import AgentSpec

Family = Callable[[TurnContext], Iterable[Tool]]

# Tools that do the agent's own work. These can also run in the background.
WORK_TOOLS: tuple[Family, ...] = (
    client.offer,  # First, so that it cannot take the name of a tool of the server.
    functions.offer,
    workspace.offer,
    session_files.offer,
    python.offer,
    mcp.offer,
    web.offer,
    search.offer,
)
# Tools that manage the agent's own session and other sessions.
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
    schedules.offer,
    outputs.offer,
)

# Omnigent gives these to every agent, so its prompts name them. If no module offers one,
# it still runs when called, but is not sent to the model and so costs no tokens.
ALWAYS_CALLABLE = (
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
ASYNC_CALLABLE = (inbox.sys_call_async, inbox.sys_cancel_async, inbox.sys_read_inbox)
_UNLISTED = {tool.name: tool.replace(listed=False) for tool in (*ALWAYS_CALLABLE, *ASYNC_CALLABLE)}


def toolbox_for(ctx: TurnContext) -> Toolbox:
    work_tools = [tool for offer in WORK_TOOLS for tool in offer(ctx)]
    others = [tool for offer in SESSION_TOOLS for tool in offer(ctx)]
    tools = (*work_tools, *others, *inbox.offer(ctx, work_tools))
    if ctx.spec.is_minimal:
        unwanted = _not_in_minimal(ctx.spec)
        tools = tuple(tool for tool in tools if tool.name not in unwanted)
    if ctx.session.is_subtask and (config := ctx.spec.subtasks):
        kept = {outputs.sys_read_output.name, *(function.name for function in config.extra_tools)}
        tools = tuple(tool for tool in tools if config.inherits(tool.name) or tool.name in kept)
        return {tool.name: tool for tool in tools}
    if ctx.spec.is_minimal:
        return {tool.name: tool for tool in tools}
    unlisted = (*ALWAYS_CALLABLE, *ASYNC_CALLABLE) if ctx.spec.async_enabled else ALWAYS_CALLABLE
    toolbox = {tool.name: tool for tool in tools}
    return toolbox | {
        tool.name: _UNLISTED[tool.name] for tool in unlisted if tool.name not in toolbox
    }


def _not_in_minimal(spec: AgentSpec) -> set[str]:
    """Returns the tools that no key of the agent's file asks for, and that it can do without."""
    tools = [
        *(agents.sys_agent_get, agents.sys_list_models, authoring.sys_agent_download),
        *(children.sys_session_close, questions.sys_ask_parent),
        *(inbox.sys_call_async, inbox.sys_cancel_async, inbox.sys_cancel_task),
        *(sessions.sys_session_list, sessions.sys_session_get_info, sessions.sys_session_rename),
    ]
    if search.search_conversations.name not in spec.builtins:
        tools.append(sessions.sys_session_get_history)
    if policies.sys_add_policy.name not in spec.builtins:
        tools += [policies.sys_add_policy, policies.sys_policy_registry]
    if "inbox" not in (spec.delivery, *(agent.delegation.delivery for agent in spec.sub_agents)):
        tools.append(inbox.sys_read_inbox)
    if all(agent.is_minimal for agent in spec.sub_agents):
        tools.append(questions.sys_answer_child)
    return {tool.name for tool in tools}


def schemas(ctx: TurnContext, tools: Toolbox, history: Sequence[Entry]) -> list[ToolSchema]:
    """Returns the tool definitions for one model request."""
    # A program is told of its tools only when it starts.
    needed = ctx.host or outputs.is_needed(ctx, history)
    unneeded = None if needed else outputs.sys_read_output.name
    return [tool.schema for name, tool in tools.items() if tool.listed and name != unneeded]
