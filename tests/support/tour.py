"""A request that succeeds for each route, from the access table, made by a lone admin."""

from contextlib import closing
from functools import cached_property
from types import SimpleNamespace

from tests.accounts.table import TABLE
from tests.accounts.world import World
from tests.support.coordination import Place
from tests.support.database import connect
from tests.support.people import Visitor

# They need a login, which a server with `--no-auth` has no use for.
_LOGINS = ("/login", "/account/password")
REQUESTS = [(row[1], *row[3:], {})[:2] for row in TABLE if not any(p in row[1] for p in _LOGINS)]


def is_api(line):
    return line.split()[1].startswith(
        ("/v1/", "/api/", "/mcp", "/health", "/ready", "/metrics", "/openapi")
    )


def admin_of(server):
    api = server.api()
    return SimpleNamespace(server=server, owner=api, admin=api, browsers={"owner": Visitor(server)})


class Alone(World):
    """The world of `people`, as `admin_of` gives them."""

    def _environment(self):
        return Place(self.api)

    def _shared(self, agent):
        return self.api.start(agent | {"prompt": self.fresh})

    @cached_property
    def notice(self):
        """The server raises one only after minutes."""
        key = self.fresh
        with closing(connect(self.people.server)) as database:
            database.execute(
                "INSERT INTO sessions_app_notice (id, environment_id, title, detail, created_at) "
                f"VALUES ('{key}', '{self._place.get()['id']}', 'Look.', '', CURRENT_TIMESTAMP)"
            )
        return key
