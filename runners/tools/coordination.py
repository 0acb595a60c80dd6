"""The shared environment's tools, for an agent with `coordination: true`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from omnigent.core.errors import Forbidden
from omnigent.core.text import Json
from runners.tools.base import Effect, Invocation, Tool
from runners.turn_context import TurnContext
from sessions_app.accounts import access
from sessions_app.coordination.operations.base import WHO, Caller
from sessions_app.coordination.tools import RecordTool, record_tools

_CROSS_ENVIRONMENT = (
    "environment.list",
    "environment.create",
    "environment.join",
    "environment.back",
)


def offer(ctx: TurnContext) -> Iterator[Tool]:
    if ctx.spec.coordination:
        for tool in record_tools().values():
            yield Tool(tool.name, tool.description, tool.schema, Effect.TREE, partial(_run, tool))


def _run(tool: RecordTool, inv: Invocation, arguments: Json) -> Any:
    session, named = inv.session, WHO.check(arguments)["environment"]
    if (named or tool.operation(arguments).name in _CROSS_ENVIRONMENT) and not access.is_private(
        session
    ):
        raise Forbidden(
            "A shared session reaches only the environment that it is in. Leave `environment` out."
        )
    return tool.call(Caller(session.owner, session, named=named, tree=inv.tree), arguments)
