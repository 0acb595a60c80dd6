"""Runners that move only when they are told to, so that a test decides every order of events."""

import threading
from contextlib import suppress
from queue import SimpleQueue

from django.db import connection

from omnigent.core.abort import Abort, Aborted
from runners import turn
from runners.turn_context import TurnContext
from sessions_app.lifecycle import leases

BETWEEN_STEPS, IN_MODEL_CALL, IN_TOOL = "between steps", "in a model call", "in a tool"
PATIENCE_SECONDS = 60


class Run(threading.Thread):
    """One claim of a turn. It pauses between steps, in each model call and in `slow_tool`.

    Only one thread moves at a time: `resume` returns when the run has paused again or ended.
    """

    def __init__(self, root_id, turn_id):
        super().__init__(daemon=True)
        self.lease, self._open_calls = leases.claim(root_id, turn_id, "runner")
        self.turn_id, self.session_id = turn_id, self.lease.session.id
        self.abort = Abort()
        self.lost = False  # Its turn was taken away, and it has not been told.
        self.began_over_budget = False  # Of its present step.
        self.place = self.detail = None
        self._orders, self._reports = SimpleQueue(), SimpleQueue()
        self.start()
        self._wait()

    def run(self):
        error = None
        try:
            with suppress(Aborted):
                ctx = TurnContext(self.lease, self.abort)
                turn.run(ctx, self._open_calls, lambda: self.pause(BETWEEN_STEPS))
        except BaseException as raised:
            error = raised
        connection.close()
        self._reports.put((None, error))

    def pause(self, place, detail=None):
        """On the run's own thread. Returns what `resume` is given, or raises it."""
        self._reports.put((place, detail))
        order = self._orders.get()
        if isinstance(order, BaseException):
            raise order
        return order

    def resume(self, order=None):
        self._orders.put(order)
        self._wait()

    def kill(self):
        """As when its process dies: it writes nothing more."""
        self.resume(Aborted())

    def _wait(self):
        self.place, self.detail = self._reports.get(timeout=PATIENCE_SECONDS)
        if isinstance(self.detail, BaseException):
            raise self.detail


def paused_model(request, listener, abort):
    """A harness whose answer is whatever its run is resumed with."""
    return threading.current_thread().pause(IN_MODEL_CALL, request)


def slow_tool() -> str:
    """A tool with side effects, during which anything can happen."""
    if isinstance(run := threading.current_thread(), Run):  # Parallel calls have other threads.
        run.pause(IN_TOOL)
    return "Done."
