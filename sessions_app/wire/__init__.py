"""Builds the JSON objects that the API and the event stream share."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import QuerySet

from files.models import File
from omnigent.core.fields import UnixSeconds
from omnigent.core.text import Json
from sessions_app.models import Elicitation, Event, Item, Policy, Session, Turn
from sessions_app.wire import events


def seconds(moment: datetime) -> int:
    return int(moment.timestamp())


def status(stored: str) -> str:
    """Outside the stream, a session that waits for its children reads as running."""
    return Session.Status.RUNNING.value if stored == Session.Status.WAITING else stored


def item_rows(items: QuerySet[Item]) -> QuerySet[Item, Any]:
    """Returns rows for `nested_item` and `flat_item`, without the cost of model instances."""
    fields = ("id", "type", "status", "outcome", "response_id", "created_by", "data")
    return items.values(*fields, seconds=UnixSeconds("created_at"))


def nested_item(row: Mapping[str, Any]) -> Json:
    return {
        "id": row["id"],
        "type": row["type"],
        "status": row["status"],
        "response_id": row["response_id"],
        "created_at": row["seconds"],
        "created_by": row["created_by"],
        "data": row["data"],
        **({"outcome": row["outcome"]} if row["outcome"] else {}),
    }


def flat_item(row: Mapping[str, Any]) -> Json:
    item = nested_item(row)
    return {key: value for key, value in (item.pop("data") | item).items() if value is not None}


def message_text(data: Json) -> str:
    return "\n".join(block["text"] for block in data["content"] if "text" in block)


def list_object(data: list[Json], has_more: bool = False) -> Json:
    first, last = (data[0]["id"], data[-1]["id"]) if data else (None, None)
    ends = {"first_id": first, "last_id": last}
    return {"object": "list", "data": data, **ends, "has_more": has_more}


def file_object(file: File) -> Json:
    return {
        "id": file.id,
        "object": "session.resource",
        "type": "file",
        "session_id": file.session_id,
        "name": file.name,
        "metadata": {
            "filename": file.name,
            "bytes": file.size,
            "produced": file.produced,
            "content_type": file.content_type,
            "created_at": seconds(file.created_at),
        },
    }


def policy_object(policy: Policy) -> Json:
    return {
        "id": policy.id,
        "object": "session.policy" if policy.session_id else "default_policy",
        "name": policy.name,
        "type": "python",
        "handler": policy.handler,
        "factory_params": policy.factory_params,
        "enabled": policy.enabled,
        "source": "session" if policy.session_id else "server",
        "created_at": seconds(policy.created_at),
        "updated_at": policy.updated_at and seconds(policy.updated_at),
    }


def response_object(session: Session, turn: Turn, status: str, error: Json | None = None) -> Json:
    return {
        "id": turn.id,
        "object": "response",
        "status": status,
        "model": session.agent_name,
        "created_at": seconds(turn.created_at),
        "output": [],
        "usage": turn.tokens or None,
        "error": error,
    }


def usage_fields(session: Session) -> Json:
    costs = [model["total_cost_usd"] for model in session.usage.values()]
    known = [cost for cost in costs if cost is not None]
    return {"usage_by_model": session.usage, "total_cost_usd": sum(known) if known else None}


def usage_totals(by_model: Json, less: Json | None = None) -> Json:
    """Returns the totals over all models, minus the earlier totals in `less`."""
    return {
        key: sum(used[key] or 0 for used in by_model.values()) - (less or {}).get(key, 0)
        for key in ("input_tokens", "output_tokens", "total_tokens", "total_cost_usd")
    }


def child_row(child: Session) -> Json:
    tool, colon, name = (child.title or "").partition(":")
    return {
        "id": child.id,
        "object": "child_session",
        "parent_session_id": child.parent_id,
        "kind": "sub_agent",
        "title": child.title,
        "tool": tool or None,
        "session_name": name if colon else None,
        "agent_id": child.agent_id,
        "created_at": seconds(child.created_at),
        "updated_at": seconds(child.updated_at),
        "labels": child.labels,
        "busy": child.busy,
        "outcome": child.outcome,
        "current_task_status": child.task_status,
        "last_task_error": child.error,
        "last_message_preview": child.preview,
    }


def elicitation_request(asked: Elicitation, viewer_id: str) -> Json:
    return elicitation_event(asked, viewer_id).body()


def elicitation_event(asked: Elicitation, viewer_id: str) -> events.ElicitationRequested:
    """Returns the request as shown in `viewer_id`, which is its session or an ancestor."""
    params = {
        "mode": "form" if asked.kind == Elicitation.Kind.QUESTION else "url",
        "message": asked.message,
        "requestedSchema": {},
        "url": f"/approve/{asked.session_id}/{asked.id}",
        **asked.params,
    }
    if viewer_id != asked.session_id:
        params["target_session_id"] = asked.session_id
        params["task_id"] = asked.audience[viewer_id]
    return events.ElicitationRequested(asked.id, "elicitation/create", params)


class Frame(NamedTuple):
    """An event on its way to a stream. One that is not stored, such as a delta, has no number."""

    number: int | None
    session_id: str
    body: Json

    def encode(self) -> bytes:
        head = "" if self.number is None else f"id: {self.number}\n"
        return f"event: {self.body['type']}\ndata: {json.dumps(self.body)}\n{head}\n".encode()


def frame(event: Event, item: Item | None) -> Frame:
    body = {
        "type": event.type,
        "sequence_number": event.number,
        "conversation_id": event.session_id,
    }
    if item is None:
        body |= event.data
    elif event.type == events.InputConsumed.type:
        body["data"] = {"item_id": item.id, "type": item.type, "data": item.data}
    else:
        body["item"] = flat_item(vars(item) | {"seconds": seconds(item.created_at)}) | event.data
    return Frame(event.number, event.session_id, body)
