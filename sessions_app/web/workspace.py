"""A session's workspace tab: its files, their changes, comments on them, and what was produced."""

from collections import defaultdict
from contextlib import suppress
from io import BytesIO
from typing import Any

from django.http import FileResponse, HttpResponse
from django.shortcuts import render

from files.models import File
from files.workspace import changes, disk
from files.workspace.access import Workspace
from omnigent.core.errors import NotFound, Refusal, UnsupportedType
from omnigent.core.text import clean
from sessions_app import access, workspaces
from sessions_app.lifecycle import comments
from sessions_app.models import Comment
from sessions_app.web import listing
from sessions_app.web.base import PageRequest, page
from sessions_app.web.session import frame

MAX_LISTED = 300


@page
def workspace(request: PageRequest, session_id: str) -> HttpResponse:
    session = access.session_for(request.user, session_id)
    context = frame(request, session)
    path, notes = clean(request.GET.get("path", "")), comments.listed(session)
    produced = File.objects.filter(session__root_id=session.root_id, produced=True)
    context |= {
        "path": path,
        "produced": produced.order_by("-id")[:MAX_LISTED],
        "drafts": [note for note in notes if note.status == Comment.Status.DRAFT],
    }
    with suppress(NotFound):  # Its agent has no workspace.
        context["workspace"] = view = workspaces.seen_by(session, request.user)
        context |= _browse(view, path, wants_diff="diff" in request.GET)
    context |= _with_comments(context.get("lines", []), [n for n in notes if n.path == path])
    return render(request, "sessions/workspace.html", context)


def _with_comments(lines: list[listing.Line], notes: list[Comment]) -> dict[str, Any]:
    """A comment follows the nearest line that reads as the one it was made on."""
    below = defaultdict(list)
    for note in notes:
        first = (note.anchor_content or "").partition("\n")[0]
        alike = [line for line in lines if line.number and first in line.text]
        nearest = min(alike, key=lambda line: line.distance(note.start_index), default=None)
        below[nearest].append(note)
    return {"lines": [(line, below.get(line, ())) for line in lines], "unplaced": below[None]}


def _browse(view: Workspace, path: str, *, wants_diff: bool) -> dict[str, Any]:
    """As much as can be shown; `trouble` says why not more."""
    shown: dict[str, Any] = {}
    try:
        changed = {clean(each.path): each.status for each in changes.changes(view)}
        shown |= {"changes": list(changed.items())[:MAX_LISTED], "status": changed.get(path)}
    except Refusal as refusal:
        shown["unknown_changes"] = refusal.message
    try:
        is_folder = not wants_diff and disk.entry(view, path).is_folder
        folder = path if is_folder else path.rpartition("/")[0]
        with suppress(NotFound):  # A deleted file's folder may be gone too.
            entries = sorted(disk.entries(view, folder), key=lambda each: not each.is_folder)
            shown["entries"] = [
                (clean(each.path), clean(each.name), each.is_folder)
                for each in entries[:MAX_LISTED]
            ]
            shown["unlisted"] = max(0, len(entries) - MAX_LISTED)
        shown |= {"folder": folder, "above": folder.rpartition("/")[0], "is_file": not is_folder}
        if not is_folder:
            shown["lines"] = _lines(view, path, wants_diff)
    except Refusal as refusal:
        shown["trouble"] = refusal.message
    return shown | {"is_diff": wants_diff}


def _lines(view: Workspace, path: str, as_diff: bool) -> list[listing.Line]:
    if as_diff:
        before, after = changes.diff(view, path)
        return list(listing.of_diff(path, before or "", after or ""))
    content = disk.read(view, path, changes.MAX_DIFF_BYTES)
    if b"\0" in content:
        raise UnsupportedType(f"{path} is not text.")
    return listing.of_text(path, content.decode(errors="replace"))


@page
def download(request: PageRequest, session_id: str) -> FileResponse:
    view = workspaces.seen_by(access.session_for(request.user, session_id), request.user)
    path = clean(request.GET.get("path", ""))
    return FileResponse(
        BytesIO(disk.read(view, path)),
        as_attachment=True,
        filename=path.rpartition("/")[2],
        content_type="application/octet-stream",
    )
