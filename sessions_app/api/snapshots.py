"""A session as the API shows it: whole, or as a row of a list."""

from collections import Counter
from collections.abc import Iterable

from django.contrib.auth.models import User

from omnigent.core.errors import Refusal
from omnigent.core.text import Json
from sessions_app import access, prices, wire
from sessions_app.lifecycle import elicitations
from sessions_app.models import Runner, Session

LATEST_ITEMS = 100
ROW_FIELDS = (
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
    "root_id",
    "created_at",
    "updated_at",
)


def snapshot(session: Session, user: User, *, include_items: bool = True) -> Json:
    """`session` was read before its items, so a status of `idle` comes with the last answer."""
    latest = wire.item_rows(session.items.order_by("-seq"))[:LATEST_ITEMS]
    asked = elicitations.pending_for(session)
    return {
        "id": session.id,
        "agent_id": session.agent_id,
        "agent_name": session.agent_name,
        "status": wire.status(session.status),
        "created_at": wire.seconds(session.created_at),
        "updated_at": wire.seconds(session.updated_at),
        "items": [wire.nested_item(row) for row in list(latest)[::-1]] if include_items else [],
        "runner_id": session.runner_id,
        "runner_online": Runner.is_live(session.runner_id),
        "parent_session_id": session.parent_id,
        "root_conversation_id": session.root_id,
        "kind": "sub_agent" if session.parent_id else "default",
        "sub_agent_name": session.sub_agent_name,
        "model_override": session.model_override,
        "reasoning_effort": session.reasoning_effort,
        "title": session.title,
        "labels": session.labels,
        "variables": session.variables,
        "limits": session.caps(),
        "archived": session.archived,
        "workspace": session.workspace,
        "external_session_id": session.external_session_id,
        "last_task_error": session.error,
        "pending_elicitations": [wire.elicitation_request(each, session.id) for each in asked],
        "active_response_id": session.active_turn_id,
        "permission_level": access.level_of(user, session),
        "last_total_tokens": session.context_tokens,
        **wire.usage_fields(session),
        **_model_fields(session),
    }


def _model_fields(session: Session) -> Json:
    try:
        executor = session.spec().executor
    except Refusal:  # Its sub-agent is gone from the agent; its history can still be read.
        return {"harness": None, "llm_model": None, "context_window": None}
    model = session.model_override or executor.model
    return {
        "harness": executor.harness,
        "llm_model": executor.model or model,
        "context_window": prices.context_window(executor, model or ""),
    }


def pending_counts(root_ids: Iterable[str]) -> Counter[str]:
    """How many open requests each session of these trees shows."""
    asked = elicitations.pending().filter(session__root_id__in=set(root_ids))
    return Counter(
        viewer for audience in asked.values_list("audience", flat=True) for viewer in audience
    )


def list_rows(rows: list[Json]) -> list[Json]:
    """`rows` have the `ROW_FIELDS`."""
    counts = pending_counts(row["root_id"] for row in rows)
    shown = (
        {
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
            "pending_elicitations_count": counts[row["id"]],
            "parent_session_id": row["parent_id"],
        }
        for row in rows
    )
    return [{key: value for key, value in row.items() if value is not None} for row in shown]


def child_rows(children: list[Session]) -> list[Json]:
    counts = pending_counts(child.root_id for child in children)
    return [
        wire.child_row(child) | {"pending_elicitations_count": counts[child.id]}
        for child in children
    ]
