"""Turns the contents of a stream into an `Answer`, with its cost and how it ended."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from omnigent.core.ids import new_id
from omnigent.core.text import Json, to_json
from runners.harnesses.base import Answer, Ending, Message, Native, Output, Request, ToolCall
from runners.harnesses.models import markup
from runners.harnesses.models.endpoint import Endpoint
from runners.harnesses.models.preparation import Prepared, quirks_at
from sessions_app.models.usage import TokenUsage
from sessions_app.providers.prices import given_price, priced, server_pays

NOTES: dict[Ending, str] = {
    "cut_off": "[The answer was cut off at the model's limit of output tokens.]",
    "refused": "[The provider refused to give this answer.]",
    "paused": "[The provider paused its search too often, and the answer is unfinished.]",
    "broken": "[The provider stopped before the answer was finished.]",
    "unknown": "[The provider did not say that this answer is finished.]",
    "unparsed_call": "[This tool call was written as text, so it did not run.]",
}
# Every API's finish reasons, in lower case. Gemini adds a detail after a colon.
ENDINGS: dict[str, Ending] = {
    **dict.fromkeys(("stop", "end_turn", "stop_sequence", "eos", "eos_token"), "whole"),
    **dict.fromkeys(("completed", "tool_calls", "tool_use", "function_call"), "whole"),
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_length"), "cut_off"),
    **dict.fromkeys(("model_context_window_exceeded", "reasoning_deadline_exceeded"), "cut_off"),
    **dict.fromkeys(("content_filter", "refusal", "safety", "recitation", "sensitive"), "refused"),
    **dict.fromkeys(("function_call_filter", "malformed_function_call"), "broken"),
    **dict.fromkeys(("abort", "insufficient_system_resource"), "broken"),
    "schema_enforcement_failed": "refused",
    "pause_turn": "paused",
}


class Tokens(NamedTuple):
    """Usage as a provider reported it, so any value may be missing or invalid."""

    input: Any = 0  # Including the cached ones.
    output: Any = 0
    cache_read: Any = 0
    cache_write: Any = 0
    total: Any = 0
    cache_write_1h: Any = 0
    web_searches: Any = 0
    cost: Any = None


@dataclass(frozen=True)
class Reply:
    """The parsed contents of one stream."""

    output: Sequence[Output]
    tokens: Tokens
    ending: Ending
    sources: Mapping[str, str] = field(default_factory=dict)  # Titles of cited pages, by URL.


def ending_of(reason: Any) -> Ending:
    return ENDINGS.get(str(reason).partition(":")[0].strip().lower(), "unknown")


def tool_call(
    call_id: str | None, name: str, arguments: Any, extra: Json | None = None
) -> ToolCall:
    """Compatible servers leave out the id, and send arguments as nothing or as an object."""
    if not isinstance(arguments, str):
        arguments = to_json(arguments or {})
    call_id = str(call_id or f"call_{new_id()}")
    return ToolCall(call_id, str(name), arguments.strip() or "{}", extra or {})


def cited_pages(citations: Any) -> dict[str, str]:
    """Reads Anthropic's citations and OpenAI's annotations, in which the page may be nested."""
    pages = [each.get("url_citation") or each for each in citations or ()]
    return {str(page["url"]): str(page.get("title") or "") for page in pages if page.get("url")}


def build_answer(call: Prepared, reply: Reply, usage: TokenUsage | None = None) -> Answer:
    output, ending = list(reply.output), reply.ending
    if call.quirks.leaks_markup:
        output = _with_thinking_split(output)
        texts = [item.text for item in output if isinstance(item, Message)]
        has_calls = any(isinstance(item, ToolCall) for item in output)
        may_call = ending == "whole" and call.request.tools and not has_calls
        if may_call and markup.has_unparsed_call("".join(texts), call.tool_names):
            ending = "unparsed_call"
    if call.request.list_sources and (sources := _source_list(output, reply.sources)):
        output = _with_note(output, sources)
    if ending in ("refused", "broken"):
        output = [item for item in output if isinstance(item, Message)]
    elif ending == "cut_off" and output and getattr(output[-1], "arguments", "") == "{}":
        output.pop()  # Cut before its arguments began: it would look whole, and be run.
    if ending != "whole":
        output = _with_note(output, NOTES[ending])
    elif all(isinstance(item, Native) for item in output):
        output = []  # Providers refuse reasoning that is sent back with nothing after it.
    output = [
        replace(item, name=call.tool_names.get(item.name, item.name))
        if isinstance(item, ToolCall)
        else item
        for item in output
    ]
    usage = usage or priced_usage(call.request, call.endpoint, reply.tokens)
    return Answer(output, usage, ending, call.omitted)


def priced_usage(request: Request, endpoint: Endpoint, tokens: Tokens) -> TokenUsage:
    read, written, cache_read, cache_write, total, for_an_hour, searches = map(_count, tokens[:-1])
    if read:  # Gemini reports its thinking only in the total, and bills it as output.
        written = max(written, total - read)
    model = request.executor.model or ""
    usage = TokenUsage(endpoint.provider, model, read, written, cache_read, cache_write)
    is_amount = isinstance(tokens.cost, int | float) and 0 <= tokens.cost < math.inf
    is_reported = is_amount and quirks_at(request, endpoint).reports_cost
    if is_reported and not given_price(request.executor, model):
        return replace(
            usage, cost_usd=float(tokens.cost), server_pays=server_pays(request.executor)
        )
    return priced(request.executor, usage, cache_write_1h=for_an_hour, web_searches=searches)


def _count(reported: Any) -> int:
    """Treat an invalid count as 0 rather than lose the answer."""
    return int(reported) if isinstance(reported, int | float) and 0 <= reported < 2**31 else 0


def _with_thinking_split(output: list[Output]) -> list[Output]:
    for at, item in enumerate(output):
        if isinstance(item, Message):
            thinking, text = markup.split_thinking(item.text)
            # It has no origin, so it is never replayed.
            reasoning = [Native("reasoning", "", {}, thinking)] if thinking else []
            rest = [Message("assistant", [text])] if text.strip() else []
            return [*output[:at], *reasoning, *rest, *output[at + 1 :]]
    return output


def _source_list(output: list[Output], sources: Mapping[str, str]) -> str:
    text = "".join(item.text for item in output if isinstance(item, Message))
    lines = [
        " ".join(["-", *title.split(), *url.split()])
        for url, title in sources.items()
        if url not in text
    ]
    return "\n".join(["Sources:", *lines]) if lines else ""


def _with_note(output: list[Output], note: str) -> list[Output]:
    for at, item in reversed(list(enumerate(output))):
        if isinstance(item, Message):
            return [
                *output[:at],
                Message("assistant", [f"{item.text}\n\n{note}"]),
                *output[at + 1 :],
            ]
    calls = [item for item in output if isinstance(item, ToolCall)]
    others = [item for item in output if not isinstance(item, ToolCall)]
    return [*others, Message("assistant", [note]), *calls]
