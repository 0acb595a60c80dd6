"""Publishes an answer's deltas while the model streams it. They are never stored."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from omnigent.core.bus import bus, drafts_topic, tree_topic
from omnigent.core.text import clean
from runners.harnesses.base import ModelError
from runners.turn_context import TurnContext
from sessions_app.lifecycle import phases
from sessions_app.observability import metrics
from sessions_app.wire import Frame, events

log = logging.getLogger(__name__)


class DeltaPublisher:
    """A `Listener`. Clients concatenate deltas, so a retry skips the text already sent."""

    def __init__(self, ctx: TurnContext) -> None:
        self._ctx = ctx
        self._sent: list[str] = []
        self._sent_before_retry = ""
        self._matched = 0  # How much of that text the retry has repeated.
        self._reasoning = False
        self._lock = threading.Lock()

    @contextmanager
    def replaying_draft(self) -> Iterator[None]:
        """During the block, send the text so far to each stream that connects late."""
        if self._ctx.turn.fence > 1:
            self._publish_draft()  # Clears any text that a crashed runner left on open pages.
        with bus().subscribe(drafts_topic(self._ctx.session.id), self._publish_draft):
            yield

    def _publish_draft(self, _: object = None) -> None:
        with self._lock:
            self._publish(events.TextDraft(self._ctx.turn.id, text="".join(self._sent)))

    def text(self, delta: str) -> None:
        delta = clean(delta)
        with self._lock:
            if self._sent_before_retry:
                delta = self._unsent(delta)
            if delta:
                self._sent.append(delta)
                self._publish(events.TextDelta(self._ctx.turn.id, delta=delta))

    def _unsent(self, delta: str) -> str:
        expected = self._sent_before_retry[self._matched : self._matched + len(delta)]
        if not delta.startswith(expected):
            return self._reset(self._sent_before_retry[: self._matched] + delta)
        self._matched += len(expected)
        if self._matched == len(self._sent_before_retry):
            self._sent_before_retry = ""
        return delta[len(expected) :]

    def _reset(self, text: str) -> str:
        self._publish(events.TextReset(self._ctx.turn.id))
        self._sent, self._sent_before_retry = [], ""
        return text

    def reasoning(self, delta: str) -> None:
        if not self._reasoning:
            self._reasoning = True
            self._publish(events.ReasoningStarted(self._ctx.turn.id))
        self._publish(events.ReasoningDelta(self._ctx.turn.id, delta=clean(delta)))

    def retrying(self, attempt: int, attempts: int, delay: float, error: ModelError) -> None:
        log.info("Asking the model again in %.1f s, after %s", delay, error.code)
        metrics.RETRIES.add(error.code)
        phases.add_backoff(self._ctx.turn, delay)
        self._sent_before_retry, self._matched = "".join(self._sent), 0
        self._publish(
            events.ResponseRetry(
                self._ctx.turn.id,
                source="llm",
                attempt=attempt,
                max_attempts=attempts,
                delay_seconds=delay,
                error={"code": error.code, "message": error.message},
            )
        )

    def finish(self, text: str) -> None:
        """Publish what the deltas lacked: a closing note, or all of it if there were none."""
        if self._sent_before_retry and self._sent_before_retry != text:
            self._reset("")
        self._sent_before_retry, sent = "", "".join(self._sent)
        if text.startswith(sent):
            self.text(text.removeprefix(sent))

    def _publish(self, event: events.ResponseProgress) -> None:
        session = self._ctx.session
        body = event.body() | {"conversation_id": session.id}
        bus().publish_soon(tree_topic(session.root_id), [Frame(None, session.id, body)])
