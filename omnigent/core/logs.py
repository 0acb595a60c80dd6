"""Text and JSON log formatters that add the ids of the current session and turn."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

_context: ContextVar[dict[str, str]] = ContextVar("log_context")


@contextmanager
def about(**ids: str) -> Iterator[None]:
    """Add these ids to whatever this thread logs during the block."""
    before = _context.set(_context.get({}) | ids)
    try:
        yield
    finally:
        _context.reset(before)


class Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        ids = "".join(f" {name}={value}" for name, value in _context.get({}).items())
        return f"{self.formatTime(record)} {record.levelname} {record.name}: {record.message}{ids}"


class Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
            **_context.get({}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)
