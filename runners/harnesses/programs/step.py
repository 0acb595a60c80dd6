"""Collects a program's events, up to its next tool call, into an `Answer`."""

from contextlib import suppress
from queue import Empty, SimpleQueue

from omnigent.core.abort import Abort
from omnigent.core.text import cut, to_json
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
    total_usage,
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
from sessions_app.providers.prices import priced

MAX_OUTPUT_CHARS = 30_000  # Of an own tool's output. The program keeps its own copy.
SIBLING_SECONDS = 0.05  # Parallel calls come one by one.
# Retrying cannot fix these, and the program would retry for minutes.
FATAL = {"harness_not_configured", "authentication_failed", "insufficient_quota"}


class Step:
    def __init__(self, request: Request, listener: Listener) -> None:
        self.request, self.listener = request, listener
        self.output: list[Output] = []
        self.pending: dict[str, PendingCall] = {}
        self.usages: list[TokenUsage] = []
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
            failure.failed_attempts += self.usages
            raise failure

    def _take(self, event: Event) -> None:
        match event:
            case Delta(kind, text):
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
            case ModelRequested(go, attempt):
                if meter := self.request.meter:
                    earlier, self.usages = self.usages, []
                    asked = {"model": str(attempt.body["model"])} if attempt else {}
                    meter.before_request(self.request.executor.model_copy(update=asked), earlier)
                self.open_requests += 1
                if attempt and self.request.attempts is not None:
                    self.request.attempts.append(attempt)
                go.set()
            case ModelAnswered(usage, failure):
                self._count(usage, failure)
            case Exited():
                self.ended = event

    def answer(self, zero_usage: TokenUsage | None) -> Answer:
        pending = () if self.ended else self.pending.values()
        calls = [ToolCall(call.call_id, call.name, to_json(call.arguments)) for call in pending]
        return Answer([*self.output, *calls], self._usage(zero_usage), self.ending)

    def _count(self, usage: TokenUsage | None, failure: ModelError | None) -> None:
        self.open_requests -= 1
        self.failure = failure
        self.usages += filter(None, [usage])
        if failure and failure.code in FATAL:
            failure.failed_attempts += self.usages
            raise failure

    def _usage(self, zero_usage: TokenUsage | None) -> TokenUsage:
        executor = self.request.executor
        usages = self.usages or ([self.ended.usage] if self.ended and self.ended.usage else [])
        if not usages:
            default = TokenUsage(executor.harness, executor.model or executor.harness)
            return priced(executor, zero_usage or default)
        return total_usage(usages)
