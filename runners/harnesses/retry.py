"""Gets an answer from a model, with retries of transient errors and fallback models."""

import random
from dataclasses import replace
from functools import partial

from omnigent.core.abort import Abort
from runners.harnesses import rate_limited, recovery
from runners.harnesses.base import Answer, Listener, ModelError, Request
from runners.harnesses.registry import harness_for
from sessions_app.agents.spec import Retry

MAX_RETRY_AFTER = 600
# Another model would not help: the history must be compacted, or the agent file fixed.
NO_FALLBACK = {"context_length_exceeded", "harness_not_configured", "private_address"}


def answer(request: Request, listener: Listener, abort: Abort) -> Answer:
    """Ask the agent's model, then each of its fallbacks. The error says why each one failed."""
    models = (request.executor.model, *request.executor.fallback_models)
    earlier_errors = ""

    def ask(request: Request) -> Answer:
        return _with_retries(request, listener, abort)

    for number, model in enumerate(models, 1):
        executor = request.executor.model_copy(update={"model": model})
        try:
            result = recovery.answer(replace(request, executor=executor), listener, ask)
            break
        except ModelError as error:
            if error.code in NO_FALLBACK or number == len(models):
                error.message = earlier_errors + error.message
                error.args = (error.message,)
                raise
            earlier_errors += f"{error.message} Then its fallback failed too: "
            listener.retrying(number, len(models), 0, error)
    return result


def _with_retries(request: Request, listener: Listener, abort: Abort) -> Answer:
    harness, retry = harness_for(request.executor), request.executor.retry
    if request.meter:
        harness = partial(request.meter.attempt, harness)
    attempt = 0
    while True:
        abort.check()
        attempt += 1
        try:
            return rate_limited.attempt(harness, request, listener, abort)
        except ModelError as error:
            if not error.retryable or attempt > retry.max_retries:
                raise
            delay = _delay(retry, attempt, error)
            if delay > max(MAX_RETRY_AFTER, retry.backoff_max_s):
                raise
            listener.retrying(attempt, retry.max_retries + 1, delay, error)
        abort.sleep(delay)


def _delay(retry: Retry, attempt: int, error: ModelError) -> float:
    if error.retry_after is not None:
        return error.retry_after * (random.uniform(1, 1.1) if retry.jitter else 1)
    backoff = min(retry.backoff_base_s * 2 ** (attempt - 1), retry.backoff_max_s)
    return backoff * (random.uniform(0.5, 1) if retry.jitter else 1)
