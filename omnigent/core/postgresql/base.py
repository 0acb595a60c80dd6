"""Django's backend, except that the pool gives out no connection that the server has closed.

The pool's own check costs a round trip each time, and sleeps twice as long after each dead
connection that it finds, so after a restart of the server a request would wait for minutes.
"""

import select
from typing import Any

from django.db.backends.postgresql import base


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        while True:
            connection = super().get_new_connection(conn_params)
            unasked = select.poll()  # All that a server says to an idle connection is goodbye.
            unasked.register(connection.fileno(), select.POLLIN)
            if not (self.pool and unasked.poll(0)):
                return connection
            connection.close()
            self.pool.putconn(connection)
