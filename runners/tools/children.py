"""Tools that start, continue and close child sessions."""

import copy
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, PositiveFloat

from files.models import File
from omnigent.core.errors import NotFound, Refusal
from omnigent.core.text import Json, from_json
from runners.tools import repeats
from runners.tools.base import Effect, Invocation, Tool, ToolFailure, tool
from runners.turn_context import TurnContext
from sessions_app import content
from sessions_app.accounts import access
from sessions_app.agents.executors import harness_name
from sessions_app.agents.signatures import InvalidArguments
from sessions_app.agents.spec import AgentSpec, Effort
from sessions_app.lifecycle import dispatches, engine, inputs, limits, sessions
from sessions_app.models import Agent, Session
from sessions_app.policies import editing
from sessions_app.workspaces import attachments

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
    """Validates an object by itself, so that its errors do not include "not a string"."""
    return Message.model_validate(args) if isinstance(args, dict) else args


CREATE_ONLY = ("file_ids", "model", "reasoning_effort", "cost_budget", "harness")
SHORT_DESCRIPTION = "Give a sub-agent a task."
SHORT_INPUT = {"type": "string", "description": "The task, with all that it needs to know."}
SHORT_ARGS = {
    "type": "object",
    "properties": {
        "input": SHORT_INPUT,
        "file_ids": {
            "type": "array",
            "items": {"type": "string"},
            "description": "Ids of attached files to hand over.",
        },
    },
    "required": ["input"],
}


def offer(ctx: TurnContext) -> Iterator[Tool]:
    agents, minimal = _sendable(ctx.spec), ctx.spec.is_minimal
    if agents or ctx.spec.spawn:
        roster = "".join(_roster_line(agent, minimal) for agent in agents.values())
        description = SHORT_DESCRIPTION if minimal else sys_session_send.description
        target = {"agent": next(iter(agents))} if agents else {"session_id": "<session_id>"}
        yield sys_session_send.replace(
            description=description + (f" The sub-agents:{roster}" if roster else ""),
            describe=partial(_short_schema if minimal else _send_schema, ctx.spec),
            example={"args": {"input": "<the task>"}} | target,
            normalize=partial(_normalize_send, ctx.spec),
        )
        yield sys_session_close
    if ctx.spec.spawn:
        yield sys_session_create.replace(run=_create_from_stored)


def _normalize_send(spec: AgentSpec, arguments: Json) -> Json:
    """Fills in the only sub-agent, and moves the message's fields into `args`."""
    arguments, agents = dict(arguments), _sendable(spec)
    if len(agents) == 1 and not (arguments.get("agent") or arguments.get("session_id")):
        arguments["agent"] = next(iter(agents))
    args = _decoded(arguments.get("args") or "")
    if misplaced := {
        key: arguments.pop(key) for key in ("input", "file_ids") if arguments.get(key)
    }:
        args = {"input": args} if isinstance(args, str) else args
        if isinstance(args, dict):
            args = misplaced | {key: value for key, value in args.items() if value}
    if spec.is_minimal and isinstance(args, dict):  # They are not offered, so they were invented.
        args = {key: value for key, value in args.items() if key not in ("model", "harness")}
    return arguments | {"args": args}


def _decoded(args: Any) -> Any:
    """Models often encode the nested object as a string."""
    with suppress(ValueError):
        decoded = from_json(args) if isinstance(args, str) else None
        if isinstance(decoded, dict) and decoded.keys() <= Message.model_fields.keys():
            return decoded if isinstance(decoded.get("input"), str) else args
    return args


def _create_from_stored(inv: Invocation, arguments: Json) -> Any:
    if arguments.get("config_path"):
        raise InvalidArguments(
            "sys_session_create reads a config_path only for an agent with os_env"
        )
    return sys_session_create.run(inv, arguments)


def _roster_line(agent: AgentSpec, minimal: bool) -> str:
    line = f"\n- {agent.name}: {agent.description or agent.name}"
    others = ", ".join(agent.executor.allowed_harnesses)
    return f"{line} (args.harness may be: {others})" if others and not minimal else line


def _sendable(spec: AgentSpec) -> dict[str, AgentSpec]:
    return {agent.name: agent for agent in spec.sub_agents if "send" in agent.delegation.call}


def _short_schema(spec: AgentSpec) -> Json:
    agents = list(_sendable(spec))
    targets: Json = {"agent": {"type": "string", "enum": agents}} if agents else {}
    if spec.spawn:  # A child from sys_session_create has no other address.
        targets["session_id"] = {"type": "string"}
    required = [*targets, "args"] if len(targets) == 1 else ["args"]
    return {"type": "object", "properties": targets | {"args": SHORT_ARGS}, "required": required}


def _send_schema(spec: AgentSpec) -> Json:
    agents, schema = _sendable(spec), copy.deepcopy(sys_session_send.describe())
    schema["required"] = ["args"]
    if agents:
        schema["properties"]["agent"]["enum"] = list(agents)
    else:
        del schema["properties"]["agent"], schema["properties"]["title"]
    return schema


