"""Stores the body of each model request without repeating the history, and reads it back.

A body is split into parts: one for each field, except that the history has one for each block of
older messages and one for each recent message. A row lists the digests of all its parts, and holds
only the parts that the previous request did not have.
"""

import json
import re
from collections.abc import Collection, Iterator
from hashlib import blake2b
from typing import Any

from django.db.models import QuerySet
from pydantic_core import to_json

from omnigent.core.errors import NotFound
from omnigent.core.prepared import prepared
from omnigent.core.text import Json
from sessions_app.agents import masking
from sessions_app.models import ModelRequest, Session

HISTORY_FIELDS = ("messages", "input")
BLOCK = 16  # Messages.
RECENT = 4  # These messages may still change, as a cache marker moves on.
MIN_MASKED = 8  # A shorter key would also match ordinary text.
_DATA_URL = re.compile(r"data:([\w.+/-]+);base64,([A-Za-z0-9+/=]*)")

Outline = list[Any]  # Pairs of a field's name and its digest, or its list of digests.


@prepared
def _latest_outline(session_id: str, purpose: str) -> QuerySet[ModelRequest, Outline]:
    rows = ModelRequest.objects.filter(session_id=session_id, purpose=purpose)
    return rows.order_by("-seq").values_list("outline", flat=True)[:1]


def stored_digests(session_id: str, purpose: str) -> set[str]:
    """The parts of the session's previous request, which need not be stored again."""
    return set(_digests(_latest_outline.first(session_id, purpose) or []))


def pack(
    body: Json, stored: set[str], api_key: str, option_names: Collection[str]
) -> tuple[Outline, dict[str, str]]:
    """Returns the outline of `body` and its new parts, masked. Adds their digests to `stored`."""
    parts = {}

    def add(value: Any) -> str:
        digest = blake2b(to_json(value), digest_size=8).hexdigest()
        if digest not in stored:
            stored.add(digest)
            parts[digest] = to_json(_masked(value, api_key)).decode()
        return digest

    body = body | masking.mask_options({k: v for k, v in body.items() if k in option_names})
    outline = [
        [name, list(map(add, _blocks(value))) if is_history(name, value) else add(value)]
        for name, value in body.items()
    ]
    return outline, parts


def _blocks(history: list[Json]) -> list[list[Json]]:
    older = max(len(history) - RECENT, 0) // BLOCK * BLOCK
    blocks = [history[start : start + BLOCK] for start in range(0, older, BLOCK)]
    return blocks + [[message] for message in history[older:]]


def is_history(name: str, value: Any) -> bool:
    """Whether a body's field is a list of messages. A program may send any JSON."""
    return name in HISTORY_FIELDS and isinstance(value, list)


def listed(session: Session) -> QuerySet[ModelRequest]:
    return session.model_requests.defer("outline", "parts")


def get(session: Session, request_id: str) -> ModelRequest:
    if (found := session.model_requests.filter(id=request_id).first()) is None:
        raise NotFound(f"Model request {request_id} not found.")
    return found


def body_of(request: ModelRequest) -> Json:
    """The JSON that was sent, with secrets masked and a note in place of each file's bytes."""
    missing = set(_digests(request.outline))
    found: Json = {}
    earlier = ModelRequest.objects.filter(session_id=request.session_id, seq__lte=request.seq)
    for parts in earlier.order_by("-seq").values_list("parts", flat=True).iterator(100):
        found |= {digest: json.loads(parts[digest]) for digest in missing & parts.keys()}
        if not (missing := missing - parts.keys()):
            break
    if missing:  # The session is being deleted.
        raise NotFound(f"Model request {request.id} not found.")
    return {
        name: [message for block in digest for message in found[block]]
        if is_history(name, digest)
        else found[digest]
        for name, digest in request.outline
    }


def _digests(outline: Outline) -> Iterator[str]:
    for _, digest in outline:
        yield from digest if isinstance(digest, list) else [digest]


def _masked(value: Any, api_key: str) -> Any:
    if isinstance(value, str):
        if file := _DATA_URL.fullmatch(value):
            return _file_note(file[1], file[2])
        if len(api_key) >= MIN_MASKED:
            value = value.replace(api_key, masking.MASK)
        return masking.mask_text(value)
    if isinstance(value, list | tuple):
        return [_masked(each, api_key) for each in value]
    if not isinstance(value, dict):
        return value
    if value.get("type") == "base64" and isinstance(value.get("data"), str):
        value = value | {"data": _file_note(value.get("media_type"), value["data"])}
    return {name: _masked(each, api_key) for name, each in value.items()}


def _file_note(media_type: object, encoded: str) -> str:
    return f"[{media_type}, {len(encoded.rstrip('=')) * 3 // 4:,} bytes, not recorded]"
