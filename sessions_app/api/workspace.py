"""Routes for a session's workspace: its files, their changes, and a shell."""

import base64
import codecs
import os
import threading
from collections.abc import Sequence
from itertools import islice

from django.conf import settings
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from files import kinds
from files.workspace import changes, disk, shell
from files.workspace.access import Workspace
from omnigent.core.abort import Abort
from omnigent.core.db import release_connection
from omnigent.core.errors import Invalid, Unavailable
from omnigent.core.text import Json, clean
from sessions_app import wire, workspaces
from sessions_app.access import Level
from sessions_app.api import idempotency
from sessions_app.api.base import View
from sessions_app.api.paging import PageQuery
from sessions_app.api.parsing import Shape, Text

MAX_CONTENT_BYTES = 10 * kinds.MIB
MAX_FOUND = 500
MAX_SHELL_OUTPUT = 100_000

# Each command holds a web thread, and most of those must stay free.
_shells = threading.BoundedSemaphore(max(1, settings.WEB_THREADS // 4))


class FolderQuery(PageQuery):
    order = serializers.ChoiceField(["asc", "desc"], default="asc")
    after = Text(4096, required=False)
    before = Text(4096, required=False)


class Content(Shape):
    content = Text(None, allow_blank=True)
    encoding = serializers.ChoiceField(["utf-8", "base64"], default="utf-8")


class Replacement(Shape):
    old_text = Text(None)
    new_text = Text(None, allow_blank=True)


class DeletionQuery(Shape):
    recursive = serializers.BooleanField(default=False)


class SearchQuery(Shape):
    q = Text(1000, default="", allow_blank=True)
    include = Text(1000, default="", allow_blank=True, help_text="Globs, joined by commas.")
    exclude = Text(1000, default="", allow_blank=True, help_text="Globs, joined by commas.")


class ShellCommand(Shape):
    command = Text(100_000)
    timeout = serializers.FloatField(min_value=0.01, max_value=600, default=120)


class WorkspaceView(View):
    def workspace(self, needed: Level = Level.READ) -> Workspace:
        workspace = workspaces.seen_by(self.session(needed), self.user)
        release_connection()
        return workspace


class Environments(View):
    def get(self, request: Request, session_id: str) -> Response:
        has_one = self.session().spec().os_env
        return Response(wire.list_object([_environment(session_id)] if has_one else []))


class Environment(WorkspaceView):
    def get(self, request: Request, session_id: str) -> Response:
        self.workspace()
        return Response(_environment(session_id))


class Folder(WorkspaceView):
    def get(self, request: Request, session_id: str, path: str = "") -> Response:
        workspace = self.workspace()
        if not disk.entry(workspace, path).is_folder:
            return _content(workspace, path)
        query = FolderQuery.read(request.query_params, "query")
        entries, low, high = disk.entries(workspace, path), "after", "before"
        if query["order"] == "desc":
            entries, low, high = entries[::-1], high, low
        entries = [
            each
            for each in entries
            if each.path > query.get(low, "") and (high not in query or each.path < query[high])
        ]
        return _listing(entries, query["limit"])


class Filesystem(Folder):
    def put(self, request: Request, session_id: str, path: str) -> Response:
        workspace, body = self.workspace(Level.EDIT), Content.read(request.data)
        content = body["content"].encode()
        if body["encoding"] == "base64":
            try:
                content = base64.b64decode(b"".join(content.split()), validate=True)
            except ValueError as error:
                raise Invalid(f"content is not base64: {error}.") from None
        created = disk.write(workspace, path, content)
        entry = _entry(disk.entry(workspace, path))
        return _result("write", path, created=created, bytes_written=len(content), entry=entry)

    def patch(self, request: Request, session_id: str, path: str) -> Response:
        workspace, body = self.workspace(Level.EDIT), Replacement.read(request.data)
        size = disk.edit(workspace, path, [(body["old_text"], body["new_text"])])
        entry = _entry(disk.entry(workspace, path))
        return _result("edit", path, replacements=1, bytes_after=size, entry=entry)

    def delete(self, request: Request, session_id: str, path: str) -> Response:
        workspace = self.workspace(Level.EDIT)
        folder = disk.delete(workspace, path, **DeletionQuery.read(request.query_params, "query"))
        return _result("delete", path, deleted=True, type="directory" if folder else "file")


class Changes(WorkspaceView):
    def get(self, request: Request, session_id: str) -> Response:
        rows = [
            _entry(change.entry or disk.Entry(change.path, 0, 0, 0))
            | ({} if change.entry else {"bytes": None, "modified_at": None})
            | {"status": change.status}
            for change in changes.changes(self.workspace())
        ]
        return Response(wire.list_object(rows))


class Diff(WorkspaceView):
    def get(self, request: Request, session_id: str, path: str) -> Response:
        diff = changes.diff(self.workspace(), path)
        return Response(_object("filesystem.file_diff", path=path, **diff._asdict()))


class Search(WorkspaceView):
    def get(self, request: Request, session_id: str) -> Response:
        workspace, query = self.workspace(), SearchQuery.read(request.query_params, "query")
        include, exclude = (
            [glob.strip() for glob in query[name].split(",") if glob.strip()]
            for name in ("include", "exclude")
        )
        found = islice(disk.search(workspace, query["q"], include, exclude), MAX_FOUND + 1)
        return _listing(sorted(found, key=lambda each: each.path), MAX_FOUND)


class Shell(View):
    def post(self, request: Request, session_id: str) -> Response:
        workspace = workspaces.agents_view(self.session(Level.OWNER))
        body = ShellCommand.read(request.data)
        if not self.user.is_superuser:  # An installed agent's privileges are not its user's.
            workspace = workspace.confined()
        release_connection()
        if not _shells.acquire(timeout=5):
            raise Unavailable("Too many shell commands are running; try again soon.")
        try:
            idempotency.mark_effect(request)
            outcome = shell.run(
                workspace, body["command"], body["timeout"], Abort(), MAX_SHELL_OUTPUT
            )
        finally:
            _shells.release()
        return Response(_object("shell_result", **outcome))


def _object(kind: str, **fields: object) -> Json:
    return {"object": f"session.environment.{kind}", **fields}


def _result(operation: str, path: str, **fields: object) -> Response:
    kind = f"filesystem.{operation}_result"
    return Response(_object(kind, operation=operation, path=path, **fields))


def _environment(session_id: str) -> Json:
    names = {"id": "default", "name": "workspace", "session_id": session_id}
    return {"object": "session.resource", "type": "environment", **names, "metadata": {}}


def _entry(entry: disk.Entry) -> Json:
    path = clean(entry.path)
    return _object(
        "filesystem.entry",
        id=path,
        name=clean(entry.name),
        path=path,
        type="directory" if entry.is_folder else "file",
        bytes=None if entry.is_folder else entry.size,
        modified_at=entry.modified_ns // 10**9,
    )


def _listing(entries: Sequence[disk.Entry], limit: int) -> Response:
    return Response(wire.list_object(list(map(_entry, entries[:limit])), len(entries) > limit))


def _content(workspace: Workspace, path: str) -> Response:
    with disk.reading(workspace, path) as file:
        size, data = os.fstat(file.fileno()).st_size, file.read(MAX_CONTENT_BYTES)
    truncated = size > MAX_CONTENT_BYTES
    content_type = kinds.content_type_of(path, None)
    try:  # The cut may fall inside a character.
        text = codecs.getincrementaldecoder("utf-8")().decode(data, final=not truncated)
    except UnicodeDecodeError:
        text = "\0"
    binary = "\0" in text
    return Response(
        _object(
            "filesystem.file_content",
            path=path,
            content_type="text/plain"
            if content_type == kinds.BINARY and not binary
            else content_type,
            bytes=size,
            truncated=truncated,
            encoding="base64" if binary else "utf-8",
            content=base64.b64encode(data).decode() if binary else text,
        )
    )
