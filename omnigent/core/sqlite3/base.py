"""Django's backend, with a pool of connections, and less to do for a statement that recurs.

A new connection parses the schema and each statement again, and has a page cache of its own. So a
thread borrows one only while it works, and the one that was returned last is lent first.
"""

import sqlite3
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any
from weakref import WeakSet

from django.db.backends.sqlite3 import base

LONGEST_CACHED = 5000  # Characters.
KEPT_IDLE = 4  # Connections.

_idle: list[sqlite3.Connection] = []


def _convert(query: str) -> str:
    return base.FORMAT_QMARK_REGEX.sub("?", query).replace("%%", "%")


_convert_cached = lru_cache(maxsize=1024)(_convert)


def _with_question_marks(query: str) -> str:
    return _convert_cached(query) if len(query) <= LONGEST_CACHED else _convert(query)


class _Cursor(base.SQLiteCursorWrapper):
    def convert_query(self, query: str, *, param_names: Any = None) -> str:
        if param_names is None:
            return _with_question_marks(query)
        return super().convert_query(query, param_names=param_names)


class DatabaseWrapper(base.DatabaseWrapper):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._cursors: WeakSet[_Cursor] = WeakSet()

    def execute_prepared(self, sql: str, parameters: Sequence[Any]) -> Any:
        """Returns the cursor. The caller fetches its rows at once, and translates errors."""
        if self.execute_wrappers or self.queries_logged:
            (cursor := self.cursor()).execute(sql, parameters)
            return cursor
        if self.connection is None:
            self.ensure_connection()
        self.validate_no_broken_transaction()
        return self.connection.execute(_with_question_marks(sql), parameters)

    def create_cursor(self, name: str | None = None) -> Any:
        self._cursors.add(cursor := self.connection.cursor(factory=_Cursor))
        return cursor

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        try:
            return _idle.pop()
        except IndexError:
            return self.open_unpooled(conn_params)

    def open_unpooled(self, conn_params: dict[str, Any]) -> Any:
        """SQLite would create a missing file, and delete its log with the latest commits."""
        path = Path(conn_params["database"])
        if not path.exists() and (log := Path(f"{path}-wal")).exists():
            raise sqlite3.OperationalError(
                f"{path} is missing. Put it back, or delete {log.name} to start with no data"
            )
        return super().get_new_connection(conn_params)

    def _close(self) -> None:
        """As on PostgreSQL, `close` returns the connection to the pool, if it is fit to lend."""
        is_in_use = self.in_atomic_block or self.connection.in_transaction or self._cursors
        if is_in_use or self.errors_occurred or len(_idle) >= KEPT_IDLE:
            self._cursors.clear()
            super()._close()  # type: ignore[misc]
        else:
            _idle.append(self.connection)

    def release(self) -> None:
        """`close`, unless a transaction or a cursor still needs the connection."""
        if self.connection and not self.in_atomic_block and not self._cursors:
            self.close()

    def close_if_unusable_or_obsolete(self) -> None:
        """Django calls this between requests, when a cursor that is left over has no more use."""
        self.close()
