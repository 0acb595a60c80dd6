"""The `Tool` type, the `@tool` decorator and the `Invocation` that a tool receives."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any

from omnigent.core.errors import Refusal
from omnigent.core.text import Json
from runners.harnesses.base import ToolSchema
from runners.tools import call_hints
from runners.turn_context import TurnContext
from sessions_app.accounts import access
from sessions_app.agents.signatures import InvalidArguments, Signature
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Call, CallOutcome, Session

WAIT = object()  # Returned by a tool whose output arrives later, through `lifecycle.calls`.


class ToolFailure(Exception):
    """Ends a call that did not succeed. The model reads `output`: text, or a value as JSON."""

    def __init__(self, output: str | Json, outcome: CallOutcome = CallOutcome.FAILED) -> None:
        super().__init__(output)
        self.output = output
        self.outcome = outcome


class Effect(Enum):
    NONE = auto()  # Only reads, so it may run again after a crash.
    TREE = auto()  # Runs inside `inv.tree`, and commits together with its output. No network.
    OUTSIDE = auto()  # Its intent is recorded first. Unless idempotent, it runs at most once.


@dataclass
class Invocation:
    """One run of a tool: its turn, its call and the other tools of the turn."""

    ctx: TurnContext
    tools: "Toolbox"
    call: Call
    tree: Tree = field(init=False)  # Only for `Effect.TREE`.
    # Committed together with the output.
    changes: list[Callable[[Tree], object]] = field(default_factory=list)

    @property
    def session(self) -> Session:
        return self.ctx.session

    def find_session(self, session_id: str, parameter: str = "session_id") -> Session:
        """Returns a session that the agent may read, or fails the call."""
        if session := access.reachable_from(self.session).filter(id=session_id).first():
            return session
        raise ToolFailure({"error": "session_not_found", parameter: session_id})


@dataclass(frozen=True)
class Tool:
    """`run` returns text, a value to send as JSON, or `WAIT`.

    It fails by raising `ToolFailure`, or a `Refusal`, which the model reads as "Error: ...".
    Either undoes what a `TREE` tool has written.
    """

    name: str
    description: str
    describe: Callable[[], Json]  # The parameters' JSON Schema.
    effect: Effect
    run: Callable[[Invocation, Json], Any]
    idempotent: bool = False  # An `OUTSIDE` tool that runs again after a crash.
    gives_result: bool = False
    for_client: bool = False
    built_in: bool = False
    listed: bool = True  # If false, it runs when called but is not sent to the model.
    example: Json | None = None  # Arguments that a correct call needs besides the required ones.
    normalize: Callable[[Json], Json] = dict  # Fixes common mistakes, before policies see the call.

    @cached_property
    def schema(self) -> ToolSchema:
        return ToolSchema(
            self.name, self.description, self.describe(), self.gives_result, self.built_in
        )

    def replace(self, **changes: Any) -> "Tool":
        return replace(self, **changes)

    def explain(self, refusal: Refusal) -> str:
        """Returns an error's message. If the arguments were wrong, it shows a correct call."""
        if not isinstance(refusal, InvalidArguments):
            return refusal.message
        hint = call_hints.hint(self.name, self.schema.parameters, self.example)
        return f"{refusal.message.removesuffix('.')}. {hint}"

    def failing_as_json(self) -> "Tool":
        """Returns a copy that reports a `Refusal` as `{"error": ...}`."""

        def run(inv: Invocation, arguments: Json) -> Any:
            try:
                return self.run(inv, arguments)
            except Refusal as refusal:
                raise ToolFailure({"error": self.explain(refusal)}) from None

        return self.replace(run=run)


Toolbox = Mapping[str, Tool]


def tool(effect: Effect, example: Json | None = None) -> Callable[[Callable[..., Any]], Tool]:
    """Makes a tool of `f(inv, ...)`. The model sees its name, docstring and type hints."""

    def make(function: Callable[..., Any]) -> Tool:
        signature = Signature(function, hidden=["inv"])
        return Tool(
            name=function.__name__,
            description=" ".join((inspect.getdoc(function) or "").split()),
            describe=signature.schema,
            effect=effect,
            example=example,
            run=lambda inv, arguments: function(inv, **signature.check(arguments, lenient=True)),
            built_in=True,
        )

    return make
