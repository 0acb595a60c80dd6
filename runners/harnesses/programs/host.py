"""Keeps a program alive for a turn, and advances it from one tool call to the next."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import wait

from files.workspace.access import Workspace
from omnigent.core.abort import Abort
from omnigent.core.text import Json, clean, cut, to_json
from runners.harnesses.base import (
    Answer,
    Entry,
    Listener,
    ModelError,
    Request,
    ToolOutput,
    total_usage,
)
from runners.harnesses.programs.events import Exited, PendingCall, ProgramToolResult
from runners.harnesses.programs.launch import Driver, Launch
from runners.harnesses.programs.step import MAX_OUTPUT_CHARS, Step
from sessions_app.models import CallOutcome
from sessions_app.models.usage import TokenUsage
from sessions_app.providers.prices import priced

BLOCKED_SECONDS = 2
STILL_RUNNING = "The tool is still running, and the agent has moved on."


class Host:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._launch: Launch | None = None
        self._pending: dict[str, PendingCall] = {}
        self._zero_usage: TokenUsage | None = None  # For a step with no model request.
        self._estimates: list[TokenUsage] = []  # Of the steps that the gateway has not seen.
        self._stopping = threading.Lock()

    def step(self, driver: Driver, request: Request, listener: Listener, abort: Abort) -> Answer:
        """Send the program the outputs that it waits for, and run it until its next tool call."""
        try:
            if not (self._launch and self._release(self._launch, request.history)):
                self.stop()
                self._launch = Launch(driver, request, self.workspace)
        except BaseException:
            self.stop()
            raise
        launch, step = self._launch, Step(request, listener)
        try:
            with abort.on_trigger(lambda: launch.post(Exited())):
                step.gather(launch.events, abort)
            launch.saved.save(request.history)
        except BaseException as error:
            self._abandon(launch, step, error)
            raise
        self._pending, usage = step.pending, self._usage(launch, step)
        if step.ended:
            self.stop()
        return step.answer(usage)

    def owns(self, call_id: str) -> bool:
        """Whether this call is for one of the program's own tools, which `run_tool` starts."""
        return call_id in self._pending and self._pending[call_id].own

    def run_tool(self, call_id: str, arguments: Json, abort: Abort) -> ProgramToolResult:
        """Allow the program to run its own tool, and return the result.

        A tool may be unable to finish until something else is answered, such as a call or a model
        request of a helper that it started. So it is waited for only while nothing else waits.
        """
        launch, waiting = self._launch, self._pending
        assert launch
        pending = waiting[call_id]
        if arguments != clean(pending.arguments):  # The program would run its own.
            refusal = f"Error: a policy allows this call only as {to_json(arguments)}"
            return ProgramToolResult(refusal, CallOutcome.DENIED)
        pending.allowed = True
        pending.reply(None)
        undisturbed_at = time.monotonic()
        while not wait([pending.result], 0.05).done:
            abort.check()
            if launch.events.empty() and all(other.allowed for other in waiting.values()):
                undisturbed_at = time.monotonic()
            elif time.monotonic() - undisturbed_at > BLOCKED_SECONDS and pending.result.cancel():
                return ProgramToolResult(STILL_RUNNING, CallOutcome.UNKNOWN)
        output, outcome = pending.result.result()
        pending.reported = clean(cut(output, MAX_OUTPUT_CHARS))
        return ProgramToolResult(pending.reported, outcome)

    def take_network_errors(self) -> list[str]:
        return launch.take_network_errors() if (launch := self._launch) else []

    def stop(self) -> None:
        with self._stopping:
            launch, self._launch, self._pending = self._launch, None, {}
            if launch:
                launch.stop()
            if launch and (estimates := self._take_estimates(launch)) and launch.request.meter:
                launch.request.meter.record_unfinished(estimates)

    def _usage(self, launch: Launch, step: Step) -> TokenUsage:
        """A program that bypasses the gateway is billed when it ends, by its own count or ours."""
        executor, usages = step.request.executor, step.usages
        if launch.bypasses_gateway:
            self._estimates.append(step.estimate())
        if step.ended and not usages:
            estimates, reported = self._take_estimates(launch), step.ended.usage
            usages = [reported] if reported else estimates
        if not usages:
            default = TokenUsage(executor.harness, executor.model or executor.harness)
            return priced(executor, self._zero_usage or default)
        usage = total_usage(usages)
        self._zero_usage = TokenUsage(usage.provider, usage.model)
        return usage

    def _abandon(self, launch: Launch, step: Step, error: BaseException) -> None:
        """Stop the program, and bill for a step that has no answer."""
        has_begun = step.streamed_bytes or step.output or step.pending
        if launch.bypasses_gateway and (has_begun or not isinstance(error, ModelError)):
            self._estimates.append(step.estimate())
        self.stop()
        step.close(launch.events)
        if isinstance(error, ModelError):
            error.failed_attempts += step.usages
        elif meter := step.request.meter:
            meter.record_unfinished(step.usages)

    def _take_estimates(self, launch: Launch) -> list[TokenUsage]:
        estimates, self._estimates = self._estimates, []
        return estimates if launch.bypasses_gateway else []

    def _release(self, launch: Launch, history: Sequence[Entry]) -> bool:
        """Answer the pending calls. Returns False if the program must be restarted instead."""
        latest = history[-len(self._pending) :]
        outputs = {e.call_id: e.output for e in latest if isinstance(e, ToolOutput)}
        if outputs.keys() != self._pending.keys():
            return False
        if any(
            waiting.reported not in (None, outputs[key]) for key, waiting in self._pending.items()
        ):
            launch.saved.delete()  # It holds an output that a policy keeps from the model.
            return False
        for key, waiting in self._pending.items():
            if not waiting.allowed:
                waiting.reply(outputs[key])
        return True
