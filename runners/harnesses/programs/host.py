"""Keeping a program alive through a turn, and taking it from one tool call to the next."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import wait

from files.workspace.access import Workspace
from omnigent.core.abort import Abort
from omnigent.core.errors import Forbidden
from omnigent.core.text import Json, clean, cut, to_json
from runners.harnesses.base import Answer, Entry, Listener, Request, ToolOutput
from runners.harnesses.programs.events import Ended, Wanted
from runners.harnesses.programs.launch import Driver, Launch
from runners.harnesses.programs.step import MAX_SHOWN, Step
from sessions_app.spend import Spend

PATIENCE_SECONDS = 2
STILL_RUNNING = "The tool is still running, and the agent has moved on."


class Host:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._launch: Launch | None = None
        self._held: dict[str, Wanted] = {}
        self._nothing: Spend | None = None  # What a step without a model request is counted as.
        self._stopping = threading.Lock()

    def step(self, driver: Driver, request: Request, listener: Listener, abort: Abort) -> Answer:
        """Give the program the outputs that it waits for, and let it run until it wants more."""
        try:
            if not (self._launch and self._release(self._launch, request.history)):
                self.stop()
                self._launch = Launch(driver, request, self.workspace)
            launch, step = self._launch, Step(request, listener)
            with abort.by(lambda: launch.post(Ended())):
                step.gather(launch.events, abort)
        except BaseException:
            self.stop()
            raise
        launch.memory.note(request.history)
        self._held = step.wanted
        if step.ended:
            self.stop()
        answer = step.answer(self._nothing)
        self._nothing = Spend(answer.spend.provider, answer.spend.model)
        return answer

    def owns(self, call_id: str) -> bool:
        """Whether this call is for one of the program's own tools, which `let_run` starts."""
        return call_id in self._held and self._held[call_id].own

    def let_run(self, call_id: str, arguments: Json, abort: Abort) -> str:
        """Let the program run its tool, and give the output.

        A tool may be unable to finish until something else is answered, such as a call or a model
        request of a helper that it started. So it is waited for only while nothing else waits.
        """
        launch, held = self._launch, self._held
        assert launch
        wanted = held[call_id]
        if arguments != clean(wanted.arguments):  # The program would run its own.
            raise Forbidden(f"a policy allows this call only as {to_json(arguments)}")
        wanted.allowed = True
        wanted.reply(None)
        undisturbed_at = time.monotonic()
        while not wait([wanted.result], 0.05).done:
            abort.check()
            if launch.events.empty() and all(other.allowed for other in held.values()):
                undisturbed_at = time.monotonic()
            elif time.monotonic() - undisturbed_at > PATIENCE_SECONDS and wanted.result.cancel():
                return STILL_RUNNING
        wanted.reported = clean(cut(wanted.result.result(), MAX_SHOWN))
        return wanted.reported

    def stop(self) -> None:
        with self._stopping:
            launch, self._launch, self._held = self._launch, None, {}
            if launch:
                launch.stop()

    def _release(self, launch: Launch, history: Sequence[Entry]) -> bool:
        """Answer the held calls. False if the program cannot go on from this history."""
        latest = history[-len(self._held) :]
        outputs = {e.call_id: e.output for e in latest if isinstance(e, ToolOutput)}
        if outputs.keys() != self._held.keys():
            return False
        if any(held.reported not in (None, outputs[key]) for key, held in self._held.items()):
            launch.memory.forget()  # It holds an output that a policy keeps from the model.
            return False
        for key, held in self._held.items():
            if not held.allowed:
                held.reply(outputs[key])
        return True
