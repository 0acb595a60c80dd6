"""What a running program tells the turn that hosts it."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from omnigent.core.ids import new_id
from omnigent.core.text import Json
from runners.harnesses.base import ModelError
from sessions_app.spend import Spend


@dataclass(frozen=True)
class Delta:
    kind: Literal["text", "reasoning"]
    text: str


@dataclass(frozen=True)
class Said:
    text: str


@dataclass
class Wanted:
    """A call that waits for `reply`: our tool's output or, if `own`, a refusal or None."""

    name: str
    arguments: Json
    reply: Callable[[str | None], object]
    own: bool = False
    call_id: str = field(default_factory=lambda: f"call_{new_id()}")
    allowed: bool = False
    result: Future[str] = field(default_factory=Future)  # Of an own tool that was allowed.
    reported: str | None = None  # What the engine was told of that result.


@dataclass(frozen=True)
class Did:
    """An own tool that ran unasked, or that ended after the program had moved on."""

    name: str
    arguments: Json
    output: str


@dataclass(frozen=True)
class Asking:
    """A request to the model, held until `go` is set. A `Spent` follows it."""

    go: threading.Event = field(default_factory=threading.Event)


@dataclass(frozen=True)
class Spent:
    spend: Spend | None = None
    failure: ModelError | None = None


@dataclass(frozen=True)
class Ended:
    failure: ModelError | None = None
    spend: Spend | None = None  # The program's own count, for when it went round the gateway.


Event = Delta | Said | Wanted | Did | Asking | Spent | Ended


class OwnTools:
    """Pairs the start and the end of the tools that a program runs itself, by its ids."""

    def __init__(self, post: Callable[[Event], None]) -> None:
        self._post = post
        self._asked: dict[str, Wanted] = {}

    def ask(
        self, key: str, name: str, arguments: Json, reply: Callable[[str | None], object]
    ) -> None:
        self._asked[key] = Wanted(name, arguments, reply, own=True)
        self._post(self._asked[key])

    def done(self, key: str, name: str, arguments: Json, output: str) -> None:
        with suppress(KeyError, InvalidStateError):
            self._asked.pop(key).result.set_result(output)
            return
        self._post(Did(name, arguments, output))
