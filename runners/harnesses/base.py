"""The provider-neutral types that a harness receives and returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING, Literal, Protocol, TypeVar

from omnigent.core.abort import Abort
from omnigent.core.text import Json, from_json
from sessions_app.agents.spec import Executor
from sessions_app.models.usage import TokenUsage

if TYPE_CHECKING:
    from runners.harnesses.metering import Meter
    from runners.harnesses.programs.host import Host
    from sessions_app.lifecycle.leases import Lease

TOKEN_LIMIT_OPTIONS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
PARSER_HINT = (
    "Turn on the model server's tool parser (vLLM: --enable-auto-tool-choice and "
    "--tool-call-parser; llama.cpp: --jinja), and check that the chat template supports tools."
)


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
    result: str | None = None  # If this is a notice about a child: the child's text alone.
    is_signal: bool = False  # Marks an interrupt or a timer, and is not a new request.
    item_id: str = field(default="", compare=False)

    @property
    def text(self) -> str:
        if len(self.parts) == 1 and isinstance(only := self.parts[0], str):
            return only
        return "\n".join(part for part in self.parts if isinstance(part, str))


@dataclass(frozen=True, slots=True)
class ToolCall:
    call_id: str
    name: str
    arguments: str  # JSON text. In an answer it may be broken; in a history it is an object.
    extra: Json = field(default_factory=dict)  # Provider fields to replay, by origin.


@dataclass(frozen=True, slots=True)
class ToolOutput:
    call_id: str
    output: str
    failed: bool = field(default=False, kw_only=True, compare=False)
    item_id: str = field(default="", kw_only=True, compare=False)


@dataclass(frozen=True, slots=True)
class Native:
    """Reasoning, or a provider-side tool's work. It is replayed only to its `origin`."""

    kind: Literal["reasoning", "native_tool"]
    origin: str
    payload: Json
    summary: str = ""
    afresh: bool = False  # The provider refused the earlier ones, so they are not replayed.


Output = Message | ToolCall | Native
Entry = Output | ToolOutput
CallEntry = TypeVar("CallEntry", ToolCall, ToolOutput)


def with_call_id(entry: CallEntry, call_id: str) -> CallEntry:
    """The same object if it has that id already, as nearly all in a long history do."""
    return entry if entry.call_id == call_id else replace(entry, call_id=call_id)


@dataclass(frozen=True, slots=True)
class ToolSchema:
    name: str
    description: str
    parameters: Json
    gives_result: bool = False  # A blocking task: its output is a child's result.
    built_in: bool = False


@dataclass(frozen=True, slots=True)
class Omission:
    """Something that is left out of the requests to `model`, which does not accept it."""

    kind: Literal["attachment", "text", "schema", "tool", "reasoning"]
    key: str
    model: str
    message: str  # For both the user and the model.


@dataclass
class Caller:
    """The step of a turn that makes model calls.

    A turn that parks for a rate limit runs its step again. So it may park only before the step's
    first call: later, it would forget a summary or a failed attempt, and repeat it without end.
    """

    lease: "Lease"
    may_park: bool = True


@dataclass
class Attempt:
    """One HTTP request to a provider, and how it ended."""

    provider: str
    path: str
    body: Json
    option_names: Sequence[str]  # The fields of `body` that come from the agent file.
    api_key: str = field(repr=False)
    started_at: datetime
    finished_at: datetime
    status: Literal["completed", "failed", "interrupted"] = "interrupted"
    request_id: str = ""
    error: Json | None = None

    def fail(self, error: "ModelError") -> None:
        self.status, said = "failed", error.provider_message or error.message
        self.error = {"code": error.code, "http_status": error.status, "message": said}
        self.request_id = error.request_id = error.request_id or self.request_id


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
    host: "Host | None" = None  # Runs the harness's program. If None, the model is called directly.
    meter: "Meter | None" = None  # None only for the operator's own checks.
    list_sources: bool = True  # Append the pages that the answer cites. It would break JSON.
    omitted: Sequence[Omission] = ()  # What was left out earlier in the session.
    rejected_items: Sequence[str] = ()  # The new input of an earlier request that was rejected.
    caller: Caller | None = None  # None for a call outside any turn.
    attempts: list[Attempt] | None = None  # Each HTTP request is added to this list.


# Only `whole` is a finished answer. `broken` is a failure that another attempt may not have.
Ending = Literal["whole", "cut_off", "refused", "paused", "broken", "unknown", "unparsed_call"]


@dataclass(frozen=True)
class Answer:
    """One answer of a model, with its output in the model's order."""

    output: Sequence[Output]
    usage: TokenUsage
    ending: Ending = "whole"
    omitted: Sequence[Omission] = ()


class ModelError(Exception):
    """A model call failed. Keys are masked in every field.

    `status`, `provider_message` and `request_id` are set if the provider sent them.
    """

    def __init__(
        self,
        code: str,
        message: str,
        *,
        retryable: bool = False,
        retry_after: float | None = None,
        status: int | None = None,
        provider_message: str = "",
        request_id: str = "",
    ) -> None:
        super().__init__(message)
        self.code, self.message = code, message
        self.retryable, self.retry_after = retryable, retry_after
        self.status, self.provider_message, self.request_id = status, provider_message, request_id
        self.failed_attempts: list[TokenUsage] = []  # Usage that was reported, and so is billed.


class Listener(Protocol):
    """Receives an answer's deltas as they are streamed."""

    def text(self, delta: str) -> None: ...

    def reasoning(self, delta: str) -> None: ...

    def retrying(self, attempt: int, attempts: int, delay: float, error: ModelError) -> None:
        """The attempt failed, so its deltas should be discarded."""


class SilentListener:
    """A `Listener` that discards everything, for an answer that must not be shown yet."""

    def text(self, delta: str) -> None: ...

    def reasoning(self, delta: str) -> None: ...

    def retrying(self, attempt: int, attempts: int, delay: float, error: ModelError) -> None: ...


class Harness(Protocol):
    def __call__(self, request: Request, listener: Listener, abort: Abort) -> Answer:
        """Make one attempt. Raises `ModelError`, or `Aborted` promptly after an abort."""


def total_usage(usages: Sequence[TokenUsage]) -> TokenUsage:
    """The sum of several requests, attributed to the model with the most input."""
    costs = [usage.cost_usd for usage in usages if usage.cost_usd is not None]
    return replace(
        max(usages, key=lambda usage: usage.input_tokens),
        input_tokens=sum(usage.input_tokens for usage in usages),
        output_tokens=sum(usage.output_tokens for usage in usages),
        cache_read_tokens=sum(usage.cache_read_tokens for usage in usages),
        cache_write_tokens=sum(usage.cache_write_tokens for usage in usages),
        cost_usd=sum(costs) if costs else None,
        estimated=any(usage.estimated for usage in usages),
    )


def parse_arguments(text: str) -> Json:
    """Parse a call's arguments. Raises `ValueError` unless they are an object or empty."""
    if isinstance(arguments := from_json(text.strip() or "{}"), dict):
        return arguments
    raise ValueError("they are not an object")
