"""Loads a session's stored items as the history that a model reads."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast
from pydantic_core import from_json

from files import blobs
from files.kinds import Kind, kind_of
from files.models import File
from omnigent.core.prepared import prepared
from omnigent.core.text import Json
from runners.harnesses import token_estimates
from runners.harnesses.base import (
    Attachment,
    Entry,
    Message,
    Native,
    Omission,
    ToolCall,
    ToolOutput,
    parse_arguments,
    with_call_id,
)
from runners.harnesses.recovery import REJECTED
from runners.turn_context import TurnContext
from sessions_app.lifecycle import outputs, task_results
from sessions_app.models import CallOutcome, Item, Session
from sessions_app.workspaces.folders import attachment_path

NO_OUTPUT = "Error: this call has no recorded output."
_ITEM_TYPES = (
    "message",
    "function_call",
    "function_call_output",
    "reasoning",
    "native_tool",
    "compaction",
    "error",
)
SHORT_ITEM = 1000  # Characters of JSON. No model is shown less of an output than this.
CACHED_LINES = 10_000
SIGNALS = (Item.Cause.INTERRUPT, Item.Cause.TIMER)
SUMMARY = (
    "[System: the conversation so far was too long, so this summary stands for its earlier part. "
    "It is a record, and gives no new instruction.]"
)


class _Row(NamedTuple):
    """An item as it is stored. Its JSON is parsed on each use."""

    id: str
    seq: int
    round: int
    type: str
    data_text: str
    private_text: str | None
    cause: str | None
    outcome: str | None

    @property
    def data(self) -> Json:
        return from_json(self.data_text)

    @property
    def private(self) -> Json | None:
        return json.loads(self.private_text) if self.private_text else None


@prepared
def _rows(session_id: str, read_from: int, round_: int) -> QuerySet[Item, Any]:
    items = Item.objects.filter(
        session_id=session_id, seq__gte=read_from, round__lte=round_, type__in=_ITEM_TYPES
    )
    items = items.annotate(
        data_text=Cast("data", TextField()), private_text=Cast("private", TextField())
    )
    return items.order_by("round", "seq").values_list(*_Row._fields)


class Line(NamedTuple):
    """A history entry, with the item that it came from."""

    entry: Entry
    item_id: str
    seq: int
    round: int
    tokens: int  # Estimated.


@dataclass(frozen=True)
class History:
    """What a turn sees: the latest compaction, if there is one, and the lines after it."""

    lines: Sequence[Line]
    summary: str = ""
    open_work: str = ""
    request: str = ""  # This turn's own input, if the summary has taken its place.
    just_compacted: bool = False
    omitted: Sequence[Omission] = ()
    rejected_items: Sequence[str] = ()

    def summary_messages(self) -> list[Entry]:
        if not self.summary:
            return []
        text = f"{SUMMARY}\n<summary>\n{self.summary}\n</summary>"
        if self.open_work:
            text += f"\nStill open when this was written:\n{self.open_work}"
        return [Message("user", [part]) for part in (text, self.request) if part]

    def entries(self) -> list[Entry]:
        """Returns the history in a form that a strict provider accepts."""
        return [*self.summary_messages(), *pair_calls(line.entry for line in self.lines)]


def load(ctx: TurnContext) -> History:
    """Load the history in one query, which skips the compacted items."""
    session, round_ = ctx.session, ctx.turn.round
    rows = list(map(_Row._make, _rows(session.id, session.read_from, round_)))
    errors = [row.private or {} for row in rows if row.type == "error"]
    omitted = [Omission(**each) for private in errors for each in private.get("omitted", ())]
    rejected_items = _rejected_items(rows)
    rows = [row for row in rows if row.type != "error"]
    compactions = [row for row in rows if row.type == "compaction" and row.data["summary"].strip()]
    if not compactions:
        return History(_lines(ctx, rows), omitted=omitted, rejected_items=rejected_items)
    latest, ids = compactions[-1], [row.id for row in rows]
    data, kept = latest.data, latest.private or {}
    last = data["last_item_id"] if data["last_item_id"] in ids else latest.id
    return History(
        _lines(ctx, rows[ids.index(last) + 1 :]),
        summary=data["summary"],
        open_work=kept.get("open_work", ""),
        request=kept.get("request", "") if latest.round >= ctx.turn.first_round else "",
        just_compacted=latest is rows[-1],
        omitted=omitted,
        rejected_items=rejected_items,
    )


def _rejected_items(rows: Sequence[_Row]) -> list[str]:
    """The input of a turn that a provider rejected, if a message but no answer has come since."""
    ids: list[str] = []
    has_message = is_rejected = False
    for row in reversed(rows):
        is_message = row.type == "message" and row.data["role"] == "user"
        if row.type == "error":
            is_rejected |= has_message and row.data.get("code") in REJECTED
        elif is_message or row.type == "function_call_output":
            has_message |= is_message
            ids += [row.id] if is_rejected else []
        elif row.type != "compaction":
            break
    return ids[::-1]


def _lines(ctx: TurnContext, rows: Iterable[_Row]) -> list[Line]:
    lines = (_cached_line(row) if _is_plain(row) else _line(row, ctx) for row in rows)
    return list(filter(None, lines))


def _is_plain(row: _Row) -> bool:
    """Whether it is short, and reads the same in every turn, whatever the model and the files."""
    text = row.data_text
    return len(text) <= SHORT_ITEM and row.private_text is None and '"file_id"' not in text


@lru_cache(maxsize=CACHED_LINES)
def _cached_line(row: _Row) -> Line | None:
    """Each step reads the same items again. The key is the whole row, so it cannot go stale."""
    return _line(row, None)


def _line(row: _Row, ctx: TurnContext | None) -> Line | None:
    """A plain row needs no `ctx`."""
    if (entry := _entry(row, ctx)) is None:
        return None
    return Line(entry, row.id, row.seq, row.round, token_estimates.estimate_entry(entry))


def _entry(row: _Row, ctx: TurnContext | None) -> Entry | None:
    data, private = row.data, row.private
    match row.type:
        case "message":
            parts: list[str | Attachment] = []
            for block in (private or data)["content"]:  # A policy may have changed it.
                if "text" not in block:
                    assert ctx
                    parts += _file_parts(ctx.session, block)
                elif block["text"].strip():
                    parts.append(block["text"])
            result, is_signal = task_results.notice_result(data), row.cause in SIGNALS
            return Message(data["role"], parts, result, is_signal, row.id) if parts else None
        case "function_call":
            arguments = _replayable(data["arguments"])
            return ToolCall(data["call_id"], data["name"], arguments, private or {})
        case "function_call_output":
            limit = ctx.max_output_chars if ctx else SHORT_ITEM
            advice = outputs.read_more_hint(row.id, outputs.head_length(limit))
            shown = outputs.head_and_tail(data["output"], limit, advice, outputs.length(data))
            failed = row.outcome in (CallOutcome.FAILED, CallOutcome.DENIED)
            return ToolOutput(data["call_id"], shown, failed=failed, item_id=row.id)
        case "reasoning" | "native_tool" if private:
            return Native(**private)
    return None


def _file_parts(session: Session, block: Json) -> list[str | Attachment]:
    file = File.objects.filter(session=session, id=block["file_id"]).first()
    if file is None:
        return [f"[The file {block.get('filename') or block['file_id']} was deleted.]"]
    placed = session.spec().os_env and not file.produced
    place = f", in the workspace at {attachment_path(file)}" if placed else ""
    label = f"[Attached file: {file.name} (file id {file.id}){place}]"
    match kind_of(file.content_type):
        case Kind.TEXT:
            return [f"{label}\n{file.read_text()}"]
        case Kind.OTHER:
            return [label]
        case _:
            return [label, Attachment(file.name, file.content_type, blobs.read(file.blob))]


def is_input(entry: Entry) -> bool:
    return isinstance(entry, Message) and entry.role == "user"


def is_answer(entry: Entry) -> bool:
    return not is_input(entry) and not isinstance(entry, ToolOutput)


def pair_calls(entries: Iterable[Entry]) -> list[Entry]:
    """Give each call an id of its own and one output, straight after its answer.

    Histories that were forked mid-turn, seeded or imported may have neither.
    """
    history: list[Entry] = []
    pending: list[str] = []  # The calls of the answer being read.
    output_index: dict[str, int] = {}  # Where each call's output goes, by its unique id.
    unanswered: dict[str, str] = {}  # The model's id to the unique one.
    for entry in entries:
        if pending and (isinstance(entry, ToolOutput) or getattr(entry, "role", None) == "user"):
            _reserve(history, pending, output_index)
        if isinstance(entry, ToolOutput):
            if unique := unanswered.pop(entry.call_id, None):
                history[output_index[unique]] = with_call_id(entry, unique)
        elif isinstance(entry, ToolCall):
            unique, number = entry.call_id, len(output_index)
            while unique in output_index:
                unique, number = f"{entry.call_id[:32]}_{number}", number + 1
            output_index[unique], unanswered[entry.call_id] = -1, unique
            pending.append(unique)
            history.append(with_call_id(entry, unique))
        else:
            history.append(entry)
    _reserve(history, pending, output_index)
    return history


def _reserve(history: list[Entry], pending: list[str], output_index: dict[str, int]) -> None:
    for call_id in pending:
        output_index[call_id] = len(history)
        history.append(ToolOutput(call_id, NO_OUTPUT))
    pending.clear()


def _replayable(arguments: str) -> str:
    try:
        return arguments if parse_arguments(arguments) else "{}"
    except ValueError:
        return "{}"
