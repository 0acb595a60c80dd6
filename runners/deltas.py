"""Streaming an answer while the model writes it. Deltas are published, never stored."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from omnigent.core.bus import bus, drafts_topic, tree_topic
from omnigent.core.text import clean
from runners.harnesses.base import ModelError
from runners.work import Work
from sessions_app import metrics
from sessions_app.wire import DRAFT, Frame

log = logging.getLogger(__name__)


class Unheard:
    """A `Listener` for an answer that nobody may see yet."""

    def text(self, delta: str) -> None: ...

    def reasoning(self, delta: str) -> None: ...

    def retrying(self, attempt: int, attempts: int, delay: float, error: ModelError) -> None: ...


class Deltas:
    """A `Listener`. Clients join the deltas, so a retry sends only what they do not have yet."""

    def __init__(self, work: Work) -> None:
        self._work = work
        self._sent: list[str] = []
        self._repeated = ""  # What a failed attempt sent and this one has yet to say again.
        self._said = 0
        self._reasoning = False
        self._in_order = threading.Lock()

    @contextmanager
    def recapping(self) -> Iterator[None]:
        """Meanwhile, tell a stream that opens late what has been written so far."""
        if self._work.turn.fence > 1:
            self._recap()  # A runner that was lost may have left a draft on pages.
        with bus().subscribe(drafts_topic(self._work.session.id), self._recap):
            yield

    def _recap(self, _: object = None) -> None:
        with self._in_order:
            self._publish(DRAFT, text="".join(self._sent))

    def text(self, delta: str) -> None:
        delta = clean(delta)
        with self._in_order:
            if self._repeated:
                delta = self._unsent(delta)
            if delta:
                self._sent.append(delta)
                self._publish("response.output_text.delta", delta=delta)

    def _unsent(self, delta: str) -> str:
        expected = self._repeated[self._said : self._said + len(delta)]
        if not delta.startswith(expected):
            return self._reset(self._repeated[: self._said] + delta)
        self._said += len(expected)
        if self._said == len(self._repeated):
            self._repeated = ""
        return delta[len(expected) :]

    def _reset(self, text: str) -> str:
        self._publish("response.output_text.reset")
        self._sent, self._repeated = [], ""
        return text

    def reasoning(self, delta: str) -> None:
        if not self._reasoning:
            self._reasoning = True
            self._publish("response.reasoning.started")
        self._publish("response.reasoning_text.delta", delta=clean(delta))

    def retrying(self, attempt: int, attempts: int, delay: float, error: ModelError) -> None:
        log.info("Asking the model again in %.1f s, after %s", delay, error.code)
        metrics.RETRIES.add(error.code)
        self._repeated, self._said = "".join(self._sent), 0
        self._publish(
            "response.retry",
            source="llm",
            attempt=attempt,
            max_attempts=attempts,
            delay_seconds=delay,
            error={"code": error.code, "message": error.message},
        )

    def finish(self, text: str) -> None:
        """Stream the whole text if the provider did not."""
        if self._repeated and self._repeated != text:
            self._reset("")
        if not self._sent:
            self.text(text)

    def _publish(self, type_: str, **fields: Any) -> None:
        session, turn = self._work.session, self._work.turn
        body = {"type": type_, "conversation_id": session.id, "response_id": turn.id, **fields}
        bus().publish(tree_topic(session.root_id), [Frame(None, session.id, body)])
