"""Sweeps coordination rows, which need their tree's lock and then its owner's."""

from collections.abc import Callable
from functools import wraps

from django.db.models import QuerySet

from sessions_app.lifecycle.transactions import Row, sweep
from sessions_app.lifecycle.tree import Tree
from sessions_app.lifecycle.user_locks import lock_users


def sweep_records(
    rows: QuerySet[Row],
    root_field: str,
    act: Callable[[Tree, Row], None],
    due: Callable[[Row], bool] = bool,
) -> None:
    """Calls `act` on each row that is `due`, after checking that again under the locks."""

    @wraps(act)
    def act_if_due(tree: Tree, stale: Row) -> None:
        lock_users(tree.root.owner_id)
        row = rows.filter(pk=stale.pk).first()
        if row and due(row):
            act(tree, row)

    if keys := {row.pk for row in rows if due(row)}:
        sweep(rows, root_field, act_if_due, only=keys)
