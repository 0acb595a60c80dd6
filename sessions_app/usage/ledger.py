"""Records model calls that no session's totals include, and exports the ledger."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any

from django.db.models import Q, QuerySet
from django.db.models.functions import Coalesce

from omnigent.core.db import write_tx
from sessions_app.models import Usage
from sessions_app.models.usage import TokenUsage

BATCH = 2000
COLUMNS = (
    *("finished_at", "username", "session_id", "agent_name", "purpose", "provider", "model"),
    *("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "cost_usd"),
    *("server_pays", "estimated", "id"),
)
_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")  # Also full-width.


def record(user_id: int, usages: Sequence[TokenUsage], started_at: datetime, **fields: Any) -> None:
    """`fields` are those of `Usage`."""
    if usages:
        with write_tx():
            Usage.objects.bulk_create(
                Usage(user_id=user_id, started_at=started_at, **asdict(usage), **fields)
                for usage in usages
            )


def as_csv(calls: QuerySet[Usage]) -> Iterator[str]:
    """One row for each call, oldest first. No transaction stays open between the batches."""
    named = calls.annotate(username=Coalesce("user__username", "deleted_username"))
    rows, after = named.order_by("finished_at", "id").values_list(*COLUMNS), Q()
    yield "\ufeff" + _lines([COLUMNS])  # Without the mark, Excel does not read UTF-8.
    while batch := list(rows.filter(after)[:BATCH]):
        yield _lines(batch)
        time, *_, key = batch[-1]
        after = Q(finished_at__gte=time) & (Q(finished_at__gt=time) | Q(id__gt=key))


def _lines(rows: Sequence[Sequence[Any]]) -> str:
    out = io.StringIO()
    csv.writer(out, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cell, row) for row in rows)
    return out.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    if isinstance(value, str) and (value[:1].isspace() or value.startswith(_FORMULA_STARTS)):
        return f"'{value}"  # A spreadsheet would run it as a formula.
    return value
