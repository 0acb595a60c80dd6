"""Estimates of how many tokens a model will count, for what no provider has counted yet."""

from collections.abc import Iterable

from runners.harnesses.base import Entry, Message, ToolCall, ToolOutput

BYTES_PER_TOKEN = 4
PER_ENTRY = 4
PER_ATTACHMENT = 1600


def of_text(text: str) -> int:
    return (len(text) if text.isascii() else len(text.encode())) // BYTES_PER_TOKEN


def of_entry(entry: Entry) -> int:
    match entry:
        case Message():
            sizes = (of_text(p) if isinstance(p, str) else PER_ATTACHMENT for p in entry.parts)
            return PER_ENTRY + sum(sizes)
        case ToolCall(arguments=text) | ToolOutput(output=text):
            return PER_ENTRY + of_text(text)
    return PER_ENTRY + of_text(entry.summary)


def of_history(entries: Iterable[Entry]) -> int:
    return sum(map(of_entry, entries))


def share_in_chars(window: int) -> int:
    """The most that one output or summary may take of a window: an eighth."""
    return max(window * BYTES_PER_TOKEN // 8, 1000)
