"""What a harness is given and what it gives back, in no provider's terms."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Protocol

from omnigent.core.abort import Abort
from omnigent.core.text import Json
from sessions_app.agents.spec import Executor
from sessions_app.spend import Spend

if TYPE_CHECKING:
    from runners.harnesses.programs.host import Host


@dataclass(frozen=True, slots=True)
class Attachment:
    """An image or a PDF. A text file reaches a harness as text."""

    filename: str
    content_type: str
    data: bytes


@dataclass(frozen=True, slots=True)
class Message:
    role: Literal["user", "assistant"]
    parts: Sequence[str | Attachment]
    result: str | None = None  # On a wake notice: the child's text alone.

    @property
    def text(self) -> str:
        return "\n".join(part for part in self.parts if isinstance(part, str))


@dataclass(frozen=True, slots=True)
class ToolCall:
    call_id: str
    name: str
    arguments: str  # JSON text. In an answer it may be broken; in a history it is an object.
    extra: Json = field(default_factory=dict)  # What the provider wants back with the call.


@dataclass(frozen=True, slots=True)
class ToolOutput:
    call_id: str
    output: str


@dataclass(frozen=True, slots=True)
class Native:
    """Reasoning or a provider-side tool's work: sent back unchanged, to its `origin` alone."""

    kind: Literal["reasoning", "native_tool"]
    origin: str
    payload: Json
    summary: str = ""
    afresh: bool = False  # Written without the earlier ones, which the provider had refused.


Output = Message | ToolCall | Native
Entry = Output | ToolOutput


@dataclass(frozen=True, slots=True)
class ToolSchema:
    name: str
    description: str
    parameters: Json
    gives_result: bool = False  # A blocking task: its output is a child's result.


@dataclass(frozen=True)
class Request:
    """One model call.

    In `history`, call ids are unique, and the entries of an answer that has calls are followed
    at once by one output per call. `executor.model` is set. Unless `trusted`, the agent's
    `base_url` must not lead to a private address.
    """

    executor: Executor
    instructions: str
    history: Sequence[Entry]
    tools: Sequence[ToolSchema] = ()
    web_search: bool = False
    trusted: bool = False
    cache_key: str = ""
    host: "Host | None" = None  # Runs the harness's program. None asks its model alone.


@dataclass(frozen=True)
class Answer:
    """A whole answer, in the model's order."""

    output: Sequence[Output]
    spend: Spend


class ModelError(Exception):
    """A model call failed. The message holds no key."""

    def __init__(
        self,
        code: str,
        message: str,
        *,
        retryable: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.code, self.message = code, message
        self.retryable, self.retry_after = retryable, retry_after


class Listener(Protocol):
    """Hears an answer while it is being written."""

    def text(self, delta: str) -> None: ...

    def reasoning(self, delta: str) -> None: ...

    def retrying(self, attempt: int, attempts: int, delay: float, error: ModelError) -> None:
        """The attempt failed, and its deltas are void."""


class Harness(Protocol):
    def __call__(self, request: Request, listener: Listener, abort: Abort) -> Answer:
        """Make one attempt. Raises `ModelError`, or `Aborted` promptly after an abort."""
