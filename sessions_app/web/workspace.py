"""A session's workspace tab: its files, their changes, comments on them, and what was produced."""

import os
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from operator import attrgetter
from typing import Any

from django.core import signing
from django.core.paginator import Paginator
from django.http import FileResponse, HttpResponse
from django.shortcuts import render
from django.template.defaultfilters import pluralize
from django.views.decorators.http import require_POST

from files.git import changes
from files.models import File
from files.workspace import disk
from files.workspace.access import Workspace
from omnigent.core.errors import Invalid, NotFound, Refusal, UnsupportedType
from omnigent.core.text import clean
from sessions_app.accounts import access
from sessions_app.lifecycle.transactions import locked
from sessions_app.models import Comment
from sessions_app.web import actions, file_lines
from sessions_app.web.base import PageRequest, page
from sessions_app.web.session import frame
from sessions_app.workspaces import comments, folders, repositories, snapshots

MAX_LISTED = 300
RESTORED_FIELDS = (
    *("id", "path", "body", "status"),
    *("start_index", "end_index", "anchor_content", "content_id"),
)
TITLES = {
    "start": "Start",
    "turn": "{}",
    "edit": "Other edits",
    "merge": "Merged {}",
    "restore": "Restored by {}",
}


@page
def workspace(request: PageRequest, session_id: str) -> HttpResponse:
    session = access.session_for(request.user, session_id)
    context = frame(request, session)
    path, notes = clean(request.GET.get("path", "")), comments.listed(session)
    produced = File.objects.filter(
        session__root_id=session.root_id, session__hidden=None, produced=True
    )
    drafts = [note for note in notes if note.status == Comment.Status.DRAFT]
    context |= {
        "path": path,
        "produced": Paginator(produced.order_by("-id"), MAX_LISTED).page(1),
        "drafts": drafts,
        "handover": comments.as_request(sorted(drafts, key=attrgetter("path", "start_index"))),
    }
    view, chosen = None, clean(request.GET.get("snapshot", "")) or None
    with suppress(NotFound):  # Its team has no workspace.
        context["workspace"] = view = folders.workspace_for_user(session, request.user)
        context |= _history(view, chosen)
        context |= _browse(view, path, chosen, wants_diff=bool(path) and "diff" in request.GET)
    here = [note for note in notes if note.path == path and not (chosen and "diff" in request.GET)]
    context |= _with_comments(view, context.get("text"), context.get("lines", []), here)
    return render(request, "sessions/workspace.html", context)


def _with_comments(
    view: Workspace | None, text: str | None, lines: list[file_lines.Line], notes: list[Comment]
) -> dict[str, Any]:
    """Put each comment under its line. If that has changed since, the comment is outdated."""

    @cache
    def moves_since(content_id: str) -> file_lines.Moves | None:
        with suppress(Refusal):
            if view and text is not None:
                return file_lines.Moves(changes.recall(view, content_id), text)
        return None

    below, shown = defaultdict(list), {line.number for line in lines}
    for note in notes:
        moves = moves_since(note.content_id) if note.content_id else None
        quote = (note.anchor_content or "").partition("\n")[0].rstrip("\r")
        number = file_lines.follow(text or "", note.start_index, quote, moves)
        is_outdated = text is not None and number is None
        below[number if number in shown else None].append((note, is_outdated))
    placed = [(line, below.get(line.number, ()) if line.number else ()) for line in lines]
    return {"lines": placed, "unplaced": below[None]}


def _history(view: Workspace, snapshot_id: str | None) -> dict[str, Any]:
    try:
        found = snapshots.listed(view)
    except Refusal:  # The list of changes gives the cause.
        return {}
    rows = [
        {
            "id": each.id,
            "number": number,
            "title": TITLES[each.cause.kind].format(each.cause.by),
            "at": each.at and datetime.fromtimestamp(each.at, UTC),
        }
        for number, each in enumerate(found)
    ]
    return {
        "snapshots": Paginator(rows[::-1], MAX_LISTED).page(1) if len(rows) > 1 else None,
        "snapshot": next((row for row in rows if row["id"] == snapshot_id), None),
    }


