"""Tools that start, continue and close child sessions."""

import copy
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, PositiveFloat

from files.models import File
from omnigent.core.errors import Invalid, NotFound, Refusal
from omnigent.core.text import Json
from runners.tools.base import Effect, Tool, Use, tool
from runners.work import Work
from sessions_app import access, content
from sessions_app.agents.executors import harness_name
from sessions_app.agents.spec import AgentSpec, Effort
from sessions_app.lifecycle import attachments, dispatches, limits, policies, scheduling, sessions
from sessions_app.models import Agent, Session

Title = Annotated[str, Field(max_length=200)]
Model = Annotated[str, Field(max_length=200)]


class CostBudget(BaseModel, defer_build=True, extra="forbid", allow_inf_nan=False):
    max_cost_usd: PositiveFloat | None = None
    ask_thresholds_usd: list[PositiveFloat] = []


class Message(BaseModel, defer_build=True):
    input: str = Field(default="", description="The message.")
    file_ids: list[str] | None = Field(
        default=None, min_length=1, description="Your files to hand over."
    )
    purpose: str | None = None
    model: Model | None = None
    reasoning_effort: Effort | None = None
    cost_budget: CostBudget | None = None
    harness: str | None = None


def _text_or_message(args: Any) -> Any:
    """An object's faults are then reported alone, without its failure to be a string."""
    return Message.model_validate(args) if isinstance(args, dict) else args


CREATE_ONLY = ("file_ids", "model", "reasoning_effort", "cost_budget", "harness")


def offer(work: Work) -> Iterator[Tool]:
    agents = _sendable(work.spec)
    if agents or work.spec.spawn:
        roster = "".join(map(_roster_line, agents.values()))
        description = sys_session_send.description + (f" The sub-agents:{roster}" if roster else "")
        yield sys_session_send.but(description=description, describe=lambda: _send_schema(agents))
        yield sys_session_close
    if work.spec.spawn:
        yield sys_session_create.but(run=_create_from_stored)


def _create_from_stored(use: Use, arguments: Json) -> Any:
    if arguments.get("config_path"):
        raise Invalid("sys_session_create reads a config_path only for an agent with os_env")
    return sys_session_create.run(use, arguments)


def _roster_line(agent: AgentSpec) -> str:
    line = f"\n- {agent.name}: {agent.description or agent.name}"
    others = ", ".join(agent.executor.allowed_harnesses)
    return f"{line} (args.harness may be: {others})" if others else line


def _sendable(spec: AgentSpec) -> dict[str, AgentSpec]:
    return {agent.name: agent for agent in spec.sub_agents if "send" in agent.delegation.call}


def _send_schema(agents: dict[str, AgentSpec]) -> Json:
    schema = copy.deepcopy(sys_session_send.describe())
    schema["required"] = ["args"]
    if agents:
        schema["properties"]["agent"]["enum"] = list(agents)
    else:
        del schema["properties"]["agent"], schema["properties"]["title"]
    return schema


@tool(Effect.TREE)
def sys_session_send(
    use: Use,
    args: Annotated[str | Message, BeforeValidator(_text_or_message)] = "",
    agent: str | None = None,
    title: Annotated[
        Title | None, Field(description="The same title continues the same child.")
    ] = None,
    session_id: Annotated[
        str | None, Field(description="A child, instead of agent and title.")
    ] = None,
) -> Json:
    """Give a sub-agent a task. Returns at once; the result wakes you later. The sub-agent sees
    only this message and the files that you name. Make several calls to work in parallel."""
    message = Message(input=args) if isinstance(args, str) else args
    if not message.input.strip():
        raise Invalid("sys_session_send requires non-empty args string or args.input string")
    if bool(agent) == bool(session_id):
        raise Invalid("sys_session_send requires either agent or session_id, and not both")

    if agent:
        if agent not in _sendable(use.work.spec):
            raise Invalid(f"sub-agent '{agent}' not found in agent spec")
        title = f"{agent}:{title}" if title else sessions.free_title(use.session, agent)
        child = sessions.open_child(use.tree, use.session.id, title)
    else:
        child = _find(use, str(session_id))
        if problem := _send_problem(use, child):
            return {"error": problem, "conversation_id": session_id}

    if declared := _sendable(use.work.spec).get(child.agent_name if child else str(agent)):
        limits.require_place(use.session, declared, child)
    data = content.user_message(message.input)
    if child is None:
        files, budget = _files(use, message), message.cost_budget or CostBudget()
        child = sessions.spawn(
            use.tree,
            use.session,
            use.session.agent,
            sub_agent_name=agent,
            title=title,
            model_override=message.model,
            harness_override=_harness(declared, message),
            reasoning_effort=message.reasoning_effort,
            limits={"max_cost_usd": budget.max_cost_usd} if budget.max_cost_usd else {},
        )
        if budget.ask_thresholds_usd:
            policies.ask_at(use.tree, child, budget.ask_thresholds_usd)
        data["content"] += map(attachments.block, attachments.copy(use.tree, files, child))
    elif option := next((name for name in CREATE_ONLY if getattr(message, name)), None):
        raise Invalid(
            f"sys_session_send '{option}' applies only when a sub-agent session is first created; "
            "leave it out, or use a new title"
        )
    status = "running" if child.busy else "launching"
    dispatches.send(use.tree, use.call, child, data)
    return _receipt(child, status)


