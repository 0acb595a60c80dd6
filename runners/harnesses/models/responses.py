"""OpenAI's Responses API. Each request has the whole history, and OpenAI stores nothing."""

from collections.abc import Iterator
from itertools import pairwise

from omnigent.core.abort import Abort
from omnigent.core.text import Json
from runners.harnesses.base import (
    Answer,
    Attachment,
    Ending,
    Listener,
    Message,
    Native,
    Output,
    Request,
    ToolCall,
    ToolOutput,
)
from runners.harnesses.models import replies, transport
from runners.harnesses.models.attachments import data_url, is_image
from runners.harnesses.models.preparation import Prepared, prepare
from runners.harnesses.models.replies import Reply, Tokens

PATH = "/responses"
CALL_FIELDS = {"type", "id", "status", "call_id", "name", "arguments"}


def run(request: Request, listener: Listener, abort: Abort) -> Answer:
    call = prepare(request, "openai", PATH)
    reply = transport.stream_request(call, _body(call), read, tokens, listener, abort)
    return replies.build_answer(call, reply)


def request_body(request: Request) -> Json:
    return _body(prepare(request, "openai", PATH))


def _body(call: Prepared) -> Json:
    request, quirks = call.request, call.quirks
    body = {"store": False, **transport.model_options(request, "max_output_tokens")}
    if effort := quirks.effort(request.executor.reasoning_effort):
        body.setdefault("reasoning", {"effort": effort, "summary": "auto"})
    if "reasoning" in body or quirks.always_reasons:
        body.setdefault("include", ["reasoning.encrypted_content"])
    if request.cache_key:
        body.setdefault("prompt_cache_key", request.cache_key)
    items = list(_input(call))
    if request.instructions and quirks.instructions_as_input:
        content = [_part(request.instructions)]
        items.insert(0, {"type": "message", "role": "developer", "content": content})
    elif request.instructions:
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
    return body | {"model": request.executor.model, "input": items, "stream": True}


def _input(call: Prepared) -> Iterator[Json]:
    request, origin = call.request, call.origin
    for entry, following in pairwise([*request.history, None]):
        match entry:
            case Message(role="user"):
                if content := [_part(part) for part in entry.parts if part]:
                    yield {"type": "message", "role": "user", "content": content}
            case Message() if text := entry.text:
                content = [{"type": "output_text", "text": text}]
                item = {"type": "message", "role": "assistant", "content": content}
                if call.quirks.phases:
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
            case Native() if entry.origin == origin and _is_replayable(entry):
                # A search's id refers to a stored item. Reasoning is encrypted with its id.
                keeps_id = entry.kind == "reasoning"
                yield {k: v for k, v in entry.payload.items() if keeps_id or k != "id"}


def _is_replayable(native: Native) -> bool:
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


def read(events: Iterator[Json], listener: Listener, origin: str) -> Reply | None:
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
                used = tokens(response.get("usage") or {})._replace(web_searches=searches(items))
                return Reply(output, used, _ending(event["type"], response), _sources(items))
    return None


def tokens(usage: Json) -> Tokens:
    cache = usage.get("input_tokens_details") or {}
    return Tokens(
        usage.get("input_tokens"),
        usage.get("output_tokens"),
        cache.get("cached_tokens"),
        cache.get("cache_write_tokens"),
        usage.get("total_tokens"),
        cost=None if usage.get("is_byok") else usage.get("cost"),
    )


def searches(items: list[Json]) -> int:
    """Opening a page or finding text in one is free."""
    calls = [item for item in items if item.get("type") == "web_search_call"]
    return sum((call.get("action") or {}).get("type", "search") == "search" for call in calls)


def _sources(items: list[Json]) -> dict[str, str]:
    messages = [item for item in items if item.get("type") == "message"]
    parts = [part for message in messages for part in message.get("content") or []]
    return replies.cited_pages(each for part in parts for each in part.get("annotations") or [])


def _ending(event_type: str, response: Json) -> Ending:
    status = response.get("status") or event_type.removeprefix("response.")
    if status != "incomplete":
        return replies.ending_of(status)
    ending = replies.ending_of((response.get("incomplete_details") or {}).get("reason"))
    return "unknown" if ending == "whole" else ending


def _output(item: Json, origin: str) -> Output | None:
    match item.get("type"):
        case "message":
            parts = item.get("content") or []
            text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
            return Message("assistant", [text]) if text.strip() else None
        case "function_call":
            extra = {key: value for key, value in item.items() if key not in CALL_FIELDS and value}
            return replies.tool_call(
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
