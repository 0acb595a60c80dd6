"""Finding, locking, storing and deleting a user's schedules, triggers and webhooks."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.utils import timezone

from omnigent.core.db import lock_names, write_tx
from omnigent.core.errors import Conflict, NotFound
from omnigent.core.text import Json
from sessions_app.models.automations import Automation

Row = TypeVar("Row", bound=Automation)

MAX_PER_USER = 200  # Of each kind.


def owned_by(user: User, model: type[Row]) -> QuerySet[Row]:
    return model._default_manager.filter(owner=user).order_by("-created_at", "-id")


def find(user: User, model: type[Row], row_id: str) -> Row:
    return _require(owned_by(user, model).filter(id=row_id), row_id)


def lock(model: type[Row], row_id: str) -> QuerySet[Row]:
    """Reading this locks the row. Do so in a `write_tx`."""
    return model._default_manager.select_for_update(no_key=True).filter(id=row_id)


@contextmanager
def locked(row: Row) -> Iterator[Row]:
    """Open a transaction with a current copy of the row. Raises `NotFound` if it is gone."""
    with write_tx(row.id):
        yield _require(lock(type(row), row.id), row.id)


def _require(rows: QuerySet[Row], row_id: str) -> Row:
    if (row := rows.first()) is None:
        raise NotFound(f"{rows.model.__name__} {row_id} not found.")
    return row


def add(row: Row) -> Row:
    with write_tx():
        lock_names(f"automations {row.owner_id}")
        if owned_by(row.owner, type(row)).count() >= MAX_PER_USER:
            raise Conflict(f"You have {MAX_PER_USER} {row.kind}s, the limit. Delete one first.")
        row.save(force_insert=True)
    return row


def assign(row: Automation, fields: Json) -> None:
    """Set what the owner has changed. The caller saves the row."""
    for name, value in fields.items():
        setattr(row, name, value)
    row.updated_at = timezone.now()
    if not row.is_paused:
        row.paused_reason = None


def delete(row: Automation) -> None:
    """Its history goes with it. Runs that it has started go on."""
    with locked(row) as current:
        current.delete()
