"""Collects a program's events, up to its next tool call, into an `Answer`."""

from contextlib import suppress
from queue import Empty, SimpleQueue

from omnigent.core.abort import Abort
from omnigent.core.text import cut, to_json
from runners.harnesses import rate_limited, token_estimates
from runners.harnesses.base import (
    Answer,
    Ending,
    Listener,
    Message,
    ModelError,
    Native,
    Output,
    Request,
    ToolCall,
)
from runners.harnesses.programs.events import (
    Delta,
    Event,
    Exited,
    ModelAnswered,
    ModelRequested,
    PendingCall,
    Text,
    ToolRan,
)
from sessions_app.models.usage import TokenUsage

MAX_OUTPUT_CHARS = 30_000  # Of an own tool's output. The program keeps its own copy.
SIBLING_SECONDS = 0.05  # Parallel calls come one by one.
CLOSING_SECONDS = 1  # For the gateway to report a request that a stop has cut short.
# Retrying cannot fix these, and the program would retry for minutes.
FATAL = {"harness_not_configured", "authentication_failed", "insufficient_quota"}


class Step:
    def __init__(self, request: Request, listener: Listener) -> None:
        self.request, self.listener = request, listener
        self.output: list[Output] = []
        self.pending: dict[str, PendingCall] = {}
        self.usages: list[TokenUsage] = []  # From the gateway, and not yet charged.
        self.streamed_bytes = 0
        self.ending: Ending = "whole"
        self.open_requests = 0
        self.failure: ModelError | None = None  # Of the latest request to the model.
        self.ended: Exited | None = None

    def gather(self, events: SimpleQueue[Event], abort: Abort) -> None:
        """Read events until the program exits or waits for tools. Raises `ModelError`."""
        with suppress(Empty):
            # A call may come before the model's answer is over, and the usage comes last.
            while self.open_requests or not self.ended:
                held = self.pending and not self.open_requests
                self._take(events.get(timeout=SIBLING_SECONDS if held else None))
                abort.check()
        if self.ended and self.ended.failure:
            failure = self.failure or self.ended.failure
            failure.retryable = False  # The program has done the retrying.
            raise failure

    def close(self, events: SimpleQueue[Event]) -> None:
        """Collect the usage of the requests that were open when the program was stopped."""
        with suppress(Empty):
            while self.open_requests:
                match events.get(timeout=CLOSING_SECONDS):
                    case ModelRequested():
                        self.open_requests += 1
                    case ModelAnswered(usage):
                        self._count(usage)

    def answer(self, usage: TokenUsage) -> Answer:
        pending = () if self.ended else self.pending.values()
        return Answer([*self.output, *map(_tool_call, pending)], usage, self.ending)

    def estimate(self) -> TokenUsage:
        """The step as one model call, for a program whose real calls the gateway does not see."""
        output = [*self.output, *map(_tool_call, self.pending.values())]
        streamed = self.streamed_bytes // token_estimates.BYTES_PER_TOKEN
        written = max(streamed, token_estimates.estimate_history(output))
        read = token_estimates.estimate_request(self.request)
        return token_estimates.estimated_usage(self.request.executor, read, written)

    def _take(self, event: Event) -> None:
        match event:
            case Delta(kind, text):
                self.streamed_bytes += len(text.encode(errors="replace"))
                getattr(self.listener, kind)(text)
            case Text(text, ending) if text.strip():
                self.ending = ending
                self.output.append(Message("assistant", [text]))
            case ToolRan(name, arguments, (output, outcome)):
                shown = {
                    "name": name,
                    "arguments": arguments,
                    "output": cut(output, MAX_OUTPUT_CHARS),
                }
                shown["outcome"] = outcome.value
                origin = self.request.executor.harness
                self.output.append(Native("native_tool", origin, {"type": "agent_tool", **shown}))
            case PendingCall():
                self.pending[event.call_id] = event
            case ModelRequested():
                self._allow(event)
            case ModelAnswered(usage, failure):
                self._count(usage)
                self.failure = failure
                if failure and failure.code in FATAL:
                    raise failure
                if failure:
                    rate_limited.pause_if_asked(self.request.executor, failure)
            case Exited():
                self.ended = event

    def _allow(self, requested: ModelRequested) -> None:
        """Charge for the earlier requests, and let this one go if the caps leave room."""
        self.open_requests += 1
        if meter := self.request.meter:
            earlier, self.usages = self.usages, []
            asked = {"model": str(requested.attempt.body["model"])} if requested.attempt else {}
            meter.before_request(self.request.executor.model_copy(update=asked), earlier)
        if requested.attempt and self.request.attempts is not None:
            self.request.attempts.append(requested.attempt)
        requested.go.set()

    def _count(self, usage: TokenUsage | None) -> None:
        self.open_requests -= 1
        self.usages += filter(None, [usage])


def _tool_call(call: PendingCall) -> ToolCall:
    return ToolCall(call.call_id, call.name, to_json(call.arguments))
