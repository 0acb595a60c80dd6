"""Token estimates for text that no provider has counted yet."""

from collections.abc import Iterable

from omnigent.core.text import to_json
from runners.harnesses.base import Entry, Message, Request, ToolCall, ToolOutput

BYTES_PER_TOKEN = 4
PER_ENTRY = 4
PER_ATTACHMENT = 1600


def estimate_text(text: str) -> int:
    return (len(text) if text.isascii() else len(text.encode())) // BYTES_PER_TOKEN


def estimate_entry(entry: Entry) -> int:
    match entry:
        case Message():
            size = PER_ENTRY
            for part in entry.parts:
                size += estimate_text(part) if isinstance(part, str) else PER_ATTACHMENT
            return size
        case ToolCall(arguments=text) | ToolOutput(output=text):
            return PER_ENTRY + estimate_text(text)
    return PER_ENTRY + estimate_text(entry.summary)


def estimate_history(entries: Iterable[Entry]) -> int:
    return sum(map(estimate_entry, entries))


def estimate_request(request: Request) -> int:
    tools = to_json([(tool.name, tool.description, tool.parameters) for tool in request.tools])
    return estimate_text(request.instructions + tools) + estimate_history(request.history)


def max_output_chars(window: int) -> int:
    """The most characters that one output or summary may have: an eighth of the window."""
    return max(window * BYTES_PER_TOKEN // 8, 1000)
