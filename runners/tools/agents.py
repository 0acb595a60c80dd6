"""Tools that tell an agent which other agents and models it can hand work to."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from omnigent.core.text import Json
from runners.tools.base import Effect, Invocation, Tool, tool
from runners.turn_context import TurnContext
from sessions_app.accounts import access
from sessions_app.models import Agent


def offer(ctx: TurnContext) -> Iterator[Tool]:
    if ctx.spec.spawn:
        yield from (sys_agent_list, sys_agent_get)
    if ctx.spec.spawn or any("send" in agent.delegation.call for agent in ctx.spec.sub_agents):
        yield sys_list_models


@tool(Effect.NONE)
def sys_agent_list(
    inv: Invocation, limit: Annotated[int, Field(ge=1, le=100)] = 20, cursor: str | None = None
) -> Json:
    """List the agents that sys_session_create can start, newest first."""
    agents = access.agents_in(inv.session)
    page = list((agents.filter(id__lt=cursor) if cursor else agents).order_by("-id")[: limit + 1])
    return {
        "agents": [_summary(agent) for agent in page[:limit]],
        "next_cursor": page[limit - 1].id if len(page) > limit else None,
    }


@tool(Effect.NONE)
def sys_agent_get(inv: Invocation, session_id: str) -> Json:
    """Describe the agent that a session runs."""
    session = inv.find_session(session_id)
    spec = session.agent.definition().spec
    return _summary(session.agent) | {
        "session_id": session.id,
        "mcp_servers": [server.name for server in spec.mcp_servers],
        "policies": [policy.name for policy in spec.policies],
    }


def _summary(agent: Agent) -> Json:
    spec = agent.definition().spec
    return {
        "agent_id": agent.id,
        "name": agent.name,
        "version": agent.version,
        "description": spec.description,
        "harness": spec.executor.harness,
    }


@tool(Effect.NONE)
def sys_list_models(inv: Invocation) -> Json:
    """The harness and the models that are set up for you and for each sub-agent."""
    own = inv.ctx.executor
    executors = {agent.name: agent.executor for agent in inv.ctx.spec.sub_agents}
    return {
        name: {"harness": each.harness, "models": [each.model or own.model, *each.fallback_models]}
        for name, each in ({"self": own} | executors).items()
    }
