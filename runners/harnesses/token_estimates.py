"""Token estimates for text that no provider has counted yet."""

import re
from collections.abc import Iterable

from omnigent.core.text import Json, to_json
from runners.harnesses.base import Entry, Message, Request, ToolCall, ToolOutput, total_usage
from sessions_app.agents.spec import Executor
from sessions_app.models.usage import TokenUsage
from sessions_app.providers.prices import priced

BYTES_PER_TOKEN = 4
PER_ENTRY = 4
PER_ATTACHMENT = 1600
_ENCODED_FILE = re.compile(rf"(?<![\w+/])[\w+/]{{{PER_ATTACHMENT * BYTES_PER_TOKEN},}}", re.ASCII)
# The keys that lead to generated text in a stream's deltas, in all three wire formats.
_GENERATED_KEYS = {
    *("delta", "text", "content", "refusal", "thinking", "reasoning", "reasoning_content"),
    *("partial_json", "tool_calls", "function", "arguments"),
}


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


def estimate_json(body: object) -> int:
    """For a request or an answer in a provider's own format, where files are base64."""
    text, files = _ENCODED_FILE.subn("", to_json(body))
    return estimate_text(text) + files * PER_ATTACHMENT


def generated_bytes(event: Json) -> int:
    """The size of the text, reasoning and tool-call arguments that a stream's event adds."""
    return _generated_bytes([event.get("delta"), event.get("choices")])


def _generated_bytes(value: object) -> int:
    if isinstance(value, dict):
        value = [value[key] for key in value.keys() & _GENERATED_KEYS]
    if isinstance(value, list):
        return sum(map(_generated_bytes, value))
    return len(value.encode(errors="replace")) if isinstance(value, str) else 0


def estimated_usage(executor: Executor, input_tokens: int, output_tokens: int) -> TokenUsage:
    provider, model = executor.provider or executor.harness, executor.model or executor.harness
    usage = TokenUsage(provider, model, input_tokens, output_tokens, estimated=True)
    return priced(executor, usage)


def fill_in(
    executor: Executor, reported: TokenUsage, input_tokens: int, output_tokens: int
) -> TokenUsage:
    """Add these estimates to an incomplete report, where it lacks a count of its own."""
    if reported.cost_usd and not (reported.input_tokens or reported.output_tokens):
        return reported  # The provider has named the cost itself.
    # Anthropic's stream opens with a count of a few output tokens, and ends with the real one.
    has_output = reported.output_tokens * 2 >= output_tokens
    if reported.input_tokens and has_output:
        return reported
    missing = TokenUsage(
        reported.provider,
        reported.model,
        0 if reported.input_tokens else input_tokens,
        0 if has_output else output_tokens - reported.output_tokens,
        estimated=True,
    )
    return total_usage([reported, priced(executor, missing)])


def max_output_chars(window: int) -> int:
    """The most characters that one output or summary may have: an eighth of the window."""
    return max(window * BYTES_PER_TOKEN // 8, 1000)
