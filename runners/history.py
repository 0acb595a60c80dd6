"""Stored items to what a model reads, and a model's answer to items."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, count

from files import blobs
from files.kinds import Kind, kind_of
from files.models import File
from omnigent.core.ids import new_id
from omnigent.core.text import Json, clean
from runners.harnesses.base import Answer, Attachment, Entry, Message, Native, ToolCall, ToolOutput
from sessions_app import content
from sessions_app.lifecycle import reports
from sessions_app.lifecycle.answers import Draft
from sessions_app.models import Item, Session
from sessions_app.workspaces import attachment_path

NO_OUTPUT = "Error: this call has no recorded output."
_READ = ("message", "function_call", "function_call_output", "reasoning", "native_tool")


def load(session: Session, round_: int) -> list[Entry]:
    """What the turn of this round sees, in a form that a strict provider accepts."""
    items = Item.objects.filter(session=session, round__lte=round_, type__in=_READ)
    rows = items.order_by("round", "seq").values_list("type", "data", "private")
    return paired(entry for row in rows if (entry := _entry(session, *row)))


def _entry(session: Session, type_: str, data: Json, private: Json | None) -> Entry | None:
    if type_ == "message":
        blocks = (private or data)["content"]  # A policy may have changed what the model reads.
        parts = [part for block in blocks for part in _parts(session, block)]
        return Message(data["role"], parts, reports.notice_result(data)) if parts else None
    if type_ == "function_call":
        return ToolCall(
            data["call_id"], data["name"], _replayable(data["arguments"]), private or {}
        )
    if type_ == "function_call_output":
        return ToolOutput(data["call_id"], data["output"])
    return Native(**private) if private else None


def _parts(session: Session, block: Json) -> list[str | Attachment]:
    if "text" in block:
        return [block["text"]] if block["text"].strip() else []
    file = File.objects.filter(session=session, id=block["file_id"]).first()
    if file is None:
        return [f"[The file {block.get('filename') or block['file_id']} was deleted.]"]
    placed = session.spec().os_env and not file.produced
    place = f", in the workspace at {attachment_path(file)}" if placed else ""
    label = f"[Attached file: {file.name} (file id {file.id}){place}]"
    match kind_of(file.content_type):
        case Kind.TEXT:
            return [f"{label}\n{clean(blobs.read(file.blob).decode('utf-8-sig', 'replace'))}"]
        case Kind.OTHER:
            return [label]
        case _:
            return [label, Attachment(file.name, file.content_type, blobs.read(file.blob))]


def parse_arguments(text: str) -> Json:
    """A call's arguments; no text means none. Raises `ValueError` unless they are an object."""
    try:
        arguments = json.loads(text.strip() or "{}", parse_constant=_no_constant)
        if isinstance(arguments, dict):
            return clean(arguments)
    except RecursionError:
        raise ValueError("they are nested too deeply") from None
    raise ValueError("they are not an object")


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


def _replayable(arguments: str) -> str:
    try:
        return arguments if parse_arguments(arguments) else "{}"
    except ValueError:
        return "{}"


def paired(entries: Iterable[Entry]) -> list[Entry]:
    """Give each call an id of its own and one output, straight after its answer.

    Histories that were forked mid-turn, seeded or imported may have neither.
    """
    history: list[Entry] = []
    due: list[str] = []  # The calls of the answer being read.
    places: dict[str, int] = {}  # Where each call's output goes, by its unique id.
    unanswered: dict[str, str] = {}  # The model's id to the unique one.
    for entry in entries:
        if due and (isinstance(entry, ToolOutput) or getattr(entry, "role", None) == "user"):
            _reserve(history, due, places)
        if isinstance(entry, ToolOutput):
            if unique := unanswered.pop(entry.call_id, None):
                history[places[unique]] = ToolOutput(unique, entry.output)
        elif isinstance(entry, ToolCall):
            spare = (f"{entry.call_id[:32]}_{number}" for number in count(len(places)))
            unique = next(name for name in chain([entry.call_id], spare) if name not in places)
            places[unique], unanswered[entry.call_id] = -1, unique
            due.append(unique)
            history.append(replace(entry, call_id=unique))
        else:
            history.append(entry)
    _reserve(history, due, places)
    return history


def _reserve(history: list[Entry], due: list[str], places: dict[str, int]) -> None:
    for call_id in due:
        places[call_id] = len(history)
        history.append(ToolOutput(call_id, NO_OUTPUT))
    due.clear()


def drafts(answer: Answer, agent_name: str) -> tuple[Sequence[Draft], str]:
    """The items that an answer becomes, and its text."""
    made, texts, call_ids = [], [], {""}
    for entry in answer.output:
        if isinstance(entry, Message):
            texts.append(clean(entry.text))
            made.append(Draft("message", content.assistant_message(texts[-1], agent_name)))
        elif isinstance(entry, ToolCall):
            call_id = f"call_{new_id()}" if entry.call_id in call_ids else entry.call_id
            call_ids.add(call_id)
            data = {
                "name": entry.name,
                "arguments": entry.arguments,
                "call_id": call_id,
                "model": agent_name,
            }
            made.append(Draft("function_call", clean(data), clean(entry.extra) or None))
        else:
            made.append(_native_draft(entry, agent_name))
    return made, "".join(texts)


def _native_draft(entry: Native, agent_name: str) -> Draft:
    private = {
        "kind": entry.kind,
        "origin": entry.origin,
        "payload": entry.payload,
        "summary": entry.summary,
    }
    if entry.kind == "native_tool":
        return Draft(entry.kind, clean({"item": entry.payload}), clean(private))
    summary = [{"type": "summary_text", "text": entry.summary}] if entry.summary else []
    return Draft(entry.kind, clean({"summary": summary, "model": agent_name}), clean(private))
