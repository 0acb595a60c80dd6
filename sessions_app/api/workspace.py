"""Routes for a session's workspace: its files, their changes, and a shell."""

import base64
import codecs
import os
import threading
from collections.abc import Sequence
from itertools import islice
from typing import Literal

from django.conf import settings
from rest_framework import serializers

from files import kinds
from files.git import changes
from files.workspace import access, disk, shell
from omnigent.core.abort import Abort
from omnigent.core.db import release_connection
from omnigent.core.errors import Invalid, Refusal, Unavailable
from omnigent.core.text import Json, clean
from sessions_app import wire
from sessions_app.accounts.access import Level
from sessions_app.api import idempotency
from sessions_app.api.paging import PageQuery
from sessions_app.api.parsing import InputSerializer, Text
from sessions_app.api.routing import SESSION, ApiRequest, Router
from sessions_app.models import Session
from sessions_app.wire import answers
from sessions_app.wire.answers import Answer, Page
from sessions_app.workspaces import folders, network

router = Router("Workspace")

WORKSPACE = f"{SESSION}/resources/environments/default"
PATH = f"{WORKSPACE}/filesystem/<path:path>"

MAX_CONTENT_BYTES = 10 * kinds.MIB
MAX_FOUND = 500
MAX_SHELL_OUTPUT = 100_000