def _find(use: Use, session_id: str) -> Session | None:
    found = access.reachable_from(use.session).filter(id=session_id).first()
    return use.tree.adopt(found) if found and found.root_id == use.session.root_id else found


def _send_problem(use: Use, child: Session | None) -> str | None:
    if child is None:
        return "session_not_found"
    if child.parent_id != use.session.id:
        return "session_out_of_tree"
    return "session_closed" if child.closed else None


def _harness(agent: AgentSpec | None, message: Message) -> str | None:
    if agent is None or not message.harness:
        return None
    choices = dict.fromkeys((agent.executor.harness, *agent.executor.allowed_harnesses))
    if (chosen := harness_name(message.harness)) not in choices:
        raise Invalid(
            f"sys_session_send 'harness' must be one that sub-agent '{agent.name}' allows: "
            f"{', '.join(choices)}"
        )
    return chosen


def _files(use: Use, message: Message) -> list[File]:
    try:
        return attachments.to_copy(use.session, message.file_ids or [])
    except Refusal as refusal:
        raise Invalid(
            f"failed to copy files to child: {refusal.status} {refusal.message}"
        ) from None


def _receipt(child: Session, status: str) -> Json:
    agent, title = child.agent_name, dispatches.short_title(child)
    return {
        **dict.fromkeys(("task_id", "handle_id", "conversation_id"), child.id),
        "kind": "sub_agent",
        "agent": agent,
        "title": title,
        "status": status,
        "message": f"[System: sub-agent {agent} title '{title}' {status} as task {child.id}. "
        "Its result will reach your inbox and wake you; do not poll for it.]",
    }


@tool(Effect.TREE)
def sys_session_close(use: Use, conversation_id: str) -> Json:
    """Close a sub-agent's session for good, stopping its work. Its title can then be used again."""
    child = _find(use, conversation_id)
    if child is None:
        problem = "session_not_found"
    elif child.parent_id is None:
        problem = "session_not_a_sub_agent"
    elif (
        child.root_id != use.session.root_id or use.session not in list(use.tree.lineage(child))[1:]
    ):
        problem = "session_out_of_tree"
    else:
        with scheduling.own_doing(use.tree, use.session):
            sessions.close(use.tree, child)
        names = {"agent": child.agent_name, "title": dispatches.short_title(child)}
        return {"closed": True, "conversation_id": child.id, **names}
    return {"error": problem, "conversation_id": conversation_id}


@tool(Effect.TREE)
def sys_session_create(
    use: Use,
    agent_id: str,
    title: Title | None = None,
    message: str | None = None,
    model: Model | None = None,
    reasoning_effort: Effort | None = None,
) -> Any:
    """Make a child session that runs another agent. With `message` it starts at once, and its
    result wakes you. Continue it with sys_session_send and its session_id."""
    try:
        agent = access.agent_in(use.session, agent_id)
    except NotFound:
        return {"error": "agent_not_found", "agent_id": agent_id}
    return create_child(use, agent, title, message, model, reasoning_effort)


def create_child(
    use: Use,
    agent: Agent,
    title: str | None,
    message: str | None,
    model: str | None,
    reasoning_effort: str | None,
) -> Json:
    child = sessions.spawn(
        use.tree,
        use.session,
        agent,
        title=title,
        model_override=model,
        reasoning_effort=reasoning_effort,
    )
    if message and message.strip():
        dispatches.send(use.tree, use.call, child, content.user_message(message))
    return {
        "conversation_id": child.id,
        "kind": "sub_agent",
        "agent_id": agent.id,
        "agent_name": agent.name,
        "title": child.title,
        "status": child.status,
    }
