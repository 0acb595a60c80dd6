import pytest

from tests.support.api import ok
from tests.support.database import execute


@pytest.fixture
def new_admin(server, person):
    """An admin of the shared server, who has no runs and no spending from other tests."""
    ok((client := person()).get("/v1/me"))
    promote = f"UPDATE auth_user SET is_superuser = {{}} WHERE username = '{client.name}'"
    execute(server, promote.format("true"))
    yield client
    execute(server, promote.format("false"))
