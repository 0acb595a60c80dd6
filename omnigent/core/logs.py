"""Log records that say which session and turn they are about, as text or as JSON."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

_subject: ContextVar[dict[str, str]] = ContextVar("subject")


@contextmanager
def about(**ids: str) -> Iterator[None]:
    """Add these ids to whatever this thread logs during the block."""
    before = _subject.set(_subject.get({}) | ids)
    try:
        yield
    finally:
        _subject.reset(before)


class Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        ids = "".join(f" {name}={value}" for name, value in _subject.get({}).items())
        return f"{self.formatTime(record)} {record.levelname} {record.name}: {record.message}{ids}"


class Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
            **_subject.get({}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)
