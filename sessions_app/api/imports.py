"""Routes that bring in conversations from other programs."""

from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from django.contrib.auth.models import User
from django.core.files.uploadedfile import UploadedFile
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from omnigent.core.errors import Conflict, Invalid
from omnigent.core.text import Json, clean
from sessions_app import content
from sessions_app.api.base import View
from sessions_app.api.parsing import Shape, Text, optional_text
from sessions_app.coordination import environments, outside
from sessions_app.imports import survey
from sessions_app.imports.sources import Source
from sessions_app.imports.trees import import_all
from sessions_app.lifecycle import backfill
from sessions_app.lifecycle.tree import locked
from sessions_app.models import Item

SOURCES = ("claude", "codex", "kimi", "kiro", "opencode", "pi", "qwen")
MAX_ITEMS = 100_000


class GivenItem(Shape):
    type = Text()
    response_id = Text()
    data = serializers.DictField()  # type: ignore[assignment]


class Import(Shape):
    source = serializers.ChoiceField(SOURCES)  # type: ignore[assignment]
    external_session_id = serializers.CharField(max_length=200)
    items = GivenItem(many=True, min_length=1, max_length=MAX_ITEMS)  # type: ignore[call-arg]
    title = optional_text()
    workspace = optional_text(4096)
    force = serializers.BooleanField(default=False, help_text="Replace an earlier import.")


class TranscriptForm(Shape):
    file = serializers.ListField(child=serializers.FileField(allow_empty_file=True), min_length=1)
    environment = optional_text()


class Imports(View):
    def post(self, request: Request) -> Response:
        body = Import.read(request.data)
        items = [_item(index, given) for index, given in enumerate(body["items"])]
        name = body["external_session_id"]
        with locked(outside.session_for(self.user, body["source"], name).id) as tree:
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
        answer = {"session_id": session.id, "status": "imported", "item_count": count}
        return Response(answer, status=201)


def _item(index: int, given: Json) -> Item:
    data = content.item_data(given["type"], given["data"], f"items.{index}.data")
    if given["type"] == "message" and content.file_ids(data):
        raise Invalid(f"items.{index} names a file, and an imported session has none.")
    return Item(type=given["type"], response_id=given["response_id"], data=data)


class Transcripts(View):
    def post(self, request: Request) -> Response:
        """Import the files of Claude Code or Codex sessions. A repeat adds only what is new."""
        form = TranscriptForm.read(request.data)
        return Response(import_uploads(self.user, form["file"], form.get("environment")), 201)


def import_uploads(user: User, files: Iterable[UploadedFile], environment: str | None) -> Json:
    """Raises `Invalid` if none of the files is a transcript."""
    place = environments.find(user, environment) if environment else None
    found = survey.of_sources([_source(file) for file in files])
    imported = [vars(each) for each in import_all(user, found, place)]
    return {"sessions": imported, "refused": list(found.refused.values())}


def _source(upload: UploadedFile) -> Source:
    file: Any = upload.file
    return Source(Path(clean(upload.name or "")), upload.size or 0, lambda: nullcontext(file))
