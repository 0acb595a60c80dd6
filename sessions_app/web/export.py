"""A session with its descendants, as a file to keep. It is streamed, a page of items at a time."""

import re
from collections.abc import Iterable, Iterator

from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header
from django.utils.text import slugify

from omnigent.core.db import release_connection
from omnigent.core.errors import NotFound
from omnigent.core.text import to_json
from sessions_app import wire
from sessions_app.accounts import access
from sessions_app.lifecycle import outputs
from sessions_app.models import Session
from sessions_app.web import badges, markdown, transcript
from sessions_app.web.base import PageRequest, page

CHUNK_CHARS = 1 << 16


@page
def export(request: PageRequest, session_id: str, suffix: str) -> StreamingHttpResponse:
    session = access.session_for(request.user, session_id)
    if suffix == "json":
        parts, kind = _json_parts(session), "application/json"
    elif suffix == "md":
        parts, kind = _markdown_parts(session), "text/markdown; charset=utf-8"
    else:
        raise NotFound("A session is exported as md or json.")
    name = f"{slugify(session.title or '') or session.id}.{suffix}"
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    return StreamingHttpResponse(_chunks(parts), content_type=kind, headers=headers)


def _chunks(parts: Iterable[str]) -> Iterator[str]:
    """Joins short parts and splits long ones. The server queues a fixed number of chunks."""
    chunk = ""
    for part in parts:
        for start in range(0, len(part), CHUNK_CHARS):
            chunk += part[start : start + CHUNK_CHARS]
            if len(chunk) >= CHUNK_CHARS:
                release_connection()  # The client may be slow.
                yield chunk
                chunk = ""
    yield chunk


def _children(session: Session) -> Iterator[Session]:
    for key in list(session.children.order_by("created_at", "id").values_list("id", flat=True)):
        yield from Session.objects.filter(id=key).select_related("agent")


def _require_still_there(session: Session) -> None:
    """Breaks off the download, which would otherwise look complete with items missing."""
    if not Session.objects.filter(id=session.id).exists():
        raise NotFound(f"Session {session.id} was deleted while it was being exported.")


def _json_parts(session: Session) -> Iterator[str]:
    fields = {
        "id": session.id,
        "title": session.title,
        "agent_name": session.agent_name,
        "status": wire.status(session.status),
        "outcome": session.outcome,
        "created_at": wire.seconds(session.created_at),
        **wire.usage_fields(session),
    }
    yield to_json(fields).removesuffix("}") + ', "items": ['
    separator = "\n"
    for found in transcript.in_pages(session.items.order_by("seq").only("seq", "session")):
        items = session.items.filter(seq__in=[item.seq for item in found]).order_by("seq")
        for row in wire.item_rows(items):
            item = wire.flat_item(row)
            if row["type"] == "function_call_output":
                item["output"] = outputs.read(row["id"], row["data"])
            yield from (separator, to_json(item))
            separator = ",\n"
    _require_still_there(session)
    yield '\n], "children": ['
    for number, child in enumerate(_children(session)):
        yield ",\n" if number else "\n"
        yield from _json_parts(child)
    yield "]}"


def _markdown_parts(session: Session) -> Iterator[str]:
    for number, block in enumerate(_blocks(session)):
        yield from ("\n" if number else "", block, "\n")


def _blocks(session: Session) -> Iterator[str]:
    yield f"# {_escaped_line(session.title or session.agent_name)}"
    if session.outcome:
        yield f"Outcome: {badges.BY_OUTCOME[session.outcome].label}"
    for items in transcript.in_pages(transcript.shown_items(session)):
        for entry in transcript.entries(session, items):
            yield from _entry_blocks(session, entry)
    _require_still_there(session)
    for child in _children(session):
        yield from _blocks(child)


def _entry_blocks(session: Session, entry: transcript.Entry) -> Iterator[str]:
    data = entry.item.data
    if entry.kind == "mark":  # As plain text it would read as the end of the message before.
        yield f"## {entry.text}"
        return
    if entry.call:
        ending = f" ({entry.call.badge.label})" if entry.call.badge else ""
        yield f"## Tool call: {_escaped_line(entry.call.name)}{ending}"
        yield _fenced(entry.call.raw_arguments)
        if entry.call.output:
            yield _fenced(outputs.read(entry.call.output.id, entry.call.output.data))
    elif entry.kind == "result":
        yield f"## Result from {_escaped_line(data['notice']['agent'])} ({_task_ending(entry)})"
    elif entry.kind == "user" and session.parent and not entry.item.created_by:
        yield f"## {_escaped_line(session.parent.agent_name)}"
    elif entry.kind in ("assistant", "user"):
        yield f"## {_escaped_line(data.get('model') or entry.kind.capitalize())}"
    elif entry.text:
        yield f"## {entry.kind.capitalize()}"
    if entry.text:
        yield entry.text if markdown.is_inert(entry.text) else _fenced(entry.text)
    yield from (f"File: {_escaped_line(file.name)}" for file in entry.files)


def _task_ending(entry: transcript.Entry) -> str:
    notice = entry.item.data["notice"]
    ending = entry.badge.label.lower() if entry.badge else notice["status"]
    return f"retry, {ending}" if "retry_of" in notice else ending


def _escaped_line(text: str) -> str:
    return re.sub(r"[\\<\[`]", r"\\\g<0>", " ".join(text.split()))


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"
