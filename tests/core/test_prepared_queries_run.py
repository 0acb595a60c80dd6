"""Every prepared query runs. PostgreSQL must infer the type of each parameter from the SQL."""

import pytest

RUN_ALL = """
import gc, inspect
from django.db import transaction
from django.urls import get_resolver
from django.utils import timezone
import runners.turn, runners.worker.keeper
from omnigent.core.prepared import prepared
from sessions_app.api import session_list

get_resolver().url_patterns
values = {str: "x", int: 1}
for query in [each for each in gc.get_objects() if type(each) is prepared]:
    build = inspect.getclosurevars(query._build).nonlocals.get("query", query._build)  # A sweep's.
    parameters = inspect.signature(build).parameters.values()
    positional = [p for p in parameters if p.kind < p.KEYWORD_ONLY]
    arguments = [values.get(p.annotation, timezone.now()) for p in positional]
    shape = {p.name: ("x",) for p in parameters if p.kind == p.KEYWORD_ONLY}
    if query is session_list._prepared_rows:
        shape = {"search": None, **session_list.SessionQuery.read({})}
    with transaction.atomic():
        for _ in range(4):  # The later runs are of a statement that the server has prepared.
            query(*arguments, **shape)
    print(query._build.__module__)
"""


@pytest.mark.parametrize("mode", ["postgres"])
def test_every_prepared_query_runs(server):
    ran = server.manage("shell", "--no-imports", "--command", RUN_ALL)

    assert ran.returncode == 0, ran.stderr
    assert {"runners.prompting.history", "sessions_app.providers.rate_limits"} <= set(
        ran.stdout.split()
    )
