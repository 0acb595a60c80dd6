"""Django's backend, with prepared statements, and a pool that returns no closed connection.

The pool's own check costs a round trip each time, and sleeps twice as long after each dead
connection that it finds, so after a restart of the server a request would wait for minutes.
"""

import select
from collections.abc import Sequence
from typing import Any

import psycopg
from django.db.backends.postgresql import base

PREPARED_KEPT = 300  # Statements, for each connection.


class DatabaseWrapper(base.DatabaseWrapper):
    def execute_prepared(self, sql: str, parameters: Sequence[Any]) -> Any:
        """Returns the cursor. The server parses and plans the statement once, if it recurs."""
        self.ensure_connection()
        cursor = self._prepare_cursor(psycopg.Cursor(self.connection))  # type: ignore[attr-defined]
        cursor.execute(sql, parameters)
        return cursor

    def release(self) -> None:
        """Return the connection to the pool."""
        self.close()

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        while True:
            connection = super().get_new_connection(conn_params)
            readable = select.poll()  # An idle connection is readable only if it was closed.
            readable.register(connection.fileno(), select.POLLIN)
            if not (self.pool and readable.poll(0)):
                connection.prepare_threshold, connection.prepared_max = 2, PREPARED_KEPT
                return connection
            connection.close()
            self.pool.putconn(connection)
