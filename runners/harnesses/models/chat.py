"""The Chat Completions API, as OpenAI and the many compatible servers implement it."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from omnigent.core.abort import Abort
from omnigent.core.text import Json, to_json
from runners.harnesses.base import (
    Answer,
    Attachment,
    Listener,
    Message,
    ModelError,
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
from runners.harnesses.quirks import Quirks

PATH = "/chat/completions"
NO_REPLY = "[No reply was given.]"
CACHED = {"cache_control": {"type": "ephemeral"}}


def run(request: Request, listener: Listener, abort: Abort) -> Answer:
    if request.web_search:
        raise ModelError(
            "harness_not_configured",
            "Chat Completions has no web search. "
            "Remove web_search from the agent's tools, or remove use_responses: false.",
        )
    call = prepare(request, "openai", PATH)
    reply = transport.stream_request(call, _body(call), read, tokens, listener, abort)
    return replies.build_answer(call, reply)


def request_body(request: Request) -> Json:
    return _body(prepare(request, "openai", PATH))


def _body(call: Prepared) -> Json:
    request, quirks = call.request, call.quirks
    renamed = "max_completion_tokens" in request.executor.options
    body = transport.model_options(
        request, "max_completion_tokens" if renamed else quirks.token_limit
    )
    if quirks.stream_options:
        body.setdefault("stream_options", {"include_usage": True})
    if quirks.prompt_cache_key and request.cache_key:
        body.setdefault("prompt_cache_key", request.cache_key)
    if effort := quirks.effort(request.executor.reasoning_effort):
        body.setdefault("reasoning_effort", effort)
    if request.tools:
        body["tools"] = [
            {
                "type": "function",
                "function": {
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": tool.parameters,
                },
            }
            for tool in request.tools
        ]
    messages = _with_quirks(_messages(request, call.origin), quirks)
    return body | {"model": request.executor.model, "messages": messages, "stream": True}


def _messages(request: Request, origin: str) -> list[Json]:
    messages: list[Json] = []
    if request.instructions:
        messages.append({"role": "system", "content": request.instructions})

    def current(role: str) -> Json:
        """Many chat templates insist that roles alternate, so neighbours are joined."""
        if not messages or messages[-1]["role"] != role:
            messages.append({"role": role, "content": None})
        return messages[-1]

    for entry in request.history:
        match entry:
            case Message():
                for part in filter(None, entry.parts):
                    message = current(entry.role)
                    message["content"] = _joined(message["content"], part)
            case ToolCall():
                function = {"name": entry.name, "arguments": entry.arguments}
                call = {"id": entry.call_id, "type": "function", "function": function}
                calls = current("assistant").setdefault("tool_calls", [])
                calls.append(entry.extra.get(origin, {}) | call)
            case ToolOutput():
                messages.append(
                    {"role": "tool", "tool_call_id": entry.call_id, "content": entry.output}
                )
            case Native() if entry.origin == origin:
                current("assistant").update(entry.payload)
    return messages


def _with_quirks(messages: list[Json], quirks: Quirks) -> list[Json]:
    result: list[Json] = []
    for message in messages:
        follows_tool = result and result[-1]["role"] == "tool"
        if message["role"] == "user" and follows_tool and not quirks.user_may_follow_tool:
            result.append({"role": "assistant", "content": NO_REPLY})
        if calls := message.get("tool_calls"):  # Perhaps another model's, as after a fallback.
            calls[0] = (quirks.call_defaults or {}) | calls[0]
            result.append((quirks.caller_defaults or {}) | message)
        else:
            result.append(message)
    if quirks.cache_control:
        # The last mark writes the cache. The one before it reads what the previous step wrote.
        before_answers = [
            first for first, second in pairwise(result) if second["role"] == "assistant"
        ]
        for message in (result[0], *before_answers[-1:], result[-1]):
            if isinstance(message["content"], str) and message["content"]:
                message["content"] = [_part(message["content"])]
            if message["content"]:
                message["content"][-1] |= CACHED
    return result


def _joined(content: str | list[Json] | None, part: str | Attachment) -> str | list[Json]:
    """Text stays a plain string for as long as it can: some servers take nothing else."""
    if isinstance(part, str) and not isinstance(content, list):
        return f"{content}\n\n{part}" if content else part
    return [*([_part(content)] if isinstance(content, str) else content or []), _part(part)]


def _part(part: str | Attachment) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if is_image(part):
        return {"type": "image_url", "image_url": {"url": data_url(part)}}
    return {"type": "file", "file": {"filename": part.filename, "file_data": data_url(part)}}


def read(events: Iterator[Json], listener: Listener, origin: str) -> Reply | None:
    draft = _PartialAnswer(listener, origin)
    usage: Json = {}
    finish = None
    for event in events:
        if event["type"] == "done":
            finish = finish or "missing"
            break
        usage = event.get("usage") or usage
        for choice in (event.get("choices") or [])[:1]:
            draft.take(choice.get("delta") or {})
            finish = choice.get("finish_reason") or finish
    if finish is None or finish == "error":
        return None
    return Reply(list(draft.output()), tokens(usage), replies.ending_of(finish), draft.sources)


def tokens(usage: Json) -> Tokens:
    cache = usage.get("prompt_tokens_details") or {}
    cost = usage.get("cost")
    if cost is not None and usage.get("is_byok"):  # Then `cost` is only OpenRouter's fee.
        cost += (usage.get("cost_details") or {}).get("upstream_inference_cost") or 0
    return Tokens(
        usage.get("prompt_tokens"),
        usage.get("completion_tokens"),
        cache.get("cached_tokens") or usage.get("prompt_cache_hit_tokens"),
        cache.get("cache_write_tokens"),
        usage.get("total_tokens"),
        cost=cost,
    )


@dataclass
class _Call:
    index: int | None
    id: str | None = None
    name: str = ""
    arguments: str = ""
    extra: Json = field(default_factory=dict)


class _PartialAnswer:
    """An answer, put together from its deltas."""

    def __init__(self, listener: Listener, origin: str) -> None:
        self.listener, self.origin = listener, origin
        self.text: list[str] = []
        self.thoughts: list[str] = []
        self.thoughts_key = ""
        self.details: list[Json] = []
        self.calls: list[_Call] = []
        self.sources: dict[str, str] = {}

    def take(self, delta: Json) -> None:
        if key := next((key for key in ("reasoning_content", "reasoning") if delta.get(key)), ""):
            self.thoughts_key = key
            self.thoughts.append(delta[key])
            self.listener.reasoning(delta[key])
        for detail in delta.get("reasoning_details") or []:
            self._take_detail(detail)
        self.sources |= replies.cited_pages(delta.get("annotations"))
        text = delta.get("content") or delta.get("refusal")
        if isinstance(text, list):
            text = "".join(part.get("text", "") for part in text)
        if text:
            self.text.append(text)
            self.listener.text(text)
        for piece in delta.get("tool_calls") or []:
            self._take_call(piece)

    def _take_detail(self, detail: Json) -> None:
        """OpenRouter streams signed reasoning in pieces, and wants it back whole."""
        last = self.details[-1] if self.details else {}
        if "data" in detail or any(last.get(key) != detail.get(key) for key in ("type", "index")):
            self.details.append(last := {})
        for key, value in detail.items():
            if value is not None:
                last[key] = last.get(key, "") + value if key in ("text", "summary") else value

    def _take_call(self, piece: Json) -> None:
        function = piece.get("function") or {}
        call = self._call_for(piece.get("index"), piece.get("id"), function.get("name"))
        call.id = call.id or piece.get("id")
        call.name = call.name or function.get("name") or ""
        arguments: Any = function.get("arguments") or ""
        call.arguments += arguments if isinstance(arguments, str) else to_json(arguments)
        for key in piece.keys() - {"index", "id", "type", "function"}:
            if piece[key] is not None:
                call.extra[key] = piece[key]

    def _call_for(self, index: int | None, call_id: str | None, name: str | None) -> _Call:
        """The call that a piece continues, or a new one. No one field can be relied on."""
        for call in reversed(self.calls):
            if index is not None and call.index != index:
                continue
            # Some servers repeat the name in every piece of a call.
            if name and call.name and (name != call.name or _is_complete_json(call.arguments)):
                break
            if not call_id or call.id in (None, call_id):
                return call
        # Others make up an id for every piece.
        if self.calls and not name and index in (None, self.calls[-1].index):
            return self.calls[-1]
        self.calls.append(_Call(index))
        return self.calls[-1]

    def output(self) -> Iterator[Output]:
        thoughts, text = "".join(self.thoughts), "".join(self.text)
        payload = {self.thoughts_key: thoughts, "reasoning_details": self.details}
        if payload := {key: value for key, value in payload.items() if value}:
            yield Native("reasoning", self.origin, payload, thoughts)
        if text.strip():
            yield Message("assistant", [text])
        for call in self.calls:
            if call.name:
                extra = call.extra and {self.origin: call.extra}
                yield replies.tool_call(call.id, call.name, call.arguments, extra)


def _is_complete_json(arguments: str) -> bool:
    try:
        json.loads(arguments)
    except ValueError:
        return False
    return True
