"""Tools with which an agent puts its own session under a policy."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from omnigent.core.text import Json, to_json
from runners.tools.base import WAIT, Effect, Tool, Use, tool
from runners.work import Work
from sessions_app import wire
from sessions_app.lifecycle import elicitations, policies
from sessions_app.models import Elicitation, Policy
from sessions_app.policies import registry


def offer(work: Work) -> Iterator[Tool]:
    wanted = work.spec.policies or sys_add_policy.name in work.spec.builtins
    if wanted and not work.session.is_subtask:
        yield from (sys_policy_registry, sys_add_policy)


@tool(Effect.NONE)
def sys_policy_registry(use: Use) -> Json:
    """List the handlers that sys_add_policy takes."""
    return {"policies": registry.catalogue()}


@tool(Effect.TREE)
def sys_add_policy(
    use: Use,
    name: Annotated[str, Field(min_length=1, max_length=200)],
    handler: str,
    factory_params: Json | None = None,
) -> Any:
    """Put this session under a policy, if the user approves."""
    policy = Policy(session=use.session, name=name, handler=handler, factory_params=factory_params)
    policies.check(policy, trusted=False)
    # Those with a ruling are another policy's approval of this call.
    if use.call.elicitations.filter(ruling=None, state=Elicitation.State.ACCEPT).exists():
        policies.attach(use.tree, policy)
        return wire.policy_object(policy)
    elicitations.ask(
        use.tree,
        use.session,
        Elicitation.Kind.APPROVAL,
        f"sys_add_policy: Agent wants to add the policy {name!r} ({handler}). Approve?",
        timeout=use.work.spec.ask_timeout,
        turn=use.work.turn,
        call=use.call,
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
