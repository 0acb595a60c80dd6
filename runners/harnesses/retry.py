"""Getting an answer from a model in spite of passing failures."""

import random
from dataclasses import replace

from omnigent.core.abort import Abort
from runners.harnesses.base import Answer, Entry, Listener, Message, ModelError, Request
from runners.harnesses.registry import harness_for
from sessions_app.agents.spec import Retry

MAX_RETRY_AFTER = 600
# Another model would not help: the history must be compacted, or the agent file mended.
NO_FALLBACK = {"context_length_exceeded", "harness_not_configured", "private_address"}


def answer(request: Request, listener: Listener, abort: Abort) -> Answer:
    """Ask the agent's model, then each of its fallbacks. Raises the last `ModelError`."""
    fallbacks = request.executor.fallback_models
    for number, fallback in enumerate(fallbacks, 1):
        try:
            return _with_retries(request, listener, abort)
        except ModelError as error:
            if error.code in NO_FALLBACK:
                raise
            listener.retrying(number, len(fallbacks) + 1, 0, error)
        request = replace(request, executor=request.executor.model_copy(update={"model": fallback}))
    return _with_retries(request, listener, abort)


def _with_retries(request: Request, listener: Listener, abort: Abort) -> Answer:
    harness, retry = harness_for(request.executor), request.executor.retry
    attempt = 0
    while True:
        abort.check()
        attempt += 1
        try:
            return harness(request, listener, abort)
        except ModelError as error:
            if error.code == "attachment_refused":
                # The file stays in the history, so it would fail every later turn as well.
                history = [_without_attachments(entry, error) for entry in request.history]
                request, delay = replace(request, history=history), 0.0
            elif error.retryable and attempt <= retry.max_retries:
                delay = _delay(retry, attempt, error)
                if delay > max(MAX_RETRY_AFTER, retry.backoff_max_s):
                    raise
            else:
                raise
            listener.retrying(attempt, retry.max_retries + 1, delay, error)
        abort.sleep(delay)


def _delay(retry: Retry, attempt: int, error: ModelError) -> float:
    if error.retry_after is not None:
        return error.retry_after * (random.uniform(1, 1.1) if retry.jitter else 1)
    backoff = min(retry.backoff_base_s * 2 ** (attempt - 1), retry.backoff_max_s)
    return backoff * (random.uniform(0.5, 1) if retry.jitter else 1)


def _without_attachments(entry: Entry, error: ModelError) -> Entry:
    if not isinstance(entry, Message):
        return entry
    parts = [
        part if isinstance(part, str) else f"[{part.filename} cannot be shown. {error.message}]"
        for part in entry.parts
    ]
    return replace(entry, parts=parts)
