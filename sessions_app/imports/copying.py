"""Copies one transcript into its session in batches, so that memory use stays constant."""

import hashlib
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from datetime import datetime

from django.utils import timezone

from omnigent.core.text import Json, clean, to_json
from sessions_app.coordination import backfill
from sessions_app.imports import claude, codex
from sessions_app.imports.discovery import Transcript
from sessions_app.imports.records import Entry, ModelCall, Reader, Record, get_str, time_of
from sessions_app.lifecycle.transactions import locked
from sessions_app.models import Item, Session, Usage

BATCH_ROWS = 500
BATCH_BYTES = 4 << 20
READERS: dict[str, Callable[..., Reader]] = {"claude": claude.Reader, "codex": codex.Reader}


class Copier:
    """Derives ids from the rows, so a repeated or interrupted copy adds only what is missing."""

    def __init__(self, transcript: Transcript, session: Session) -> None:
        self.source, self.session = transcript.source, session
        self.reader = READERS[transcript.header.provider](transcript.header)
        self.added = 0
        self.skipped: Counter[str] = Counter()
        self.status: str | None = None
        self.error: Json | None = None  # Set if the transcript ends with an error.
        self.model: str | None = None
        self.first_at: datetime | None = None
        self.last_at: datetime | None = None  # Of the latest item.
        self._at: datetime | None = None  # Of the latest row.
        self._items: dict[str, Item] = {}
        self._usage: dict[str, Usage] = {}
        self._bytes = 0
        self._previous_id = self._input_id = ""

    def run(self, advance: Callable[[int], object]) -> None:
        def count(size: int) -> None:
            self._bytes += size
            advance(size)

        for number, row in enumerate(self.source.rows(count)):
            self._add_row(row, number)
            if len(self._items) + len(self._usage) >= BATCH_ROWS or self._bytes >= BATCH_BYTES:
                self._store()
        self._store()

    def _add_row(self, row: Json, number: int) -> None:
        records = [record for record in self.reader.read(row) if _is_complete(record)]
        if not records:
            kind = get_str(row, "type", 40) or "untyped"
            self.skipped[kind if kind in self.skipped or len(self.skipped) < 100 else "other"] += 1
            return
        at = self._at = time_of(row) or self._at or timezone.now()
        for index, record in enumerate(records):
            if isinstance(record, Entry):
                self._add_item(record, get_str(row, "uuid") or number, index, at)
            elif isinstance(record, ModelCall):
                self._add_usage(record, number, at)
            else:
                self.status = record.status

    def _add_item(self, entry: Entry, row_key: str | int, index: int, at: datetime) -> None:
        data = clean(entry.data)
        # A line's number alone does not tell two files apart.
        item_id = _id(self.session.id, row_key, index, isinstance(row_key, int) and data)
        if entry.type == "compaction":
            data["last_item_id"] = self._previous_id
        failed = entry.type == "error"
        self.error = {"code": data["code"], "message": data["message"][:4000]} if failed else None
        is_input = data.get("role") == "user"
        self._previous_id, self._input_id = item_id, item_id if is_input else self._input_id
        response_id = f"{'turn' if is_input else 'resp'}_{self._input_id or self.session.id}"
        item = Item(
            id=item_id,
            response_id=response_id,
            type=entry.type,
            outcome=entry.outcome,
            data=data,
            created_at=at,
        )
        self._items.setdefault(item_id, item)
        self.first_at, self.last_at = min(self.first_at or at, at), max(self.last_at or at, at)

    def _add_usage(self, call: ModelCall, number: int, at: datetime) -> None:
        key = _id(self.session.root_id, call.key or (self.session.id, number))
        self.model = call.spend.model
        self._usage[key] = Usage(
            source_key=key,
            response_id=f"resp_{self._input_id or self.session.id}",
            started_at=at,
            finished_at=at,
            **asdict(call.spend),
        )

    def _store(self) -> None:
        if self._items or self._usage:
            with locked(self.session.root_id) as tree:
                session = tree.session(self.session.id)
                self.added += backfill.add_items(tree, session, list(self._items.values()))
                backfill.add_usage(tree, session, self._usage)
        self._items, self._usage, self._bytes = {}, {}, 0


def _is_complete(record: Record) -> bool:
    """A call or an output is useless without the id that pairs them."""
    return not isinstance(record, Entry) or "" not in map(record.data.get, ("call_id", "name"))


def _id(*parts: object) -> str:
    return hashlib.sha256(to_json(parts).encode(errors="replace")).hexdigest()[:32]
