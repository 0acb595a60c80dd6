"""Tools that an agent file gives as the import path of a Python function."""

import asyncio
import inspect
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from pydantic_core import to_jsonable_python

from omnigent.core import imports
from omnigent.core.errors import Invalid, Refusal
from omnigent.core.text import Json
from runners.tools.base import Effect, Invocation, Tool
from runners.tools.context import AwaitingAnswer, Context, with_context
from runners.turn_context import TurnContext
from sessions_app.agents.signatures import InvalidArguments, Signature
from sessions_app.agents.spec import FunctionTool


class Function:
    def __init__(self, path: str) -> None:
        self.target: Callable[..., Any] = imports.resolve(path)
        parameters = inspect.signature(self.target, eval_str=True).parameters.values()
        self.contexts = [p.name for p in parameters if p.annotation is Context]
        self.positional = [p.name for p in parameters if p.kind is p.POSITIONAL_ONLY]
        self.signature = Signature(self.target, hidden=self.contexts)

    def missing(self, arguments: Json) -> list[str]:
        return [name for name in self.signature.required() if name not in arguments]

    def __call__(self, arguments: Json, context: Context) -> Any:
        arguments = arguments | dict.fromkeys(self.contexts, context)
        leading = [arguments.pop(name) for name in self.positional if name in arguments]
        result = self.target(*leading, **arguments)
        return asyncio.run(result) if inspect.iscoroutine(result) else result


_function = lru_cache(maxsize=1024)(Function)


def offer(ctx: TurnContext) -> Iterator[Tool]:
    for declared in ctx.spec.functions:
        if declared.callable:
            yield _tool(declared, declared.callable)


def _tool(declared: FunctionTool, path: str) -> Tool:
    try:
        function = _function(path)
        parameters = declared.parameters or function.signature.schema()
    except Exception as error:
        problem = f"The tool {declared.name} cannot be loaded from {path} on this runner: {error}"
        raise Refusal(problem, code="tool_not_loadable") from error

    def run(inv: Invocation, arguments: Json) -> Any:
        if declared.parameters and (missing := function.missing(arguments)):
            raise InvalidArguments(f"invalid arguments: {missing[0]}: Field required")
        checked = arguments if declared.parameters else function.signature.check(arguments)
        return _run(inv, function, checked)

    about = declared.description or inspect.getdoc(function.target) or ""
    return Tool(declared.name, about, parameters.copy, Effect.OUTSIDE, run, declared.idempotent)


def _run(inv: Invocation, function: Function, arguments: Json) -> Any:
    def attempt(context: Context) -> Any:
        try:
            return to_jsonable_python(function(arguments, context), fallback=str)
        except AwaitingAnswer:
            raise
        except BaseException as error:  # Such as `SystemExit`, or asyncio's `CancelledError`.
            raise Invalid(f"{type(error).__name__}: {error}") from error

    return with_context(inv, attempt, may_ask=bool(function.contexts))
