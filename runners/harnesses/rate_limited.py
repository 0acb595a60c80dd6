"""Makes one attempt at a model call within its provider's rate limits."""

from contextlib import suppress

from omnigent.core.abort import Abort, Aborted
from omnigent.core.db import TRANSIENT_DB_ERRORS, release_connection
from runners.harnesses import token_estimates
from runners.harnesses.base import (
    TOKEN_LIMIT_OPTIONS,
    Answer,
    Harness,
    Listener,
    ModelError,
    Request,
)
from sessions_app.agents.spec import Executor
from sessions_app.models import RateLimitTicket
from sessions_app.providers import rate_limits
from sessions_app.providers.resolved import ResolvedExecutor

POLL_SECONDS = 0.1
OUTPUT_TOKENS = 1000  # Reserved for an answer whose agent sets no limit.
State = RateLimitTicket.State


class WaitsForProvider(Aborted):
    """The turn has been parked, and runs its step again when the provider has room."""


def attempt(harness: Harness, request: Request, listener: Listener, abort: Abort) -> Answer:
    executor = request.executor
    if not isinstance(executor, ResolvedExecutor) or executor.provider_name is None:
        return harness(request, listener, abort)
    ticket, tokens = _start(request, executor, abort) if executor.is_rate_limited else None, 0
    if request.caller:
        request.caller.may_park = False
    try:
        release_connection()
        answer = harness(request, listener, abort)
        tokens = answer.usage.input_tokens + answer.usage.output_tokens
        return answer
    except ModelError as error:
        pause_if_asked(executor, error)
        raise
    finally:
        if ticket:
            with suppress(*TRANSIENT_DB_ERRORS):  # The answer matters more. A sweep frees the slot.
                rate_limits.finish(ticket, tokens)
        release_connection()


def pause_if_asked(executor: Executor, error: ModelError) -> None:
    """After a 429 with `Retry-After`, pause the provider for everyone."""
    if not isinstance(executor, ResolvedExecutor) or executor.provider_name is None:
        return
    if error.status == 429 and error.retryable and error.retry_after:
        with suppress(*TRANSIENT_DB_ERRORS):
            rate_limits.pause(executor, error.retry_after)
        release_connection()


def _start(request: Request, executor: ResolvedExecutor, abort: Abort) -> RateLimitTicket:
    caller, tokens = request.caller, _estimate_tokens(request)
    lease, may_park = (caller.lease, caller.may_park) if caller else (None, False)
    while True:
        ticket = rate_limits.enter(
            str(executor.provider_id), tokens, lease, holds_thread=not may_park
        )
        if rate_limits.try_start(ticket):
            return ticket
        if lease and may_park:
            if rate_limits.park_if_waiting(ticket, lease, str(executor.provider_name)):
                raise WaitsForProvider
        else:
            rate_limits.announce_wait(lease, executor.provider_name)
            _wait_on_thread(ticket, abort)
            rate_limits.announce_wait(lease, None)
        if rate_limits.try_start(ticket):
            return ticket


def _wait_on_thread(ticket: RateLimitTicket, abort: Abort) -> None:
    try:
        while rate_limits.stored_state(ticket) == State.WAITING:
            release_connection()
            abort.sleep(POLL_SECONDS)
    except Aborted:
        rate_limits.finish(ticket)
        raise


def _estimate_tokens(request: Request) -> int:
    """Our estimate of the input, or the provider's count of the last one, plus the output."""
    estimated = token_estimates.estimate_request(request)
    counted = (caller := request.caller) and caller.may_park and caller.lease.session.context_tokens
    limits = map(request.executor.options.get, TOKEN_LIMIT_OPTIONS)
    output = next((n for n in limits if isinstance(n, int) and 0 < n < 2**31), OUTPUT_TOKENS)
    return max(estimated, counted or 0) + output
