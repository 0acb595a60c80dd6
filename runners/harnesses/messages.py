"""Anthropic's Messages API."""

import json
import re
from collections.abc import Iterator
from functools import partial
from itertools import groupby

from omnigent.core.abort import Abort
from omnigent.core.text import Json
from runners.harnesses import wire
from runners.harnesses.attachments import encoded, is_image
from runners.harnesses.base import (
    Answer,
    Attachment,
    Entry,
    Listener,
    Message,
    Native,
    Output,
    Request,
    ToolCall,
    ToolOutput,
)
from runners.harnesses.endpoint import endpoint_for

PATH = "/v1/messages"
MAX_PAUSES = 10
CACHED = {"cache_control": {"type": "ephemeral"}}
WEB_SEARCH = {"type": "web_search_20250305", "name": "web_search"}
ENDINGS: dict[str, wire.Ending] = {
    "max_tokens": "cut_off",
    "model_context_window_exceeded": "cut_off",
    "refusal": "refused",
    "schema_enforcement_failed": "refused",
    "pause_turn": "paused",
}
# Models up to 4.5 think within a budget of tokens. Later ones take an effort, and no budget.
BUDGETED = re.compile(r"claude-3|claude-[a-z]+-4(-[015])?(?![-.]?[6-9])")
BUDGETS = {"low": 2000, "medium": 8000, "high": 16000, "xhigh": 24000, "max": 28000}
EFFORTS = {"minimal": "low", "ultra": "max"}
# The client's own version of the API refuses these options, for every model.
SAMPLING, SAMPLING_VERSION = {"temperature", "top_p", "top_k"}, {"anthropic-version": "2023-06-01"}


def run(request: Request, listener: Listener, abort: Abort) -> Answer:
    endpoint = endpoint_for(request.executor, "anthropic", request.trusted)
    origin = wire.origin_of(request, endpoint, PATH)
    output: list[Output] = []
    used = [0, 0, 0, 0]
    headers = SAMPLING_VERSION if SAMPLING & request.executor.options.keys() else None
    reader = partial(read, listener=listener, origin=origin)
    for _ in range(MAX_PAUSES):  # The provider pauses a long search, to be asked to go on.
        body = _body(request, _messages([*request.history, *output], origin))
        reply = wire.exchange(request, endpoint, PATH, body, reader, abort, headers)
        output += reply.output
        used = [total + (more or 0) for total, more in zip(used, reply.tokens, strict=True)]
        if reply.ending != "paused":
            break
    return wire.answer_of(request, endpoint, wire.Reply(output, used, reply.ending))


def _body(request: Request, messages: list[Json]) -> Json:
    model, effort = request.executor.model or "", request.executor.reasoning_effort
    body = wire.options_of(request, "max_tokens")
    body.setdefault("max_tokens", 32000 if re.search(r"claude-[a-z]", model) else 8192)
    if effort and effort != "none":
        level = EFFORTS.get(effort, effort)
        if BUDGETED.search(model):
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
    return body | {"model": model, "messages": messages, "stream": True}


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
            return entry.role, [block_of(part) for part in parts]
        case ToolCall():
            call = {"id": _id(entry), "name": entry.name, "input": json.loads(entry.arguments)}
            return "assistant", [{"type": "tool_use", **call}]
        case ToolOutput():
            result = {"type": "tool_result", "tool_use_id": _id(entry), "content": entry.output}
            return "user", [result]
        case Native():
            return "assistant", [entry.payload] if entry.origin == origin else []


def _id(entry: ToolCall | ToolOutput) -> str:
    """Another provider's id may hold characters that this one refuses."""
    return re.sub(r"[^A-Za-z0-9_-]", lambda found: f"-{ord(found[0]):x}", entry.call_id)


def block_of(part: str | Attachment) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    media_type, data = encoded(part)
    source = {"type": "base64", "media_type": media_type, "data": data}
    if is_image(part):
        return {"type": "image", "source": source}
    return {"type": "document", "source": source, "title": part.filename}


def read(events: Iterator[Json], listener: Listener, origin: str) -> wire.Reply | None:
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
                return wire.Reply(output, tokens(usage), ENDINGS.get(stop, "whole"))
    return None


def tokens(usage: Json) -> wire.Tokens:
    fresh, written, cached, out = (
        usage.get(f"{kind}_tokens") or 0
        for kind in ("input", "cache_creation_input", "cache_read_input", "output")
    )
    return fresh + cached + written, out, cached, written


def _extend(block: Json, delta: Json, listener: Listener) -> None:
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
        return wire.tool_call(block.get("id"), block["name"], arguments or block.get("input"))
    if block["type"] in ("thinking", "redacted_thinking"):
        return Native("reasoning", origin, block, block.get("thinking", ""))
    if arguments:
        block["input"] = json.loads(arguments)
    return Native("native_tool", origin, block)
