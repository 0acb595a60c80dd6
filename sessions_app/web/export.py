"""A session with its descendants, as a file to keep."""

import json
import re
from collections.abc import Iterator

from django.http import HttpResponse
from django.utils.http import content_disposition_header
from django.utils.text import slugify

from omnigent.core.errors import NotFound
from omnigent.core.text import Json
from sessions_app import access, wire
from sessions_app.lifecycle import outputs
from sessions_app.models import Session
from sessions_app.web import markdown, transcript
from sessions_app.web.base import PageRequest, page


@page
def export(request: PageRequest, session_id: str, suffix: str) -> HttpResponse:
    session = access.session_for(request.user, session_id)
    if suffix == "json":
        text, kind = json.dumps(_data(session), indent=1, ensure_ascii=False), "application/json"
    elif suffix == "md":
        text, kind = "\n\n".join(_blocks(session)) + "\n", "text/markdown; charset=utf-8"
    else:
        raise NotFound("A session is exported as md or json.")
    name = f"{slugify(session.title or '') or session.id}.{suffix}"
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    return HttpResponse(text, content_type=kind, headers=headers)


def _children(session: Session) -> list[Session]:
    return list(session.children.select_related("agent").order_by("created_at", "id"))


def _data(session: Session) -> Json:
    items = list(wire.item_rows(session.items.order_by("seq")))
    for item in items:
        if item["type"] == "function_call_output":
            item["data"]["output"] = outputs.read(item["id"], item["data"])
    return {
        "id": session.id,
        "title": session.title,
        "agent_name": session.agent_name,
        "status": wire.status(session.status),
        "created_at": wire.seconds(session.created_at),
        **wire.usage_fields(session),
        "items": [wire.flat_item(item) for item in items],
        "children": [_data(child) for child in _children(session)],
    }


def _blocks(session: Session) -> Iterator[str]:
    yield f"# {_line(session.title or session.agent_name)}"
    for entry in transcript.entries(session, list(transcript.shown_items(session))):
        data = entry.item.data
        if entry.call:
            yield f"## Tool call: {_line(entry.call.name)}"
            yield _fenced(entry.call.raw_arguments)
            if entry.call.output:
                yield _fenced(outputs.read(entry.call.output.id, entry.call.output.data))
        elif entry.kind == "result":
            yield f"## Result from {_line(data['notice']['agent'])} ({data['notice']['status']})"
        elif entry.kind in ("assistant", "user"):
            yield f"## {_line(data.get('model') or entry.kind.capitalize())}"
        elif entry.text and entry.kind != "mark":
            yield f"## {entry.kind.capitalize()}"
        if entry.text:
            yield entry.text if markdown.is_inert(entry.text) else _fenced(entry.text)
        yield from (f"File: {_line(file.name)}" for file in entry.files)
    for child in _children(session):
        yield from _blocks(child)


def _line(text: str) -> str:
    return re.sub(r"[\\<\[`]", r"\\\g<0>", " ".join(text.split()))


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"
