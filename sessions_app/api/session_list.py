"""Filters and paginates a user's sessions."""

from collections import Counter
from functools import partial
from typing import Any

from django.db.models import Q, QuerySet
from rest_framework import serializers

from omnigent.core.prepared import prepared
from omnigent.core.text import Json
from sessions_app import wire
from sessions_app.accounts import access
from sessions_app.api import paging
from sessions_app.api.parsing import Text
from sessions_app.lifecycle import elicitations
from sessions_app.models import Elicitation, Session, Share
from sessions_app.search import Search, Snippet

FIELDS = (
    "id",
    "agent_id",
    "agent__name",
    "sub_agent_name",
    "status",
    "outcome",
    "title",
    "labels",
    "runner_id",
    "level",
    "owner__username",
    "archived",
    "reasoning_effort",
    "external_session_id",
    "parent_id",
    "created_at",
    "updated_at",
)
# A prepared query writes its keyword arguments into its SQL, so it must not get these.
FREE_TEXT = {"after", "before", "search_query", "agent_id", "agent_name"}


class SessionQuery(paging.PageQuery):
    sort_by = serializers.ChoiceField(["created_at", "updated_at"], default="created_at")
    kind = serializers.ChoiceField(["default", "sub_agent", "any"], default="default")
    visibility = serializers.ChoiceField(["all", "mine", "shared", "archived"], default="all")
    include_archived = serializers.BooleanField(default=False)
    agent_id = Text(required=False)
    agent_name = Text(required=False)
    search_query = Text(1000, required=False, help_text="Words to find in titles and messages.")


def page(user_id: int, query: Json) -> Json:
    can_prepare = query.keys().isdisjoint(FREE_TEXT)
    search = Search(query["search_query"]) if "search_query" in query else None
    found = list((_prepared_rows if can_prepare else _rows)(user_id, search=search, **query))
    asked = Counter(viewer for audience in _audiences(user_id) for viewer in audience)
    snippets = search.snippets([row["id"] for row in found]) if search else {}
    return paging.answer(query, found, paging.each(partial(_session_row, asked, snippets)))


def _rows(user_id: int, *, search: Search | None, **query: Any) -> paging.Rows:
    own, shared = access.own_and_shared_sessions(user_id)
    parts = {"mine": [own], "shared": [shared]}.get(query["visibility"], [own, shared])
    parts = [search.filter(part) if search else part for part in parts]
    rows = [_filtered(part, query).values(*FIELDS) for part in parts]
    return paging.window(query, rows, (query["sort_by"], "id"), access.visible_to(user_id))


_prepared_rows = prepared(_rows)


def _filtered(rows: QuerySet[Session], query: Json) -> QuerySet[Session]:
    kinds = {"default": Q(depth=0), "sub_agent": Q(depth__gt=0), "any": Q()}
    rows = rows.filter(kinds[query["kind"]])
    if query["visibility"] == "archived":
        rows = rows.filter(archived=True)
    elif not query["include_archived"]:
        rows = rows.filter(archived=False)
    if "agent_id" in query:
        rows = rows.filter(agent_id=query["agent_id"])
    if "agent_name" in query:
        rows = rows.filter(agent__name=query["agent_name"])
    return rows


@prepared
def _audiences(user_id: int) -> QuerySet[Elicitation, Any]:
    """Returns, for each open elicitation in the user's trees, the sessions that show it."""
    shared = Share.objects.filter(user=user_id).values("root_id")
    seen = Q(session__owner=user_id) | Q(session__root_id__in=shared)
    return elicitations.shown().filter(seen).order_by().values_list("audience", flat=True)


def _session_row(asked: Counter[str], snippets: dict[str, Snippet], row: Json) -> Json:
    shown = {
        "id": row["id"],
        "agent_id": row["agent_id"],
        "agent_name": row["sub_agent_name"] or row["agent__name"],
        "status": wire.status(row["status"]),
        "created_at": wire.seconds(row["created_at"]),
        "updated_at": wire.seconds(row["updated_at"]),
        "title": row["title"],
        "labels": row["labels"],
        "runner_id": row["runner_id"],
        "owner": row["owner__username"],
        "permission_level": row["level"],
        "archived": row["archived"],
        "reasoning_effort": row["reasoning_effort"],
        "external_session_id": row["external_session_id"],
        "pending_elicitations_count": asked[row["id"]],
        "parent_session_id": row["parent_id"],
    }
    if found := snippets.get(row["id"]):
        where = {"session_id": found.item.session_id, "item_id": found.item.id}
        shown["search_match"] = where | {"snippet": found.text}
    present = {key: value for key, value in shown.items() if value is not None}
    return present | {"outcome": row["outcome"]}
