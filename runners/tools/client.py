"""Tools that the API client runs: declared with `runtime: client`, or sent with a message."""

from collections.abc import Iterator
from typing import Any

from omnigent.core.text import Json
from runners.tools.base import WAIT, Effect, Invocation, Tool
from runners.turn_context import TurnContext
from sessions_app.agents.spec import FunctionTool
from sessions_app.lifecycle import calls

NO_PARAMETERS = {"type": "object", "properties": {}}


def offer(ctx: TurnContext) -> Iterator[Tool]:
    yield from (_tool(declared) for declared in ctx.spec.functions if not declared.callable)
    yield from (_tool(FunctionTool.model_validate_json(sent)) for sent in ctx.turn.client_tools)


def _tool(declared: FunctionTool) -> Tool:
    parameters = declared.parameters or NO_PARAMETERS
    return Tool(
        declared.name, declared.description, lambda: parameters, Effect.TREE, _run, for_client=True
    )


def _run(inv: Invocation, arguments: Json) -> Any:
    calls.ask_client(inv.tree, inv.session, inv.call)
    return WAIT