# Each command holds a web thread, and most of those must stay free.
_shells = threading.BoundedSemaphore(max(1, settings.WEB_THREADS // 4))


class FolderQuery(PageQuery):
    order = serializers.ChoiceField(["asc", "desc"], default="asc")
    after = Text(4096, required=False)
    before = Text(4096, required=False)


class Content(InputSerializer):
    content = Text(None, allow_blank=True)
    encoding = serializers.ChoiceField(["utf-8", "base64"], default="utf-8")


class Replacement(InputSerializer):
    old_text = Text(None)
    new_text = Text(None, allow_blank=True)


class DeletionQuery(InputSerializer):
    recursive = serializers.BooleanField(default=False)


class SearchQuery(InputSerializer):
    q = Text(1000, default="", allow_blank=True)
    include = Text(1000, default="", allow_blank=True, help_text="Globs, joined by commas.")
    exclude = Text(1000, default="", allow_blank=True, help_text="Globs, joined by commas.")


class ChangeQuery(InputSerializer):
    snapshot = Text(required=False, help_text="Only what this snapshot changed.")


class ShellCommand(InputSerializer):
    command = Text(100_000)
    timeout = serializers.FloatField(min_value=0.01, max_value=600, default=120)


class Workspace(answers.Resource):
    type: Literal["environment"]
    metadata: Json


class Located(Answer):
    object: str
    path: str


class Entry(Located):
    id: str
    name: str
    type: Literal["file", "directory"]
    bytes: int | None
    modified_at: int | None


class Change(Entry):
    status: str


class FileContent(Located):
    content_type: str
    bytes: int
    truncated: bool
    encoding: Literal["utf-8", "base64"]
    content: str


class Written(Located):
    operation: Literal["write"]
    created: bool
    bytes_written: int
    entry: Entry


class Edited(Located):
    operation: Literal["edit"]
    replacements: int
    bytes_after: int
    entry: Entry


class Removed(Located):
    operation: Literal["delete"]
    deleted: Literal[True]
    type: Literal["file", "directory"]


class Diff(Located):
    before: str | None
    after: str | None


class ShellResult(Answer):
    object: str
    exit_code: int | None
    timed_out: bool
    error: str | None = None
    network_errors: list[str] = []
    shell: str
    cwd: str
    stdout: str
    stderr: str


def open_workspace(request: ApiRequest, session: Session) -> access.Workspace:
    workspace = folders.workspace_for_user(session, request.user)
    release_connection()
    return workspace


@router.route("GET", f"{WORKSPACE}/filesystem", Level.READ, query=FolderQuery, answer=Page[Entry])
@router.route("GET", f"{WORKSPACE}/filesystem/", Level.READ, query=FolderQuery, answer=Page[Entry])
def list_top_folder(request: ApiRequest, session: Session) -> Json:
    """List the workspace's top folder."""
    return read_path(request, session, "")


@router.route("GET", f"{SESSION}/resources/environments", Level.READ, answer=Page[Workspace])
def list_workspaces(request: ApiRequest, session: Session) -> Json:
    """List workspaces."""
    has_one = folders.has_workspace(session)
    return wire.list_object([_environment(session.id)] if has_one else [])


@router.route("GET", WORKSPACE, Level.READ, answer=Workspace)
def get_workspace(request: ApiRequest, session: Session) -> Json:
    """Read the workspace."""
    open_workspace(request, session)
    return _environment(session.id)


@router.route("GET", PATH, Level.READ, query=FolderQuery, answer=FileContent | Page[Entry])
def read_path(request: ApiRequest, session: Session, path: str) -> Json:
    """Read a file, or list a folder."""
    workspace = open_workspace(request, session)
    if not disk.entry(workspace, path).is_folder:
        return _content(workspace, path)
    query = request.validated_query
    entries, low, high = disk.entries(workspace, path), "after", "before"
    if query["order"] == "desc":
        entries, low, high = entries[::-1], high, low
    entries = [
        each
        for each in entries
        if each.path > query.get(low, "") and (high not in query or each.path < query[high])
    ]
    return _listing(entries, query["limit"])


@router.route("PUT", PATH, Level.EDIT, body=Content, answer=Written)
def write_file(request: ApiRequest, session: Session, path: str) -> Json:
    """Write a file."""
    workspace, body = open_workspace(request, session), request.validated_data
    content = body["content"].encode()
    if body["encoding"] == "base64":
        try:
            content = base64.b64decode(b"".join(content.split()), validate=True)
        except ValueError as error:
            raise Invalid(f"content is not base64: {error}.") from None
    created = disk.write(workspace, path, content)
    entry = _entry(disk.entry(workspace, path))
    return _result("write", path, created=created, bytes_written=len(content), entry=entry)


@router.route("PATCH", PATH, Level.EDIT, body=Replacement, answer=Edited)
def edit_file(request: ApiRequest, session: Session, path: str) -> Json:
    """Replace text that occurs once."""
    workspace, body = open_workspace(request, session), request.validated_data
    size = disk.edit(workspace, path, [(body["old_text"], body["new_text"])])
    entry = _entry(disk.entry(workspace, path))
    return _result("edit", path, replacements=1, bytes_after=size, entry=entry)


@router.route("DELETE", PATH, Level.EDIT, query=DeletionQuery, answer=Removed)
def delete_path(request: ApiRequest, session: Session, path: str) -> Json:
    """Delete a file or a folder."""
    workspace = open_workspace(request, session)
    folder = disk.delete(workspace, path, **request.validated_query)
    return _result("delete", path, deleted=True, type="directory" if folder else "file")


@router.route("GET", f"{WORKSPACE}/changes", Level.READ, query=ChangeQuery, answer=Page[Change])
def list_changes(request: ApiRequest, session: Session) -> Json:
    """List the files that have changed."""
    workspace = open_workspace(request, session)
    found = changes.changes(workspace, request.validated_query.get("snapshot"))
    return wire.list_object([_change(workspace, each) for each in found])


def _change(workspace: access.Workspace, change: changes.Change) -> Json:
    """Its size and time are those of the file as it is now."""
    try:
        entry = _entry(disk.entry(workspace, change.path, follow=False))
    except Refusal:
        entry = _entry(disk.Entry(change.path, 0, 0, 0)) | {"bytes": None, "modified_at": None}
    return entry | {"status": change.status}


@router.route("GET", f"{WORKSPACE}/diff/<path:path>", Level.READ, query=ChangeQuery, answer=Diff)
def get_diff(request: ApiRequest, session: Session, path: str) -> Json:
    """Read a file before and after its changes."""
    diff = changes.diff(
        open_workspace(request, session), path, request.validated_query.get("snapshot")
    )
    return _object("filesystem.file_diff", path=path, **diff._asdict())


@router.route("GET", f"{WORKSPACE}/search", Level.READ, query=SearchQuery, answer=Page[Entry])
def search_files(request: ApiRequest, session: Session) -> Json:
    """Find files by name."""
    workspace, query = open_workspace(request, session), request.validated_query
    include, exclude = (
        [glob.strip() for glob in query[name].split(",") if glob.strip()]
        for name in ("include", "exclude")
    )
    found = islice(disk.search(workspace, query["q"], include, exclude), MAX_FOUND + 1)
    return _listing(sorted(found, key=lambda each: each.path), MAX_FOUND)


@router.route("POST", f"{WORKSPACE}/shell", Level.OWNER, body=ShellCommand, answer=ShellResult)
def run_command(request: ApiRequest, session: Session) -> Json:
    """Run a command."""
    workspace = network.connect(folders.agent_workspace(session), session)
    body = request.validated_data
    if not request.user.is_superuser:  # An installed agent's privileges are not its user's.
        workspace = workspace.confined()
    release_connection()
    if not _shells.acquire(timeout=5):
        raise Unavailable("Too many shell commands are running; try again soon.")
    try:
        idempotency.commit()
        outcome = shell.run(workspace, body["command"], body["timeout"], Abort(), MAX_SHELL_OUTPUT)
    finally:
        _shells.release()
    return _object("shell_result", **outcome)


def _object(kind: str, **fields: object) -> Json:
    return {"object": f"session.environment.{kind}", **fields}


def _result(operation: str, path: str, **fields: object) -> Json:
    kind = f"filesystem.{operation}_result"
    return _object(kind, operation=operation, path=path, **fields)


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


def _listing(entries: Sequence[disk.Entry], limit: int) -> Json:
    return wire.list_object(list(map(_entry, entries[:limit])), len(entries) > limit)


def _content(workspace: access.Workspace, path: str) -> Json:
    with disk.reading(workspace, path) as file:
        size, data = os.fstat(file.fileno()).st_size, file.read(MAX_CONTENT_BYTES)
    truncated = size > MAX_CONTENT_BYTES
    content_type = kinds.content_type_of(path, None)
    try:  # Truncation may split a character.
        text = codecs.getincrementaldecoder("utf-8")().decode(data, final=not truncated)
    except UnicodeDecodeError:
        text = "\0"
    binary = "\0" in text
    return _object(
        "filesystem.file_content",
        path=path,
        content_type="text/plain" if content_type == kinds.BINARY and not binary else content_type,
        bytes=size,
        truncated=truncated,
        encoding="base64" if binary else "utf-8",
        content=base64.b64encode(data).decode() if binary else text,
    )
