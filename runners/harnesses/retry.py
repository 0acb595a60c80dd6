"""Getting an answer from a model in spite of passing failures."""

import random
from collections.abc import Sequence
from dataclasses import replace

from omnigent.core.abort import Abort
from runners.harnesses.base import Answer, Entry, Listener, Message, ModelError, Native, Request
from runners.harnesses.registry import harness_for
from sessions_app.agents.spec import Retry

MAX_RETRY_AFTER = 600
# Another model would not help: the history must be compacted, or the agent file mended.
NO_FALLBACK = {"context_length_exceeded", "harness_not_configured", "private_address"}


def answer(request: Request, listener: Listener, abort: Abort) -> Answer:
    """Ask the agent's model, then each of its fallbacks. Raises the last `ModelError`."""
    request = replace(request, history=_still_accepted(request.history))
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
    attempt, afresh = 0, False
    while True:
        abort.check()
        attempt += 1
        try:
            given = harness(request, listener, abort)
            return _begun_afresh(given) if afresh else given
        except ModelError as error:
            if error.code == "reasoning_refused":
                # It is sealed to an account, or to the prompt, tools and messages before it.
                history = _without_native(request.history)
                request, delay, afresh = replace(request, history=history), 0.0, True
            elif error.code == "attachment_refused":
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


def _still_accepted(history: Sequence[Entry]) -> Sequence[Entry]:
    for at in reversed(range(len(history))):
        if isinstance(entry := history[at], Native) and entry.afresh:
            return [*_without_native(history[:at]), *history[at:]]
    return history


def _without_native(history: Sequence[Entry]) -> list[Entry]:
    return [entry for entry in history if not isinstance(entry, Native)]


def _begun_afresh(given: Answer) -> Answer:
    first = next((entry for entry in given.output if isinstance(entry, Native)), None)
    output = [replace(first, afresh=True) if first and e is first else e for e in given.output]
    return replace(given, output=output)


def _without_attachments(entry: Entry, error: ModelError) -> Entry:
    if not isinstance(entry, Message):
        return entry
    parts = [
        part if isinstance(part, str) else f"[{part.filename} cannot be shown. {error.message}]"
        for part in entry.parts
    ]
    return replace(entry, parts=parts)
