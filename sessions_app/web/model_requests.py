"""The pages that show what a session has sent to its model."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from django.http import HttpResponse
from django.shortcuts import render

from omnigent.core.text import cut
from sessions_app.accounts import access
from sessions_app.observability import model_requests
from sessions_app.web.base import PageRequest, page
from sessions_app.web.session import frame, int_param

PER_PAGE = 100
SHOWN_CHARS = 100_000  # Of one message.
PROMPT_FIELDS = ("instructions", "system")
_MARKUP = {"type", "role", "text", "content", "cache_control", "phase"}


class Block(NamedTuple):
    label: str
    text: str


@page
def index(request: PageRequest, session_id: str) -> HttpResponse:
    session = access.session_for(request.user, session_id)
    context, rows = frame(request, session), model_requests.listed(session).order_by("-seq")
    if before := int_param(request, "before"):
        rows = rows.filter(seq__lt=before)
    found = list(rows[: PER_PAGE + 1])
    context["requests"] = found[:PER_PAGE]
    context["older"] = found[PER_PAGE - 1].seq if len(found) > PER_PAGE else None
    return render(request, "sessions/model_requests.html", context)


@page
def detail(request: PageRequest, session_id: str, request_id: str) -> HttpResponse:
    session = access.session_for(request.user, session_id)
    sent = model_requests.get(session, request_id)
    options = model_requests.body_of(sent)
    prompts = [Block("system", _text(options.pop(key))) for key in PROMPT_FIELDS if key in options]
    keys = [key for key, value in options.items() if model_requests.is_history(key, value)]
    history = [each for key in keys for each in options.pop(key)]
    tools = options.pop("tools") if isinstance(options.get("tools"), list) else ()
    context = {
        "session": session,
        "sent": sent,
        "blocks": [*prompts, *(Block(_label(each), _text(each)) for each in history)],
        "tools": [Block(_tool_name(tool), _indented(tool)) for tool in tools],
        "options": _indented(options),
    }
    return render(request, "sessions/model_request.html", context)


def _label(message: Any) -> str:
    return str(message.get("role") or message.get("type")) if isinstance(message, dict) else "text"


def _tool_name(tool: Any) -> str:
    described = tool.get("function", tool) if isinstance(tool, dict) else {}
    if not isinstance(described, dict):
        return "tool"
    return str(described.get("name") or described.get("type") or "tool")


def _text(message: Any) -> str:
    return cut("\n\n".join(_paragraphs(message)), SHOWN_CHARS, "; the JSON has the rest")


def _paragraphs(value: Any) -> Iterator[str]:
    """A message's text as text, and whatever else it has as JSON, in any of the wire formats."""
    if isinstance(value, list):
        for each in value:
            yield from _paragraphs(each)
    elif isinstance(value, dict):
        text_key = "output" if "output" in value else "text" if "text" in value else "content"
        if other := {k: v for k, v in value.items() if k not in _MARKUP and k != text_key}:
            yield _indented(other)
        yield from _paragraphs(value.get(text_key))
    elif value is not None:
        yield str(value)


def _indented(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2)
