"""Anthropic's Messages API."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from omnigent.core.abort import Abort
from omnigent.core.text import Json, from_json
from runners.harnesses.base import (
    Answer,
    Attachment,
    Entry,
    Listener,
    Message,
    ModelError,
    Native,
    Output,
    Request,
    ToolCall,
    ToolOutput,
    total_usage,
)
from runners.harnesses.models import replies, transport
from runners.harnesses.models.attachments import is_image, to_base64
from runners.harnesses.models.preparation import Prepared, prepare
from runners.harnesses.models.replies import Reply, Tokens
from sessions_app.models.usage import TokenUsage

PATH = "/v1/messages"
MAX_PAUSES = 10
CACHED = {"cache_control": {"type": "ephemeral"}}
WEB_SEARCH = {"type": "web_search_20250305", "name": "web_search"}
BUDGETS = {"low": 2000, "medium": 8000, "high": 16000, "xhigh": 24000, "max": 28000}
# The current version of the API refuses these options, for every model.
SAMPLING, SAMPLING_VERSION = {"temperature", "top_p", "top_k"}, {"anthropic-version": "2023-06-01"}


def run(request: Request, listener: Listener, abort: Abort) -> Answer:
    call = prepare(request, "anthropic", PATH)
    headers = SAMPLING_VERSION if SAMPLING & request.executor.options.keys() else None
    output: list[Output] = []
    sources: dict[str, str] = {}
    usages: list[TokenUsage] = []
    for _ in range(MAX_PAUSES):  # The provider pauses a long search, to be asked to go on.
        if usages and request.meter:
            request.meter.before_request(request.executor, [usages.pop()])
        body = _body(call, output)
        try:
            reply = transport.stream_request(call, body, read, tokens, listener, abort, headers)
        except ModelError as error:
            error.failed_attempts += usages
            raise
        output += reply.output
        sources |= reply.sources
        usages.append(replies.priced_usage(request, call.endpoint, reply.tokens))
        if reply.ending != "paused":
            break
    whole = replace(reply, output=output, sources=sources)
    return replies.build_answer(call, whole, total_usage(usages))


def request_body(request: Request) -> Json:
    return _body(prepare(request, "anthropic", PATH), [])


def _body(call: Prepared, paused_output: list[Output]) -> Json:
    request, quirks = call.request, call.quirks
    body = transport.model_options(request, "max_tokens")
    effort = quirks.effort(request.executor.reasoning_effort)
    top = quirks.top_effort_max_tokens if effort in ("xhigh", "max") else None
    body.setdefault("max_tokens", (top or quirks.default_max_tokens))
    if effort and effort != "none":
        level = effort.replace("minimal", "low")  # This API has no such level, for any model.
        if quirks.thinking_budget:
            budget = max(1024, min(BUDGETS[level], body["max_tokens"] * 7 // 8))
            body.setdefault("thinking", {"type": "enabled", "budget_tokens": budget})
        else:
            body.setdefault("thinking", {"type": "adaptive", "display": "summarized"})
            body.setdefault("output_config", {"effort": level})
    if request.instructions.strip():
        body["system"] = [{"type": "text", "text": request.instructions, **CACHED}]
    tools = [
        {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
        for tool in request.tools
    ]
    if request.web_search:
        tools.append(dict(WEB_SEARCH))
    if tools:
        body["tools"] = tools
    messages = _messages([*request.history, *paused_output], call.origin)
    return body | {"model": request.executor.model, "messages": messages, "stream": True}


def _messages(history: list[Entry], origin: str) -> list[Json]:
    messages: list[Json] = []
    for entry in history:
        role, blocks = _blocks(entry, origin)
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += blocks
        elif blocks:
            messages.append({"role": role, "content": blocks})
    # The last mark writes the cache. The one before finds what the previous step wrote, which
    # the provider would miss by itself after an answer with many calls.
    for message in [message for message in messages[-4:] if message["role"] == "user"]:
        message["content"][-1] |= CACHED
    return messages


def _blocks(entry: Entry, origin: str) -> tuple[str, list[Json]]:
    match entry:
        case Message():
            parts = [part for part in entry.parts if not isinstance(part, str) or part.strip()]
            return entry.role, [content_block(part) for part in parts]
        case ToolCall():
            call = {"id": entry.call_id, "name": entry.name, "input": from_json(entry.arguments)}
            return "assistant", [{"type": "tool_use", **call}]
        case ToolOutput():
            result = {"type": "tool_result", "tool_use_id": entry.call_id, "content": entry.output}
            return "user", [result]
        case Native():
            return "assistant", [entry.payload] if entry.origin == origin else []


def content_block(part: str | Attachment) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    media_type, data = to_base64(part)
    source = {"type": "base64", "media_type": media_type, "data": data}
    if is_image(part):
        return {"type": "image", "source": source}
    return {"type": "document", "source": source, "title": part.filename}


def read(events: Iterator[Json], listener: Listener, origin: str) -> Reply | None:
    blocks: dict[int, Json] = {}
    usage: Json = {}
    stop = ""
    for event in events:
        match event["type"]:
            case "message_start":
                usage = event["message"].get("usage") or {}
            case "content_block_start":
                blocks[event["index"]] = event["content_block"]
            case "content_block_delta":
                _extend(blocks[event["index"]], event["delta"], listener)
            case "message_delta":
                stop = event["delta"].get("stop_reason") or stop
                usage |= {key: count for key, count in (event.get("usage") or {}).items() if count}
            case "message_stop":
                output = list(_output(list(blocks.values()), origin))
                cited = [each for block in blocks.values() for each in block.get("citations") or []]
                return Reply(
                    output, tokens(usage), replies.ending_of(stop), replies.cited_pages(cited)
                )
    return None


def tokens(usage: Json) -> Tokens:
    fresh, written, cached, out = (
        usage.get(f"{kind}_tokens") or 0
        for kind in ("input", "cache_creation_input", "cache_read_input", "output")
    )
    return Tokens(
        fresh + cached + written,
        out,
        cached,
        written,
        cache_write_1h=(usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens"),
        web_searches=(usage.get("server_tool_use") or {}).get("web_search_requests"),
    )


def _extend(block: Json, delta: Json, listener: Listener) -> None:
    if citation := delta.get("citation"):
        block["citations"] = [*(block.get("citations") or []), citation]
    for key in ("text", "thinking", "signature", "partial_json"):
        if piece := delta.get(key):
            block[key] = (block.get(key) or "") + piece
            if key == "text":
                listener.text(piece)
            elif key == "thinking":
                listener.reasoning(piece)


def _output(blocks: list[Json], origin: str) -> Iterator[Output]:
    # Citations break one passage into many text blocks.
    for is_text, group in groupby(blocks, lambda block: block["type"] == "text"):
        if not is_text:
            yield from (_not_text(block, origin) for block in group)
        elif (text := "".join(block.get("text", "") for block in group)).strip():
            yield Message("assistant", [text])


def _not_text(block: Json, origin: str) -> Output:
    arguments = block.pop("partial_json", None)
    if block["type"] == "tool_use":
        return replies.tool_call(block.get("id"), block["name"], arguments or block.get("input"))
    if block["type"] in ("thinking", "redacted_thinking"):
        return Native("reasoning", origin, block, block.get("thinking", ""))
    if arguments:
        block["input"] = json.loads(arguments)
    return Native("native_tool", origin, block)
