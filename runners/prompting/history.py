"""Loads a session's stored items as the history that a model reads."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import Any, NamedTuple

from django.db.models import QuerySet

from files import blobs
from files.kinds import Kind, kind_of
from files.models import File
from omnigent.core.prepared import prepared
from omnigent.core.text import Json
from runners.harnesses.base import (
    Attachment,
    Entry,
    Message,
    Native,
    Omission,
    ToolCall,
    ToolOutput,
    parse_arguments,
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
SIGNALS = (Item.Cause.INTERRUPT, Item.Cause.TIMER)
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
    cause: str | None
    outcome: str | None


@prepared
def _rows(session_id: str, read_from: int, round_: int) -> QuerySet[Item, Any]:
    items = Item.objects.filter(
        session_id=session_id, seq__gte=read_from, round__lte=round_, type__in=_ITEM_TYPES
    )
    return items.order_by("round", "seq").values_list(*_Row._fields)


class Line(NamedTuple):
    """A history entry, with the item that it came from."""

    entry: Entry
    item_id: str
    seq: int
    round: int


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
    errors = [row.private for row in rows if row.type == "error" and row.private]
    omitted = [Omission(**each) for private in errors for each in private.get("omitted", ())]
    rejected_items = _rejected_items(rows)
    rows = [row for row in rows if row.type != "error"]
    compactions = [row for row in rows if row.type == "compaction" and row.data["summary"].strip()]
    if not compactions:
        return History(_lines(ctx, rows), omitted=omitted, rejected_items=rejected_items)
    latest, ids = compactions[-1], [row.id for row in rows]
    last = latest.data["last_item_id"] if latest.data["last_item_id"] in ids else latest.id
    kept = latest.private or {}
    return History(
        _lines(ctx, rows[ids.index(last) + 1 :]),
        summary=latest.data["summary"],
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
    return [Line(entry, row.id, row.seq, row.round) for row in rows if (entry := _entry(ctx, row))]


def _entry(ctx: TurnContext, row: _Row) -> Entry | None:
    data = row.data
    match row.type:
        case "message":
            parts: list[str | Attachment] = []
            for block in (row.private or data)["content"]:  # A policy may have changed it.
                parts += _parts(ctx.session, block)
            result, is_signal = task_results.notice_result(data), row.cause in SIGNALS
            return Message(data["role"], parts, result, is_signal, row.id) if parts else None
        case "function_call":
            arguments = _replayable(data["arguments"])
            return ToolCall(data["call_id"], data["name"], arguments, row.private or {})
        case "function_call_output":
            limit = ctx.max_output_chars
            advice = outputs.read_more_hint(row.id, outputs.head_length(limit))
            shown = outputs.head_and_tail(data["output"], limit, advice, outputs.length(data))
            failed = row.outcome in (CallOutcome.FAILED, CallOutcome.DENIED)
            return ToolOutput(data["call_id"], shown, failed=failed, item_id=row.id)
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
                history[output_index[unique]] = replace(entry, call_id=unique)
        elif isinstance(entry, ToolCall):
            spare = (f"{entry.call_id[:32]}_{number}" for number in count(len(output_index)))
            unique = next(
                name for name in chain([entry.call_id], spare) if name not in output_index
            )
            output_index[unique], unanswered[entry.call_id] = -1, unique
            pending.append(unique)
            history.append(replace(entry, call_id=unique))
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
