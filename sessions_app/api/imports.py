"""Routes that import conversations from other programs."""

from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Literal

from django.contrib.auth.models import User
from django.core.files.uploadedfile import UploadedFile
from rest_framework import serializers

from omnigent.core.db import separately
from omnigent.core.errors import Conflict, Invalid
from omnigent.core.text import Json, clean
from sessions_app import content
from sessions_app.api.parsing import InputSerializer, Text, optional_text
from sessions_app.api.routing import Access, ApiRequest, Router
from sessions_app.coordination import backfill, environments, outside
from sessions_app.imports import discovery
from sessions_app.imports.discovery import Source
from sessions_app.imports.trees import import_all
from sessions_app.lifecycle.transactions import locked
from sessions_app.models import Item
from sessions_app.wire.answers import Answer

router = Router("Sessions")


SOURCES = ("claude", "codex", "kimi", "kiro", "opencode", "pi", "qwen")
MAX_ITEMS = 100_000


class GivenItem(InputSerializer):
    type = Text()
    response_id = Text()
    data = serializers.DictField()  # type: ignore[assignment]


class Import(InputSerializer):
    source = serializers.ChoiceField(SOURCES)  # type: ignore[assignment]
    external_session_id = serializers.CharField(max_length=200)
    items = GivenItem(many=True, min_length=1, max_length=MAX_ITEMS)  # type: ignore[call-arg]
    title = optional_text()
    workspace = optional_text(4096)
    force = serializers.BooleanField(default=False, help_text="Replace an earlier import.")


class TranscriptForm(InputSerializer):
    file = serializers.ListField(child=serializers.FileField(allow_empty_file=True), min_length=1)
    environment = optional_text()


class ImportedItems(Answer):
    session_id: str
    status: Literal["imported"]
    item_count: int


class ImportedTree(Answer):
    session_id: str
    source: str
    external_session_id: str
    title: str | None
    sub_agents: int
    items_added: int
    skipped_rows: dict[str, int]


class ImportedTranscripts(Answer):
    sessions: list[ImportedTree]
    refused: list[str]


@router.route("POST", "/v1/imports", Access.USER, body=Import, answer=ImportedItems, status=201)
def import_items(request: ApiRequest) -> Json:
    """Import a conversation's items."""
    body = request.validated_data
    items = [_item(index, given) for index, given in enumerate(body["items"])]
    name = body["external_session_id"]
    with locked(outside.session_for(request.user, body["source"], name).id) as tree:
        session = tree.root
        if body["force"]:
            backfill.clear(tree)
        elif session.items.exists():
            raise Conflict(
                f"{name} is already session {session.id}. To replace it, set `force`.",
                session_id=session.id,
            )
        tree.change(session, title=body.get("title"), workspace=body.get("workspace"))
        count = backfill.add_items(tree, session, items)
    return {"session_id": session.id, "status": "imported", "item_count": count}


def _item(index: int, given: Json) -> Item:
    data = content.item_data(given["type"], given["data"], f"items.{index}.data")
    if given["type"] == "message" and content.file_ids(data):
        raise Invalid(f"items.{index} names a file, and an imported session has none.")
    outcome = data.pop("outcome", None)
    return Item(type=given["type"], response_id=given["response_id"], outcome=outcome, data=data)


@router.route(
    "POST",
    "/v1/imports/transcripts",
    Access.USER,
    form=TranscriptForm,
    answer=ImportedTranscripts,
    status=201,
)
def import_transcripts(request: ApiRequest) -> Json:
    """Import the files of Claude Code or Codex sessions. A repeat adds only what is new."""
    form = request.validated_data
    with separately():  # It commits in batches, and a retry finishes after a crash.
        return import_uploads(request.user, form["file"], form.get("environment"))


def import_uploads(user: User, files: Iterable[UploadedFile], environment: str | None) -> Json:
    """Raises `Invalid` if none of the files is a transcript."""
    target = environments.find(user, environment) if environment else None
    found = discovery.from_sources([_source(file) for file in files])
    imported = [vars(each) for each in import_all(user, found, target)]
    return {"sessions": imported, "refused": list(found.refused.values())}


def _source(upload: UploadedFile) -> Source:
    file: Any = upload.file
    return Source(Path(clean(upload.name or "")), upload.size or 0, lambda: nullcontext(file))
