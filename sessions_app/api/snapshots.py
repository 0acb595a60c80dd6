"""Serializes a session, in full or as a row in its parent's list of children."""

from collections import Counter

from django.contrib.auth.models import User

from omnigent.core.errors import Refusal
from omnigent.core.text import Json
from sessions_app import wire
from sessions_app.accounts import access
from sessions_app.lifecycle import elicitations
from sessions_app.models import Runner, Session
from sessions_app.providers import prices, rate_limits

LATEST_ITEMS = 100


def snapshot(session: Session, user: User, *, include_items: bool = True) -> Json:
    """Reads the items after `session`, so a snapshot that is `idle` has the last answer."""
    latest = wire.item_rows(session.items.order_by("-seq"))[:LATEST_ITEMS]
    asked = elicitations.pending_for(session)
    return {
        "id": session.id,
        "agent_id": session.agent_id,
        "agent_name": session.agent_name,
        "status": wire.status(session.status),
        "outcome": session.outcome,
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
        "repository": session.repository,
        "external_session_id": session.external_session_id,
        "last_task_error": session.error,
        "pending_elicitations": [wire.elicitation_request(each, session.id) for each in asked],
        "active_response_id": session.active_turn_id,
        "waiting_for": rate_limits.reason_for(session),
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


def child_rows(children: list[Session]) -> list[Json]:
    asked = elicitations.shown().filter(session__root_id__in={each.root_id for each in children})
    audiences = asked.values_list("audience", flat=True)
    counts = Counter(viewer for audience in audiences for viewer in audience)
    return [
        wire.child_row(child) | {"pending_elicitations_count": counts[child.id]}
        for child in children
    ]