@tool(Effect.TREE)
def sys_session_send(
    inv: Invocation,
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
        raise InvalidArguments(
            "sys_session_send requires non-empty args string or args.input string"
        )
    if bool(agent) == bool(session_id):
        raise InvalidArguments("sys_session_send requires either agent or session_id, and not both")

    if agent:
        if agent not in _sendable(inv.ctx.spec):
            raise InvalidArguments(f"sub-agent '{agent}' not found in agent spec")
        title = f"{agent}:{title}" if title else sessions.unused_title(inv.session, agent)
        child = sessions.open_child(inv.tree, inv.session.id, title)
    else:
        child = _find(inv, str(session_id))
        if problem := _send_problem(inv, child):
            raise ToolFailure({"error": problem, "conversation_id": session_id})

    repeat_note = repeats.check(inv, message.input)
    if declared := _sendable(inv.ctx.spec).get(child.agent_name if child else str(agent)):
        limits.check_concurrency(
            inv.session, declared.name, declared.delegation.max_sessions, child
        )
    data = content.user_message(message.input)
    if child is None:
        files, budget = _files(inv, message), message.cost_budget or CostBudget()
        child = sessions.spawn(
            inv.tree,
            inv.session,
            inv.session.agent,
            sub_agent_name=agent,
            title=title,
            model_override=message.model,
            harness_override=_harness(declared, message),
            reasoning_effort=message.reasoning_effort,
            limits={"max_cost_usd": budget.max_cost_usd} if budget.max_cost_usd else {},
        )
        if budget.ask_thresholds_usd:
            editing.add_cost_thresholds(inv.tree, child, budget.ask_thresholds_usd)
        data["content"] += map(attachments.block, attachments.copy(inv.tree, files, child))
    elif option := next((name for name in CREATE_ONLY if getattr(message, name)), None):
        raise InvalidArguments(
            f"sys_session_send '{option}' applies only when a sub-agent session is first created; "
            "leave it out, or use a new title"
        )
    status = "running" if child.busy else "launching"
    dispatches.send(inv.tree, inv.call, child, data)
    receipt = _receipt(child, status, inv.ctx.spec.is_minimal)
    return receipt | ({"note": repeat_note} if repeat_note else {})


def _find(inv: Invocation, session_id: str) -> Session | None:
    found = access.reachable_from(inv.session).filter(id=session_id).first()
    return inv.tree.adopt(found) if found and found.root_id == inv.session.root_id else found


def _send_problem(inv: Invocation, child: Session | None) -> str | None:
    if child is None:
        return "session_not_found"
    if child.parent_id != inv.session.id:
        return "session_out_of_tree"
    return "session_closed" if child.closed else None


def _harness(agent: AgentSpec | None, message: Message) -> str | None:
    if agent is None or not message.harness:
        return None
    choices = dict.fromkeys((agent.executor.harness, *agent.executor.allowed_harnesses))
    if (chosen := harness_name(message.harness)) not in choices:
        raise InvalidArguments(
            f"sys_session_send 'harness' must be one that sub-agent '{agent.name}' allows: "
            f"{', '.join(choices)}"
        )
    return chosen


def _files(inv: Invocation, message: Message) -> list[File]:
    try:
        return attachments.find_for_copy(inv.session, message.file_ids or [])
    except Refusal as refusal:
        files = inv.session.files.filter(from_tool=False).order_by("-id")[: attachments.MAX_COPIES]
        known = ", ".join(f"{file.id} ({file.name})" for file in files) or "none"
        raise InvalidArguments(
            f"failed to copy files to child: {refusal.status} {refusal.message} Your files: {known}"
        ) from None


def short_receipt(agent: str) -> Json:
    """It has no sentence, because a small model tends to answer one with another call."""
    return {"agent": agent, "status": "working"}


def _receipt(child: Session, status: str, minimal: bool) -> Json:
    agent, title = child.agent_name, dispatches.short_title(child)
    if minimal:
        return short_receipt(agent)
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
def sys_session_close(inv: Invocation, conversation_id: str) -> Json:
    """Close a sub-agent's session for good, stopping its work. Its title can then be used again."""
    child = _find(inv, conversation_id)
    if child is None:
        problem = "session_not_found"
    elif child.parent_id is None:
        problem = "session_not_a_sub_agent"
    elif (
        child.root_id != inv.session.root_id or inv.session not in list(inv.tree.lineage(child))[1:]
    ):
        problem = "session_out_of_tree"
    else:
        with inputs.caused_by(inv.session):
            sessions.close(inv.tree, child)
        names = {"agent": child.agent_name, "title": dispatches.short_title(child)}
        return {"closed": True, "conversation_id": child.id, **names}
    raise ToolFailure({"error": problem, "conversation_id": conversation_id})


@tool(Effect.TREE)
def sys_session_create(
    inv: Invocation,
    agent_id: str,
    title: Title | None = None,
    message: str | None = None,
    model: Model | None = None,
    reasoning_effort: Effort | None = None,
) -> Any:
    """Make a child session that runs another agent. With `message` it starts at once, and its
    result wakes you. Continue it with sys_session_send and its session_id."""
    return create_child(inv, stored_agent(inv, agent_id), title, message, model, reasoning_effort)


def stored_agent(inv: Invocation, agent_id: str) -> Agent:
    try:
        return access.agent_in(inv.session, agent_id)
    except NotFound:
        raise ToolFailure({"error": "agent_not_found", "agent_id": agent_id}) from None


def create_child(
    inv: Invocation,
    agent: Agent,
    title: str | None,
    message: str | None,
    model: str | None,
    reasoning_effort: str | None,
) -> Json:
    child = sessions.spawn(
        inv.tree,
        inv.session,
        agent,
        title=title,
        model_override=model,
        reasoning_effort=reasoning_effort,
        confined=access.has_editors(inv.session),  # One of them may have asked for it.
    )
    if message and message.strip():
        dispatches.send(inv.tree, inv.call, child, content.user_message(message))
        engine.advance(inv.tree)  # Updates the child's status.
    return {
        "conversation_id": child.id,
        "kind": "sub_agent",
        "agent_id": agent.id,
        "agent_name": agent.name,
        "title": child.title,
        "status": child.status,
    }
