"""OpenAI's Responses API, with the whole history in each request and nothing stored there."""

import re
from collections.abc import Iterator
from itertools import pairwise

from omnigent.core.abort import Abort
from omnigent.core.text import Json
from runners.harnesses import wire
from runners.harnesses.attachments import data_url, is_image
from runners.harnesses.base import (
    Answer,
    Attachment,
    Listener,
    Message,
    Native,
    Output,
    Request,
    ToolCall,
    ToolOutput,
)
from runners.harnesses.endpoint import endpoint_for

PATH = "/responses"
REASONS = re.compile(r"\b(o\d|gpt-[5-9])")  # Models that reason without being asked to.
PHASED = re.compile(r"gpt-(5\.[3-9]|[6-9])")  # Models that must know a remark from an answer.
CALL_FIELDS = {"type", "id", "status", "call_id", "name", "arguments"}


def run(request: Request, listener: Listener, abort: Abort) -> Answer:
    endpoint = endpoint_for(request.executor, "openai", request.trusted)
    origin = wire.origin_of(request, endpoint, PATH)
    body = _body(request, origin)
    reply = wire.exchange(
        request, endpoint, PATH, body, lambda events: read(events, listener, origin), abort
    )
    return wire.answer_of(request, endpoint, reply)


def _body(request: Request, origin: str) -> Json:
    executor = request.executor
    body = {"store": False, **wire.options_of(request, "max_output_tokens")}
    if effort := executor.reasoning_effort:
        body.setdefault("reasoning", {"effort": effort.replace("ultra", "max"), "summary": "auto"})
    if "reasoning" in body or REASONS.search(executor.model or ""):
        body.setdefault("include", ["reasoning.encrypted_content"])
    if request.cache_key:
        body.setdefault("prompt_cache_key", request.cache_key)
    if request.instructions:
        body["instructions"] = request.instructions
    tools: list[Json] = [
        {
            "type": "function",
            "name": tool.name,
            "description": tool.description,
            "parameters": tool.parameters,
            "strict": False,  # The default would make every optional parameter required.
        }
        for tool in request.tools
    ]
    if request.web_search:
        tools.append({"type": "web_search"})
    if tools:
        body["tools"] = tools
    return body | {"model": executor.model, "input": list(_input(request, origin)), "stream": True}


def _input(request: Request, origin: str) -> Iterator[Json]:
    phased = PHASED.match(request.executor.model or "")
    for entry, following in pairwise([*request.history, None]):
        match entry:
            case Message(role="user"):
                if content := [_part(part) for part in entry.parts if part]:
                    yield {"type": "message", "role": "user", "content": content}
            case Message() if text := entry.text:
                content = [{"type": "output_text", "text": text}]
                item = {"type": "message", "role": "assistant", "content": content}
                if phased:
                    last = isinstance(following, Message) and following.role == "user"
                    item["phase"] = "final_answer" if last else "commentary"
                yield item
            case ToolCall():
                yield {
                    **entry.extra.get(origin, {}),
                    "type": "function_call",
                    "call_id": entry.call_id,
                    "name": entry.name,
                    "arguments": entry.arguments,
                }
            case ToolOutput():
                yield {
                    "type": "function_call_output",
                    "call_id": entry.call_id,
                    "output": entry.output,
                }
            case Native() if entry.origin == origin and _stands_alone(entry):
                yield entry.payload


def _stands_alone(native: Native) -> bool:
    """Reasoning that is only an id points at a stored response, and none is stored."""
    payload = native.payload
    return native.kind != "reasoning" or bool(
        payload.get("encrypted_content") or payload.get("content")
    )


def _part(part: str | Attachment) -> Json:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    if is_image(part):
        return {"type": "input_image", "image_url": data_url(part), "detail": "auto"}
    return {"type": "input_file", "filename": part.filename, "file_data": data_url(part)}


def read(events: Iterator[Json], listener: Listener, origin: str) -> wire.Reply | None:
    finished = []  # Some servers leave the items out of the last event.
    for event in events:
        match event["type"].removeprefix("response."):
            case "output_text.delta" | "refusal.delta" if event.get("delta"):
                listener.text(_piece(event))
            case "reasoning_summary_text.delta" | "reasoning_text.delta" if event.get("delta"):
                listener.reasoning(_piece(event))
            case "output_item.done":
                finished.append(event["item"])
            case "completed" | "incomplete":
                response = event["response"]
                items = response.get("output") or finished
                output = list(filter(None, (_output(item, origin) for item in items)))
                return wire.Reply(output, tokens(response.get("usage") or {}), _ending(response))
    return None


def tokens(usage: Json) -> wire.Tokens:
    cache = usage.get("input_tokens_details") or {}
    cached = cache.get("cached_tokens"), cache.get("cache_write_tokens")
    return usage.get("input_tokens"), usage.get("output_tokens"), *cached


def _ending(response: Json) -> wire.Ending:
    if response.get("status") != "incomplete":
        return "whole"
    reason = (response.get("incomplete_details") or {}).get("reason")
    return "refused" if reason == "content_filter" else "cut_off"


def _output(item: Json, origin: str) -> Output | None:
    match item.get("type"):
        case "message":
            parts = item.get("content") or []
            text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
            return Message("assistant", [text]) if text.strip() else None
        case "function_call":
            extra = {key: value for key, value in item.items() if key not in CALL_FIELDS and value}
            return wire.tool_call(
                item.get("call_id"), item["name"], item.get("arguments"), extra and {origin: extra}
            )
        case "reasoning":
            parts = item.get("summary") or item.get("content") or []
            payload = {key: value for key, value in item.items() if key != "status"}
            return Native("reasoning", origin, payload, "\n\n".join(p["text"] for p in parts))
    return Native("native_tool", origin, item)


def _piece(event: Json) -> str:
    """The last event has the whole text, so a delta that is no text can be passed over."""
    return delta if isinstance(delta := event["delta"], str) else ""
