"""Checks the caps before each request to a model, and records what a lost request cost."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from django.utils import timezone

from omnigent.core.abort import Abort, Aborted
from omnigent.core.db import TRANSIENT_DB_ERRORS, release_connection
from runners.harnesses import token_estimates
from runners.harnesses.base import Answer, Harness, Listener, ModelError, Request
from sessions_app.agents.spec import Executor
from sessions_app.models.usage import TokenUsage
from sessions_app.providers import prices
from sessions_app.usage import caps, ledger


class Meter:
    """Meters the attempts at one answer. The caller charges for the answer that it gets."""

    def __init__(self, user_id: int, purpose: str, agent_name: str = "", turn_id: str = "") -> None:
        self.user_id, self.purpose = user_id, purpose
        self._fields = {"purpose": str(purpose), "agent_name": agent_name, "response_id": turn_id}
        self._sent_at: datetime | None = None  # Of the request in flight.
        self.received_bytes = 0  # Of its answer.

    def allow(self, executor: Executor) -> None:
        """Raises if the model may not be called now."""
        caps.require_room(self.user_id, executor)

    def charge(self, usages: Sequence[TokenUsage], started_at: datetime) -> None:
        self.record(usages, started_at)

    def record(
        self, usages: Sequence[TokenUsage], started_at: datetime, *, estimated: bool = False
    ) -> None:
        """Add calls to the ledger, but not to any session's totals."""
        ledger.record(self.user_id, usages, started_at, estimated=estimated, **self._fields)

    def before_request(self, executor: Executor, earlier: Sequence[TokenUsage] = ()) -> None:
        """A harness that sends several requests calls this too, and hands over their usage."""
        sent_at, self._sent_at = self._sent_at, None
        self.charge(earlier, sent_at or timezone.now())
        self.allow(executor)
        release_connection()
        self._sent_at, self.received_bytes = timezone.now(), 0

    def attempt(
        self, harness: Harness, request: Request, listener: Listener, abort: Abort
    ) -> Answer:
        self.before_request(request.executor)
        try:
            answer = harness(request, _CountingListener(listener, self), abort)
        except ModelError as error:
            if error.failed_attempts:
                self.charge(error.failed_attempts, self._sent_at or timezone.now())
            elif self.received_bytes or error.code == "timeout":
                self._record_estimate(request)
            raise
        except Aborted:
            self._record_estimate(request)
            raise
        if not request.host and not (answer.usage.input_tokens or answer.usage.cost_usd):
            self._record_estimate(request)
        return answer

    def _record_estimate(self, request: Request) -> None:
        """For a request that is billed with no report: it was cut short, or none is given."""
        executor = request.executor
        if self._sent_at is None or executor.harness == "scripted":
            return
        usage = TokenUsage(
            executor.provider or executor.harness,
            executor.model or executor.harness,
            token_estimates.estimate_request(request),
            self.received_bytes // token_estimates.BYTES_PER_TOKEN,
        )
        with suppress(*TRANSIENT_DB_ERRORS):
            self.record([prices.priced(executor, usage)], self._sent_at, estimated=True)
        release_connection()


class _CountingListener:
    def __init__(self, listener: Listener, meter: Meter) -> None:
        self._listener, self._meter = listener, meter

    def text(self, delta: str) -> None:
        self._meter.received_bytes += len(delta.encode(errors="replace"))
        self._listener.text(delta)

    def reasoning(self, delta: str) -> None:
        self._meter.received_bytes += len(delta.encode(errors="replace"))
        self._listener.reasoning(delta)

    def retrying(self, attempt: int, attempts: int, delay: float, error: ModelError) -> None:
        self._listener.retrying(attempt, attempts, delay, error)
