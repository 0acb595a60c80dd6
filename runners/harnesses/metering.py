"""Checks the caps before each request to a model, and records what a lost request cost."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from django.utils import timezone

from omnigent.core.abort import Abort, Aborted
from omnigent.core.db import TRANSIENT_DB_ERRORS, release_connection
from runners.harnesses import token_estimates
from runners.harnesses.base import Answer, Harness, Listener, ModelError, Output, Request
from sessions_app.agents.spec import Executor
from sessions_app.models.usage import TokenUsage
from sessions_app.usage import caps, ledger


class Meter:
    """Meters the attempts at one answer. The caller charges for the answer that it gets."""

    def __init__(self, user_id: int, purpose: str, agent_name: str = "", turn_id: str = "") -> None:
        self.user_id, self.purpose = user_id, purpose
        self._fields = {"purpose": str(purpose), "agent_name": agent_name, "response_id": turn_id}
        self._sent_at: datetime | None = None  # Of the request in flight.
        self.received_bytes = 0  # Of its answer. The transport counts them.

    def allow(self, executor: Executor) -> None:
        """Raises if the model may not be called now."""
        caps.require_room(self.user_id, executor)

    def charge(self, usages: Sequence[TokenUsage], started_at: datetime) -> None:
        self.record(usages, started_at)

    def record(self, usages: Sequence[TokenUsage], started_at: datetime) -> None:
        """Add calls to the ledger, but not to any session's totals."""
        ledger.record(self.user_id, usages, started_at, **self._fields)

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
        """Run `harness`. Whatever the provider does not report is estimated."""
        self.before_request(request.executor)
        # A program's host makes its own estimates, and a script costs nothing.
        may_estimate = not request.host and request.executor.harness != "scripted"
        try:
            answer = harness(request, listener, abort)
        except ModelError as error:
            if usages := error.failed_attempts:
                if may_estimate:
                    usages = [*usages[:-1], self._fill_in(request, usages[-1])]
                self.charge(usages, self._sent_at or timezone.now())
            elif may_estimate and (self.received_bytes or error.code == "timeout"):
                self._record_estimate(request)
            raise
        except Aborted:
            if may_estimate:
                self._record_estimate(request)
            raise
        if may_estimate and not answer.usage.input_tokens:
            return replace(answer, usage=self._fill_in(request, answer.usage, answer.output))
        return answer

    def record_unfinished(self, usages: Sequence[TokenUsage]) -> None:
        """Add the calls of work that has stopped to the ledger. Never hides why it stopped."""
        with suppress(*TRANSIENT_DB_ERRORS):
            self.record(usages, self._sent_at or timezone.now())
        release_connection()

    def _fill_in(
        self, request: Request, reported: TokenUsage, output: Sequence[Output] = ()
    ) -> TokenUsage:
        read = token_estimates.estimate_request(request)
        written = max(self._received_tokens, token_estimates.estimate_history(output))
        return token_estimates.fill_in(request.executor, reported, read, written)

    def _record_estimate(self, request: Request) -> None:
        """For a request that was cut short before any report."""
        if self._sent_at:
            read = token_estimates.estimate_request(request)
            usage = token_estimates.estimated_usage(request.executor, read, self._received_tokens)
            self.record_unfinished([usage])

    @property
    def _received_tokens(self) -> int:
        return self.received_bytes // token_estimates.BYTES_PER_TOKEN
