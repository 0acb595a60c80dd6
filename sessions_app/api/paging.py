"""Cursor pagination, with row ids as cursors."""

from collections.abc import Callable, Sequence
from typing import Any

from django.db import connection
from django.db.models import Q, QuerySet
from rest_framework import serializers

from omnigent.core.errors import Invalid
from omnigent.core.text import Json
from sessions_app import wire
from sessions_app.api.parsing import InputSerializer, Text

Rows = QuerySet[Any, Any]
Render = Callable[[list[Any]], list[Json]]


class PageQuery(InputSerializer):
    limit = serializers.IntegerField(min_value=1, max_value=1000, default=20)
    order = serializers.ChoiceField(["asc", "desc"], default="desc")
    after = Text(required=False)
    before = Text(required=False)


def page(
    query: Json,
    rows: Rows,
    render: Render,
    by: Sequence[str] = ("created_at", "id"),
    cursors: Rows | None = None,
) -> Json:
    """Returns a page of `rows` ordered by `by`. Cursors are looked up in `cursors`, if given."""
    found = window(query, [rows], by, rows if cursors is None else cursors)
    return answer(query, list(found), render)


def window(query: Json, parts: list[Rows], by: Sequence[str], cursors: Rows) -> Rows:
    """Returns a page plus one row from a UNION of `parts`, which unlike an OR uses indexes."""
    ascending = query["order"] == "asc"
    for name, later in (("after", ascending), ("before", not ascending)):
        if name in query:
            key = cursors.filter(id=query[name]).values_list(*by).first()
            if key is None:
                raise Invalid(f"{name}: this list has no row {query[name]}.", code="stale_cursor")
            parts = [part.filter(_past_cursor(by, key, "gt" if later else "lt")) for part in parts]
    order = [field if ascending else f"-{field}" for field in by]
    count = query["limit"] + 1
    if len(parts) > 1 and connection.features.supports_slicing_ordering_in_compound:
        parts = [part.order_by(*order)[:count] for part in parts]  # SQLite merges without this.
    rows = parts[0].union(*parts[1:], all=True) if len(parts) > 1 else parts[0]
    return rows.order_by(*order)[:count]


def answer(query: Json, found: list[Any], render: Render) -> Json:
    data = render(found[: query["limit"]])
    return wire.list_object(data, has_more=len(found) > len(data))


def each(render: Callable[[Any], Json]) -> Render:
    return lambda rows: [render(row) for row in rows]


def _past_cursor(fields: Sequence[str], key: Sequence[Any], side: str) -> Q:
    past = Q(**{f"{fields[0]}__{side}": key[0]})
    if len(fields) == 1:
        return past
    # The first term lets the database seek in its index.
    return Q(**{f"{fields[0]}__{side}e": key[0]}) & (past | _past_cursor(fields[1:], key[1:], side))