def _browse(
    view: Workspace, path: str, snapshot_id: str | None, *, wants_diff: bool
) -> dict[str, Any]:
    """The context of the file browser. If a part cannot be read, `read_error` says why."""
    shown: dict[str, Any] = {}
    try:
        changed = {clean(each.path): each.status for each in changes.changes(view, snapshot_id)}
        shown["changes"] = Paginator(list(changed.items()), MAX_LISTED).page(1)
        shown["status"] = changed.get(path)
    except Refusal as refusal:
        shown["changes_error"] = refusal.message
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
            shown["text"], shown["lines"] = _lines(view, path, snapshot_id, wants_diff)
    except Refusal as refusal:
        shown["read_error"] = refusal.message
    return shown | {"is_diff": wants_diff}


def _lines(
    view: Workspace, path: str, snapshot_id: str | None, as_diff: bool
) -> tuple[str, list[file_lines.Line]]:
    if as_diff:
        before, after = changes.diff(view, path, snapshot_id)
        return after or "", list(file_lines.from_diff(path, before or "", after or ""))
    content = disk.read(view, path, changes.MAX_DIFF_BYTES)
    if b"\0" in content:
        raise UnsupportedType(f"{path} is not text.")
    text = content.decode(errors="replace")
    return text, file_lines.from_text(path, text)


@page
@require_POST
def restore(request: PageRequest, session_id: str) -> HttpResponse:
    session = access.session_for(request.user, session_id, access.Level.EDIT)
    done = snapshots.restore(session, request.user, request.POST.get("snapshot", ""))
    count, skipped = len(done["restored"]), ", ".join(done["skipped"][:5])
    message = f"Restored {count:,} file{pluralize(count)}."
    if skipped:
        message += f" {len(done['skipped']):,} could not be restored: {skipped}"
    if not count:
        return actions.done(message if skipped else "The files are like that already.")
    return actions.done(message, request.path, snapshot=done["undo_snapshot_id"])


@page
@require_POST
def push(request: PageRequest, session_id: str) -> HttpResponse:
    session = access.session_for(request.user, session_id, access.Level.OWNER)
    fields = (request.POST.get(name, "").strip() for name in ("branch", "message", "secret"))
    pushed = repositories.push(session, request.user, *fields)
    return actions.done(f"Pushed the branch {pushed['branch']}.")


@page
def download(request: PageRequest, session_id: str) -> FileResponse:
    view = folders.workspace_for_user(access.session_for(request.user, session_id), request.user)
    path = clean(request.GET.get("path", ""))
    with disk.reading(view, path) as file:
        content = os.fdopen(os.dup(file.fileno()), "rb")  # The response closes it.
    return FileResponse(
        content,
        as_attachment=True,
        filename=path.rpartition("/")[2],
        content_type="application/octet-stream",
    )


@page
@require_POST
def delete_comment(request: PageRequest, session_id: str, comment_id: str) -> HttpResponse:
    session = access.session_for(request.user, session_id, access.Level.EDIT)
    with locked(session.root_id) as tree:
        comment = comments.find(session, comment_id)
        fields = {name: getattr(comment, name) for name in RESTORED_FIELDS}
        comments.remove(tree, comment, request.user.username)
    deleted = signing.dumps(fields, salt=_salt(request, session_id), compress=True)
    undo = f"/sessions/{session_id}/comments:restore"
    return actions.done("Deleted the comment.", undo, comment=deleted)


@page
@require_POST
def restore_comment(request: PageRequest, session_id: str) -> HttpResponse:
    root_id = access.session_for(request.user, session_id, access.Level.EDIT).root_id
    try:
        fields = signing.loads(request.POST.get("comment", ""), salt=_salt(request, session_id))
    except signing.BadSignature:
        raise Invalid("That is not a comment that you deleted from this session.") from None
    with locked(root_id) as tree:
        if not Comment.objects.filter(id=fields["id"]).exists():
            comments.add(tree, tree.session(session_id), request.user.username, **fields)
    return actions.done()


def _salt(request: PageRequest, session_id: str) -> str:
    return f"deleted comment {request.user.pk} {session_id}"
