"""What a tool is, and what it is given when it runs."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any

from omnigent.core.errors import Refusal
from omnigent.core.text import Json
from runners.harnesses.base import ToolSchema
from runners.work import Work
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Call, Session
from sessions_app.signatures import Signature

WAIT = object()  # A result: the output comes later, through `lifecycle.calls`.


class Effect(Enum):
    NONE = auto()  # Only reads, so it may run again after a crash.
    TREE = auto()  # Runs inside `use.tree`, and commits together with its output. No network.
    OUTSIDE = auto()  # Runs at most once: its intent is recorded first.


@dataclass
class Use:
    """One run of a tool."""

    work: Work
    tools: "Toolbox"
    call: Call
    tree: Tree = field(init=False)  # Only for `Effect.TREE`.
    changes: list[Callable[[Tree], object]] = field(default_factory=list)  # Made with the output.

    @property
    def session(self) -> Session:
        return self.work.session


@dataclass(frozen=True)
class Tool:
    """`run` gives text, a value to send as JSON, or `WAIT`. A `Refusal` becomes an error output."""

    name: str
    description: str
    describe: Callable[[], Json]  # The parameters' JSON Schema.
    effect: Effect
    run: Callable[[Use, Json], Any]
    gives_result: bool = False
    for_client: bool = False
    listed: bool = True  # Else it runs when called, and the model is not told of it.

    @cached_property
    def schema(self) -> ToolSchema:
        return ToolSchema(self.name, self.description, self.describe(), self.gives_result)

    def but(self, **changes: Any) -> "Tool":
        return replace(self, **changes)

    def failing_as_json(self) -> "Tool":
        """The same tool, whose refusals read `{"error": ...}`."""

        def run(use: Use, arguments: Json) -> Any:
            try:
                return self.run(use, arguments)
            except Refusal as refusal:
                return {"error": refusal.message}

        return self.but(run=run)


Toolbox = Mapping[str, Tool]


def tool(effect: Effect) -> Callable[[Callable[..., Any]], Tool]:
    """Make a tool of `f(use, ...)`: its name, docstring and type hints are what the model sees."""

    def make(function: Callable[..., Any]) -> Tool:
        signature = Signature(function, hidden=["use"])
        return Tool(
            name=function.__name__,
            description=" ".join((inspect.getdoc(function) or "").split()),
            describe=signature.schema,
            effect=effect,
            run=lambda use, arguments: function(use, **signature.check(arguments)),
        )

    return make
