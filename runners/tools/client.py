"""Tools that the API client runs: declared with `runtime: client`, or sent with a message."""

from collections.abc import Iterator
from typing import Any

from omnigent.core.text import Json
from runners.tools.base import WAIT, Effect, Tool, Use
from runners.work import Work
from sessions_app.agents.spec import FunctionTool
from sessions_app.lifecycle import client_calls

NO_PARAMETERS = {"type": "object", "properties": {}}


def offer(work: Work) -> Iterator[Tool]:
    yield from (_tool(declared) for declared in work.spec.functions if not declared.callable)
    yield from (_tool(FunctionTool.model_validate_json(sent)) for sent in work.turn.client_tools)


def _tool(declared: FunctionTool) -> Tool:
    parameters = declared.parameters or NO_PARAMETERS
    return Tool(
        declared.name, declared.description, lambda: parameters, Effect.TREE, _run, for_client=True
    )


def _run(use: Use, arguments: Json) -> Any:
    client_calls.ask(use.tree, use.session, use.call)
    return WAIT
