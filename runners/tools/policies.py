"""Tools that add a policy to the agent's own session."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from omnigent.core.text import Json, to_json
from runners.tools.base import WAIT, Effect, Invocation, Tool, tool
from runners.turn_context import TurnContext
from sessions_app import wire
from sessions_app.lifecycle import elicitations
from sessions_app.models import Elicitation, Policy
from sessions_app.policies import editing, registry


def offer(ctx: TurnContext) -> Iterator[Tool]:
    wanted = ctx.spec.policies or sys_add_policy.name in ctx.spec.builtins
    if wanted and not ctx.session.is_subtask:
        yield from (sys_policy_registry, sys_add_policy)


@tool(Effect.NONE)
def sys_policy_registry(inv: Invocation) -> Json:
    """List the handlers that sys_add_policy takes."""
    return {"policies": registry.catalogue()}


@tool(Effect.TREE)
def sys_add_policy(
    inv: Invocation,
    name: Annotated[str, Field(min_length=1, max_length=200)],
    handler: str,
    factory_params: Json | None = None,
) -> Any:
    """Put this session under a policy, if the user approves."""
    policy = Policy(session=inv.session, name=name, handler=handler, factory_params=factory_params)
    editing.check(policy, trusted=False)
    # An elicitation with a ruling is another policy's approval of this call, not this tool's.
    if inv.call.elicitations.filter(ruling=None, state=Elicitation.State.ACCEPT).exists():
        editing.attach(inv.tree, policy)
        return wire.policy_object(policy)
    elicitations.ask(
        inv.tree,
        inv.session,
        Elicitation.Kind.APPROVAL,
        f"sys_add_policy: Agent wants to add the policy {name!r} ({handler}). Approve?",
        timeout=inv.ctx.spec.ask_timeout,
        turn=inv.ctx.turn,
        call=inv.call,
        params={
            "phase": "tool_call",
            "policy_name": "sys_add_policy",
            "tool_name": "sys_add_policy",
            "content_preview": to_json(
                {"name": name, "handler": handler, "factory_params": factory_params}
            ),
        },
    )
    return WAIT
