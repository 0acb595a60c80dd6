"""Records the requests of a model call, so that people can see what the model saw."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from django.conf import settings

from omnigent.core.abort import Aborted
from omnigent.core.db import TRANSIENT_DB_ERRORS
from omnigent.core.errors import NotFound
from omnigent.core.prepared import insert_all, new
from omnigent.core.text import clean
from runners.harnesses.base import Attempt
from runners.turn_context import TurnContext
from sessions_app.lifecycle.transactions import locked
from sessions_app.models import ModelRequest, Session
from sessions_app.observability import model_requests

log = logging.getLogger(__name__)


class RequestLog:
    """Give `attempts` to the `Request`, and make the call inside `recording`."""

    def __init__(self, ctx: TurnContext, purpose: str = ModelRequest.Purpose.TURN) -> None:
        self.attempts: list[Attempt] | None = [] if settings.RECORD_REQUESTS else None
        self._ctx, self._purpose = ctx, str(purpose)
        self._rows: Sequence[ModelRequest] = ()

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Commits the attempts if the call fails or is interrupted. Otherwise the caller does."""
        try:
            yield
        except (Exception, Aborted):
            self._pack()
            self.commit()
            raise
        self._pack()

    def store(self) -> None:
        """Insert the rows in the transaction that stores the answer."""
        insert_all(self._rows)

    def commit(self) -> None:
        """Insert the rows in a transaction of their own. An interrupted turn has no lease."""
        session = self._ctx.session
        if self._rows:
            with suppress(NotFound, *TRANSIENT_DB_ERRORS), locked(session.root_id):
                if Session.objects.filter(id=session.id).exists():
                    self.store()

    def _pack(self) -> None:
        if not self.attempts:
            return
        stored: set[str] = set()
        with suppress(*TRANSIENT_DB_ERRORS):  # The answer matters more than the space.
            stored = model_requests.stored_digests(self._ctx.session.id, self._purpose)
        try:
            self._rows = [self._row(attempt, stored) for attempt in self.attempts]
        except RecursionError:  # Arguments that are nested absurdly must not fail the turn.
            log.warning("Cannot record a request of turn %s", self._ctx.turn.id)

    def _row(self, attempt: Attempt, stored: set[str]) -> ModelRequest:
        outline, parts = model_requests.pack(
            attempt.body, stored, attempt.api_key, attempt.option_names
        )
        return new(
            ModelRequest,
            session_id=self._ctx.session.id,
            response_id=self._ctx.turn.id,
            purpose=self._purpose,
            provider=attempt.provider,
            model=str(attempt.body["model"]),
            path=attempt.path,
            status=attempt.status,
            provider_request_id=attempt.request_id,
            error=clean(attempt.error),
            started_at=attempt.started_at,
            finished_at=attempt.finished_at,
            outline=outline,
            parts=parts,
        )
