"""Adapts a request to the names, ids and schemas that its provider accepts."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from urllib.parse import urlsplit

from runners.harnesses import recovery, tool_schemas
from runners.harnesses.base import (
    Entry,
    Message,
    Native,
    Omission,
    Request,
    ToolCall,
    ToolOutput,
    ToolSchema,
    with_call_id,
)
from runners.harnesses.models.endpoint import Endpoint, Vendor, endpoint_for
from runners.harnesses.quirks import ANTHROPIC_IDS, Quirks, quirks_for

TOOL_NAME = r"[A-Za-z_][A-Za-z0-9_-]{0,63}"  # What every provider accepts.
OPENING = "[The conversation starts here.]"


@dataclass(frozen=True)
class Prepared:
    """A request that is ready to be written in a wire format."""

    request: Request
    endpoint: Endpoint
    path: str
    quirks: Quirks
    tool_names: dict[str, str]  # The real name of each tool, by the name that is sent.
    omitted: Sequence[Omission]

    @property
    def origin(self) -> str:
        """Reasoning and provider fields are replayed only to the origin that wrote them."""
        return f"{self.endpoint.provider}{self.path} {self.request.executor.model}"


def prepare(request: Request, vendor: Vendor, path: str) -> Prepared:
    endpoint = endpoint_for(request.executor, vendor, request.trusted)
    quirks = quirks_at(request, endpoint)
    tools, omitted = _tools(request, quirks)
    call_id = ANTHROPIC_IDS if vendor == "anthropic" else quirks.call_id
    adapted = replace(
        request,
        instructions=recovery.with_tool_notes(request.instructions, omitted),
        history=_history(request.history, call_id),
        tools=tools,
    )
    names = {_valid_name(tool.name): tool.name for tool in request.tools}
    return Prepared(adapted, endpoint, path, quirks, names, omitted)


def quirks_at(request: Request, endpoint: Endpoint) -> Quirks:
    host = urlsplit(endpoint.url).hostname or ""
    return quirks_for(request.executor.model, host, endpoint.provider)


def _tools(request: Request, quirks: Quirks) -> tuple[list[ToolSchema], list[Omission]]:
    tools, omitted = [], []
    others = sum(not tool.built_in for tool in request.tools)
    room = others if quirks.max_tools is None else quirks.max_tools - (len(request.tools) - others)
    for tool in request.tools:
        try:
            schema = tool_schemas.normalize(tool.parameters)
            for name in schema["properties"]:
                if not re.fullmatch(quirks.argument_name, name):
                    raise ValueError(f"the model does not accept an argument named {name[:80]!r}")
            if not tool.built_in and (room := room - 1) < 0:
                raise ValueError(f"the model accepts at most {quirks.max_tools} tools")
        except ValueError as error:
            omitted.append(recovery.tool_omission(request, tool, f"{error}."))
        else:
            tools.append(replace(tool, name=_valid_name(tool.name), parameters=schema))
    return tools, omitted


def _history(history: Sequence[Entry], call_id: str) -> list[Entry]:
    entries: list[Entry] = []
    for entry in reversed(list(_valid_entries(history, call_id))):
        # Providers refuse reasoning that no text or call follows.
        if not isinstance(entry, Native) or (entries and _is_models(entries[-1])):
            entries.append(entry)
    entries.reverse()
    if not entries or _is_models(entries[0]):
        entries.insert(0, Message("user", [OPENING]))
    return entries


def _valid_entries(history: Sequence[Entry], pattern: str) -> Iterator[Entry]:
    matches = re.compile(pattern).fullmatch

    def valid_id(call_id: str) -> str:
        return call_id if matches(call_id) else _digest(call_id)

    for entry in history:
        match entry:
            case Message() if len(entry.parts) == 1 and entry.text.strip():
                yield entry
            case ToolCall():
                call, name = with_call_id(entry, valid_id(entry.call_id)), _valid_name(entry.name)
                yield call if call.name == name else replace(call, name=name)
            case ToolOutput():
                yield with_call_id(entry, valid_id(entry.call_id))
            case Message():
                given = entry.parts if entry.role == "user" else [entry.text]
                if parts := [part for part in given if not isinstance(part, str) or part.strip()]:
                    yield replace(entry, parts=parts)
            case _:
                yield entry


def _is_models(entry: Entry) -> bool:
    return not isinstance(entry, ToolOutput) and getattr(entry, "role", "") != "user"


@lru_cache(maxsize=1024)
def _valid_name(name: str) -> str:
    if re.fullmatch(TOOL_NAME, name):
        return name
    stem = re.sub(r"^(?![A-Za-z_])|[^A-Za-z0-9_-]", "_", name)
    return f"{stem[:54]}_{_digest(name)}"


def _digest(text: str) -> str:
    """Nine letters and digits, which is a valid call id everywhere."""
    return hashlib.sha256(text.encode()).hexdigest()[:9]
