"""A program's events between two holds, gathered into an `Answer`."""

from contextlib import suppress
from dataclasses import replace
from queue import Empty, SimpleQueue

from omnigent.core.abort import Abort
from omnigent.core.text import cut, to_json
from runners.harnesses.base import (
    Answer,
    Listener,
    Message,
    ModelError,
    Native,
    Output,
    Request,
    ToolCall,
)
from runners.harnesses.programs.events import Asking, Delta, Did, Ended, Event, Said, Spent, Wanted
from sessions_app.prices import priced
from sessions_app.spend import Spend

MAX_SHOWN = 30_000  # Of an own tool's output. The program keeps its own copy.
SIBLING_SECONDS = 0.05  # Parallel calls come one by one.
# No retry of the program's would mend these, and it would try for minutes.
FATAL = {"harness_not_configured", "authentication_failed", "insufficient_quota"}


class Step:
    def __init__(self, request: Request, listener: Listener) -> None:
        self.request, self.listener = request, listener
        self.output: list[Output] = []
        self.wanted: dict[str, Wanted] = {}
        self.spends: list[Spend] = []
        self.asking = 0
        self.failure: ModelError | None = None  # Of the latest request to the model.
        self.ended: Ended | None = None

    def gather(self, events: SimpleQueue[Event], abort: Abort) -> None:
        """Go on until the program ends or waits for tools. Raises `ModelError` if it failed."""
        with suppress(Empty):
            # A call may come before the model's answer is over, and the usage comes last.
            while self.asking or not self.ended:
                held = self.wanted and not self.asking
                self._take(events.get(timeout=SIBLING_SECONDS if held else None))
                abort.check()
        if self.ended and self.ended.failure:
            failure = self.failure or self.ended.failure
            raise ModelError(failure.code, failure.message)  # The program has done the retrying.

    def _take(self, event: Event) -> None:
        match event:
            case Delta(kind, text):
                getattr(self.listener, kind)(text)
            case Said(text) if text.strip():
                self.output.append(Message("assistant", [text]))
            case Did(name, arguments, output):
                shown = {"name": name, "arguments": arguments, "output": cut(output, MAX_SHOWN)}
                origin = self.request.executor.harness
                self.output.append(Native("native_tool", origin, {"type": "agent_tool", **shown}))
            case Wanted():
                self.wanted[event.call_id] = event
            case Asking(go):
                self.asking += 1
                go.set()
            case Spent(spend, failure):
                self._count(spend, failure)
            case Ended():
                self.ended = event

    def answer(self, nothing: Spend | None) -> Answer:
        wanted = () if self.ended else self.wanted.values()
        calls = [ToolCall(call.call_id, call.name, to_json(call.arguments)) for call in wanted]
        return Answer([*self.output, *calls], self._spend(nothing))

    def _count(self, spend: Spend | None, failure: ModelError | None) -> None:
        self.asking -= 1
        self.failure = failure
        self.spends += filter(None, [spend])
        if failure and failure.code in FATAL:
            raise failure

    def _spend(self, nothing: Spend | None) -> Spend:
        """The step's requests as one, under the model that read the most."""
        executor = self.request.executor
        spends = self.spends or ([self.ended.spend] if self.ended and self.ended.spend else [])
        if not spends:
            unnamed = Spend(executor.harness, executor.model or executor.harness)
            return priced(executor, nothing or unnamed)
        costs = [spend.cost_usd for spend in spends if spend.cost_usd is not None]
        return replace(
            max(spends, key=lambda spend: spend.input_tokens),
            input_tokens=sum(spend.input_tokens for spend in spends),
            output_tokens=sum(spend.output_tokens for spend in spends),
            cache_read_tokens=sum(spend.cache_read_tokens for spend in spends),
            cache_write_tokens=sum(spend.cache_write_tokens for spend in spends),
            cost_usd=sum(costs) if costs else None,
        )
