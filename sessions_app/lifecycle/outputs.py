"""Long tool outputs: stored whole, and shown by their beginning and their end."""

from collections.abc import Iterable

from django.db.models.functions import Substr

from omnigent.core.text import Json, cut
from sessions_app.models import Item, WholeOutput

READER = "sys_read_output"
MAX_OUTPUT = 32_000_000  # Characters. The rest of a longer output is dropped.
MAX_INLINE = 100_000  # In an item, and so in events and snapshots.


def bounded(output: str) -> str:
    return cut(output, MAX_OUTPUT, f"; only the first {MAX_OUTPUT} are kept")


def read_more_hint(output_id: str, offset: int) -> str:
    return f"; read on with {READER}(output_id={output_id}, offset={offset})"


def head_length(limit: int) -> int:
    return limit - limit // 4


def head_and_tail(text: str, limit: int, advice: str = "", total: int | None = None) -> str:
    """`text` without its middle. `total` is the original length, if it was cut before."""
    total = total or len(text)
    if total <= limit:
        return text
    head, tail = text[: head_length(limit)], text[len(text) - limit // 4 :]
    return f"{head}\n...[truncated {total - limit} chars{advice}]...\n{tail}"


def item_data(call_id: str, output: str) -> Json:
    data: Json = {"call_id": call_id, "output": head_and_tail(output, MAX_INLINE)}
    return data | ({"total_chars": len(output)} if len(output) > MAX_INLINE else {})


def store_full_text(outputs: Iterable[tuple[Item, str]]) -> None:
    """Store each output that its item holds only in part."""
    # By id: given the item, the two would refer to each other, and stay until the collector runs.
    long = [(item.pk, text) for item, text in outputs if len(text) > MAX_INLINE]
    if long:
        WholeOutput.objects.bulk_create(WholeOutput(item_id=key, text=text) for key, text in long)


def length(data: Json) -> int:
    return data.get("total_chars") or len(data["output"])


def read(item_id: str, data: Json, offset: int = 0, limit: int = 2 * MAX_OUTPUT) -> str:
    """Part of an item's full output."""
    if "total_chars" not in data:
        return data["output"][offset : offset + limit]
    stretch = Substr("text", min(offset, length(data)) + 1, limit)
    return WholeOutput.objects.values_list(stretch, flat=True).get(item__id=item_id)


def with_full_text(rows: list[Json]) -> list[Json]:
    """As many of these item rows as fit in one API response, each with its full output."""
    room = MAX_OUTPUT
    for number, row in enumerate(rows):
        if "total_chars" in row["data"]:
            room -= row["data"]["total_chars"]
            if room < 0 and number:
                return rows[:number]
            row["data"]["output"] = read(row["id"], row["data"])
    return rows
