"""A user's sessions, filtered and a page at a time."""

from collections import Counter
from functools import partial
from typing import Any

from django.db.models import Q, QuerySet
from rest_framework import serializers
from rest_framework.response import Response

from omnigent.core.prepared import prepared
from omnigent.core.text import Json
from sessions_app import access, search, wire
from sessions_app.api import paging
from sessions_app.api.parsing import Text
from sessions_app.lifecycle import elicitations
from sessions_app.models import Elicitation, Session, Share

FIELDS = (
    "id",
    "agent_id",
    "agent__name",
    "sub_agent_name",
    "status",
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


class SessionQuery(paging.PageQuery):
    sort_by = serializers.ChoiceField(["created_at", "updated_at"], default="created_at")
    kind = serializers.ChoiceField(["default", "sub_agent", "any"], default="default")
    visibility = serializers.ChoiceField(["all", "mine", "shared", "archived"], default="all")
    include_archived = serializers.BooleanField(default=False)
    agent_id = Text(required=False)
    agent_name = Text(required=False)
    search_query = Text(1000, required=False)


def page(user_id: int, query: Json) -> Response:
    one_off = query.keys() & {"after", "before", "search_query"}
    found = list((_rows if one_off else _first_rows)(user_id, **query))
    asked = Counter(viewer for audience in _audiences(user_id) for viewer in audience)
    return paging.answer(query, found, paging.each(partial(_shown, asked)))


def _rows(user_id: int, **query: Any) -> paging.Rows:
    own, shared = access.lists_for(user_id)
    parts = {"mine": [own], "shared": [shared]}.get(query["visibility"], [own, shared])
    rows = [_filtered(part, query).values(*FIELDS) for part in parts]
    return paging.window(query, rows, (query["sort_by"], "id"), access.visible_to(user_id))


_first_rows = prepared(_rows)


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
    return search.matching(rows, query["search_query"]) if "search_query" in query else rows


@prepared
def _audiences(user_id: int) -> QuerySet[Elicitation, Any]:
    """Of each open request in the user's trees, the sessions that show it."""
    shared = Share.objects.filter(user=user_id).values("root_id")
    seen = Q(session__owner=user_id) | Q(session__root_id__in=shared)
    return elicitations.pending().filter(seen).order_by().values_list("audience", flat=True)


def _shown(asked: Counter[str], row: Json) -> Json:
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
    return {key: value for key, value in shown.items() if value is not None}
