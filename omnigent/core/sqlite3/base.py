"""Django's backend, with less to do for a statement that is run again and again."""

from functools import lru_cache
from typing import Any

from django.db.backends.sqlite3 import base

LONGEST_CACHED = 5000  # Characters.


@lru_cache(maxsize=1024)
def _with_question_marks(query: str) -> str:
    return base.FORMAT_QMARK_REGEX.sub("?", query).replace("%%", "%")


class _Cursor(base.SQLiteCursorWrapper):
    def convert_query(self, query: str, *, param_names: Any = None) -> str:
        if param_names is None and len(query) <= LONGEST_CACHED:
            return _with_question_marks(query)
        return super().convert_query(query, param_names=param_names)


class DatabaseWrapper(base.DatabaseWrapper):
    _repeating: Any = None

    def repeating_cursor(self) -> Any:
        """One cursor for all prepared statements, whose rows are fetched at once."""
        if self.queries_logged:
            return self.cursor()
        if self._repeating is None or self._repeating.cursor.connection is not self.connection:
            self._repeating = self.cursor()
        return self._repeating

    def create_cursor(self, name: str | None = None) -> Any:
        return self.connection.cursor(factory=_Cursor)
