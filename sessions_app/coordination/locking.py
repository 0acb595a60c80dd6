"""The one lock under which the record changes.

The order is always one tree, then the record, and never a second tree. So what a change means for
another tree is left as a row, on which that tree acts in a transaction of its own.
"""

from collections.abc import Callable

from django.db import connection
from django.db.models import QuerySet

from sessions_app.lifecycle.tree import Row, Tree, sweep

_KEY = int.from_bytes(b"record")


def lock_record() -> None:
    """Hold the record until the open transaction ends. On SQLite, every writer does already."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_KEY])


def attend(
    rows: QuerySet[Row],
    root_field: str,
    act: Callable[[Tree, Row], None],
    due: Callable[[Row], bool] = bool,
) -> None:
    """`sweep` for the rows that are `due`, which is asked again once the record is locked."""

    def act_if_due(tree: Tree, stale: Row) -> None:
        lock_record()
        row = rows.filter(pk=stale.pk).first()
        if row and due(row):
            act(tree, row)

    if keys := [row.pk for row in rows if due(row)]:
        sweep(rows.filter(pk__in=keys[:1000]), root_field, act_if_due)
