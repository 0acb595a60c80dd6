"""Stops a turn's model calls at an admin's cap or at a cost policy's, and charges for them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

from django.conf import settings

from omnigent.core.abort import Abort
from omnigent.core.db import TRANSIENT_DB_ERRORS
from runners.harnesses.base import Answer, Harness, Listener, Request
from runners.harnesses.metering import Meter
from runners.policy_gates import outputs
from runners.policy_gates.gate import Denied, Parked
from runners.turn_context import TurnContext
from sessions_app.agents.spec import Executor
from sessions_app.lifecycle import answers
from sessions_app.lifecycle.tree import write
from sessions_app.models import Usage
from sessions_app.models.usage import TokenUsage
from sessions_app.usage import caps


class TurnMeter(Meter):
    def __init__(self, ctx: TurnContext, purpose: str = Usage.Purpose.TURN) -> None:
        super().__init__(ctx.session.owner_id, purpose, ctx.session.agent_name, ctx.turn.id)
        self._ctx = ctx

    def attempt(
        self, harness: Harness, request: Request, listener: Listener, abort: Abort
    ) -> Answer:
        if settings.TRACES:
            from runners.model_spans import traced

            screened = outputs.needs_screening(self._ctx)
            harness = traced(harness, self._ctx, self.purpose, screened=screened)
        return super().attempt(harness, request, listener, abort)

    def allow(self, executor: Executor) -> None:
        lease = self._ctx.lease
        lease.check()  # The abort signal of a stop may be late or lost.
        if lease.server_has_caps and not caps.within_caps(lease, executor):
            raise Parked
        if reason := self._ctx.policies.cost_denial(executor.model):
            raise Denied(reason)

    def charge(self, usages: Sequence[TokenUsage], started_at: datetime) -> None:
        """Count calls that added no answer to the history, such as summaries and failures."""
        if not usages:
            return
        ctx = self._ctx
        with self.recording_on_failure(usages, started_at), ctx.lease.tx() as tree:
            size = ctx.session.context_tokens
            for usage in usages:
                answers.charge(tree, ctx.turn, usage, started_at, ctx.context_window, self.purpose)
            tree.change(ctx.session, context_tokens=size)
            write(ctx.turn, tokens=ctx.turn.tokens, phases=ctx.turn.phases)

    @contextmanager
    def recording_on_failure(
        self, usages: Sequence[TokenUsage], started_at: datetime
    ) -> Iterator[None]:
        """The block stores these calls. If it cannot, as after an interrupt, the ledger does."""
        try:
            yield
        except TRANSIENT_DB_ERRORS:
            raise
        except BaseException:
            recent = Usage.objects.filter(user=self.user_id, finished_at__gte=started_at)
            # A commit that raised may have succeeded.
            if not recent.filter(response_id=self._ctx.turn.id, started_at=started_at).exists():
                self.record(usages, started_at)
            raise
