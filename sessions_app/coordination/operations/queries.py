"""Lookups and filters that several operations share."""

from typing import Literal

from django.db.models import QuerySet

from omnigent.core.errors import NotFound
from sessions_app.lifecycle.transactions import Row

Status = Literal["open", "closed", "all"]


def with_status(rows: QuerySet, status: Status, end: str) -> QuerySet:
    """Filters by status. A row is open while its field `end` is null."""
    return rows if status == "all" else rows.filter(**{f"{end}__isnull": status == "open"})


def get_row(rows: QuerySet[Row], key: str) -> Row:
    if row := rows.filter(pk=key).first():
        return row
    raise NotFound(f"There is no {rows.model._meta.verbose_name} {key} here.")
