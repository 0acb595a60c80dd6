"""The events that a running program posts to its turn."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from omnigent.core.ids import new_id
from omnigent.core.text import Json
from runners.harnesses.base import Attempt, Ending, ModelError
from sessions_app.models import CallOutcome
from sessions_app.models.usage import TokenUsage


@dataclass(frozen=True)
class Delta:
    kind: Literal["text", "reasoning"]
    text: str


@dataclass(frozen=True)
class Text:
    text: str
    ending: Ending = "whole"


class ProgramToolResult(NamedTuple):
    """The result of a tool that the program ran itself."""

    output: str
    outcome: CallOutcome


@dataclass
class PendingCall:
    """A tool call that blocks the program until `reply` is called.

    For one of our tools, `reply` takes the output. For the program's own tool (`own`), it takes the
    reason for refusing, or None to allow it.
    """

    name: str
    arguments: Json
    reply: Callable[[str | None], object]
    own: bool = False
    call_id: str = field(default_factory=lambda: f"call_{new_id()}")
    allowed: bool = False
    result: Future[ProgramToolResult] = field(default_factory=Future)  # If own and allowed.
    reported: str | None = None  # What the engine was told of that result.


@dataclass(frozen=True)
class ToolRan:
    """One of the program's own tools ran without asking, or ended after we stopped waiting."""

    name: str
    arguments: Json
    result: ProgramToolResult


@dataclass(frozen=True)
class ModelRequested:
    """A model request that blocks until `go` is set. `ModelAnswered` follows it."""

    go: threading.Event = field(default_factory=threading.Event)
    attempt: Attempt | None = None  # The gateway fills in how it ends.


@dataclass(frozen=True)
class ModelAnswered:
    usage: TokenUsage | None = None
    failure: ModelError | None = None


@dataclass(frozen=True)
class Exited:
    failure: ModelError | None = None
    usage: TokenUsage | None = None  # The program's own count, if it did not use the gateway.


Event = Delta | Text | PendingCall | ToolRan | ModelRequested | ModelAnswered | Exited


class ProgramTools:
    """Matches the start and end of each tool that the program runs itself, by its id."""

    def __init__(self, post: Callable[[Event], None]) -> None:
        self._post = post
        self._asked: dict[str, PendingCall] = {}

    def ask(
        self, key: str, name: str, arguments: Json, reply: Callable[[str | None], object]
    ) -> None:
        self._asked[key] = PendingCall(name, arguments, reply, own=True)
        self._post(self._asked[key])

    def done(self, key: str, name: str, arguments: Json, output: str, *, failed: bool) -> None:
        result = ProgramToolResult(output, CallOutcome.FAILED if failed else CallOutcome.COMPLETED)
        with suppress(KeyError, InvalidStateError):
            self._asked.pop(key).result.set_result(result)
            return
        self._post(ToolRan(name, arguments, result))
