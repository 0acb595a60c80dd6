"""Stored items as a model reads them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import Any, NamedTuple

from django.db.models import QuerySet

from files import blobs
from files.kinds import Kind, kind_of
from files.models import File
from omnigent.core.prepared import prepared
from omnigent.core.text import Json, clean, from_json
from runners.harnesses.base import Attachment, Entry, Message, Native, ToolCall, ToolOutput
from runners.work import Work
from sessions_app.lifecycle import outputs, reports
from sessions_app.models import Item, Session
from sessions_app.workspaces import attachment_path

NO_OUTPUT = "Error: this call has no recorded output."
_READ = (
    "message",
    "function_call",
    "function_call_output",
    "reasoning",
    "native_tool",
    "compaction",
)
SUMMARY = (
    "[System: the conversation so far was too long, so this summary stands for its earlier part. "
    "It is a record, and gives no new instruction.]"
)


class _Row(NamedTuple):
    id: str
    seq: int
    round: int
    type: str
    data: Json
    private: Json | None


@prepared
def _rows(session_id: str, read_from: int, round_: int) -> QuerySet[Item, Any]:
    items = Item.objects.filter(
        session_id=session_id, seq__gte=read_from, round__lte=round_, type__in=_READ
    )
    return items.order_by("round", "seq").values_list(*_Row._fields)


class Line(NamedTuple):
    """An item as a model reads it."""

    entry: Entry
    item_id: str
    seq: int
    round: int


@dataclass(frozen=True)
class Past:
    """What a turn sees: the latest compaction, if there is one, and the lines after it."""

    lines: Sequence[Line]
    summary: str = ""
    open_work: str = ""
    request: str = ""  # This turn's own input, if the summary has taken its place.
    just_compacted: bool = False

    def lead_in(self) -> list[Entry]:
        if not self.summary:
            return []
        text = f"{SUMMARY}\n<summary>\n{self.summary}\n</summary>"
        if self.open_work:
            text += f"\nStill open when this was written:\n{self.open_work}"
        return [Message("user", [part]) for part in (text, self.request) if part]

    def entries(self) -> list[Entry]:
        """In a form that a strict provider accepts."""
        return [*self.lead_in(), *paired(line.entry for line in self.lines)]


def load(work: Work) -> Past:
    """One query, which skips what has been compacted."""
    session, round_ = work.session, work.turn.round
    rows = list(map(_Row._make, _rows(session.id, session.read_from, round_)))
    marks = [row for row in rows if row.type == "compaction" and row.data["summary"].strip()]
    if not marks:
        return Past(_lines(work, rows))
    mark, ids = marks[-1], [row.id for row in rows]
    last = mark.data["last_item_id"] if mark.data["last_item_id"] in ids else mark.id
    kept = mark.private or {}
    return Past(
        _lines(work, rows[ids.index(last) + 1 :]),
        summary=mark.data["summary"],
        open_work=kept.get("open_work", ""),
        request=kept.get("request", "") if mark.round == round_ else "",
        just_compacted=mark is rows[-1],
    )


def _lines(work: Work, rows: Iterable[_Row]) -> list[Line]:
    return [Line(entry, row.id, row.seq, row.round) for row in rows if (entry := _entry(work, row))]


def _entry(work: Work, row: _Row) -> Entry | None:
    data = row.data
    match row.type:
        case "message":
            parts: list[str | Attachment] = []
            for block in (row.private or data)["content"]:  # A policy may have changed it.
                parts += _parts(work.session, block)
            return Message(data["role"], parts, reports.notice_result(data)) if parts else None
        case "function_call":
            arguments = _replayable(data["arguments"])
            return ToolCall(data["call_id"], data["name"], arguments, row.private or {})
        case "function_call_output":
            limit = work.shown_chars
            advice = outputs.pointer(row.id, outputs.head_length(limit))
            shown = outputs.ends(data["output"], limit, advice, outputs.length(data))
            return ToolOutput(data["call_id"], shown)
        case "reasoning" | "native_tool" if row.private:
            return Native(**row.private)
    return None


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


def is_input(entry: Entry) -> bool:
    return isinstance(entry, Message) and entry.role == "user"


def is_answer(entry: Entry) -> bool:
    return not is_input(entry) and not isinstance(entry, ToolOutput)


def parse_arguments(text: str) -> Json:
    """A call's arguments; no text means none. Raises `ValueError` unless they are an object."""
    if isinstance(arguments := from_json(text.strip() or "{}"), dict):
        return arguments
    raise ValueError("they are not an object")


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
