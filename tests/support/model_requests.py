"""A request to the scripted model, read alike on every wire and checked as a provider would."""

import json
import re
import threading
import time
from collections import Counter, namedtuple
from functools import cached_property

# kind: user, assistant, system, call, output, reasoning or other.
Piece = namedtuple("Piece", "kind text call_id name", defaults=["", None, None])


class Asked:
    def __init__(self, wire, body, headers):
        self.wire = wire  # "responses", "chat" or "anthropic".
        self.body = body
        self.headers = headers
        self.at = time.monotonic()
        self.dropped = threading.Event()  # The caller hung up while the reply was held.

    @property
    def tools(self):
        tools = [tool.get("function", tool) for tool in self.body.get("tools", [])]
        return [tool.get("name") or tool["type"] for tool in tools]

    @property
    def instructions(self):
        given = _text(self.body.get("instructions") or self.body.get("system"))
        return "\n".join(filter(None, [given, *self._texts("system")]))

    @property
    def user_texts(self):
        return self._texts("user")

    @property
    def assistant_texts(self):
        return self._texts("assistant")

    @property
    def outputs(self):
        return self._texts("output")

    @cached_property
    def pieces(self):
        """The history in order, as `Piece`s."""
        if self.wire == "responses":
            return [_responses_piece(item) for item in self.body.get("input", [])]
        read = _chat_pieces if self.wire == "chat" else _anthropic_pieces
        return [piece for message in self.body.get("messages", []) for piece in read(message)]

    def fault(self):
        """Why a strict provider would refuse this request, or None."""
        return next(self._faults(), None)

    def _texts(self, kind):
        return [piece.text for piece in self.pieces if piece.kind == kind]

    def _faults(self):
        if not self.body.get("model"):
            yield "model is missing"
        if not any(piece.kind == "user" for piece in self.pieces):
            yield "there is no user message"
        for name, times in Counter(self.tools).items():
            if times > 1 or not re.fullmatch(r"[\w-]{1,128}", name, re.ASCII):
                yield f"the tool name {name!r} is repeated or invalid"
        if self.body.get("tools") == [] and self.wire == "chat":
            yield "tools is empty"
        yield from _pairing_faults(self.pieces)
        yield from _content_faults(self.body.get("input") or self.body.get("messages") or [])
        if self.wire == "anthropic":
            yield from self._anthropic_faults()

    def _anthropic_faults(self):
        if "max_tokens" not in self.body:
            yield "max_tokens is missing"
        if json.dumps(self.body).count('"cache_control": {') > 4:
            yield "there are more than 4 cache marks"
        if self.pieces and self.pieces[-1].kind == "assistant":
            yield "the conversation must end with a user message"
        for piece in self.pieces:
            if piece.kind == "call" and not re.fullmatch(r"[\w-]+", piece.call_id, re.ASCII):
                yield f"the call id {piece.call_id!r} is invalid"
            if piece.kind == "reasoning" and not piece.text:
                yield "a thinking block has no signature"


def _pairing_faults(pieces):
    seen, unanswered, answering = set(), set(), False
    for piece in pieces:
        if piece.kind == "output":
            if piece.call_id not in unanswered:
                yield f"the output for {piece.call_id} has no open call"
            unanswered.discard(piece.call_id)
        elif unanswered and (answering or piece.kind == "user"):
            break
        elif piece.kind == "call":
            if not piece.call_id or piece.call_id in seen:
                yield f"the call id {piece.call_id!r} is empty or repeated"
            if not re.fullmatch(r"[\w-]{1,128}", piece.name, re.ASCII):
                yield f"the called name {piece.name!r} is invalid"
            if not _is_object(piece.text):
                yield f"the arguments of {piece.call_id} are not a JSON object"
            seen.add(piece.call_id)
            unanswered.add(piece.call_id)
        answering = piece.kind == "output"
    if unanswered:
        yield f"no output follows the calls {sorted(unanswered)}"


def _content_faults(messages):
    for message in messages:
        if message.get("role") not in ("user", "assistant") or message.get("tool_calls"):
            continue
        content = message.get("content")
        if not content:
            yield f"a {message['role']} message is empty"
        elif isinstance(content, list) and any(part.get("text") == "" for part in content):
            yield f"a {message['role']} message has an empty text part"


def _is_object(text):
    try:
        return isinstance(json.loads(text), dict)
    except (TypeError, ValueError):
        return False


def _text(content):
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if "text" in part)
    return content or ""


def _responses_piece(item):
    if "role" in item:
        return Piece(item["role"].replace("developer", "system"), _text(item.get("content")))
    if item["type"] == "function_call":
        return Piece("call", item.get("arguments"), item.get("call_id"), item.get("name"))
    if item["type"] == "function_call_output":
        return Piece("output", _text(item["output"]), item.get("call_id"))
    if item["type"] == "reasoning":
        return Piece("reasoning", item.get("encrypted_content"))
    return Piece("other")


def _chat_pieces(message):
    if message["role"] == "tool":
        yield Piece("output", _text(message["content"]), message.get("tool_call_id"))
        return
    if message.get("reasoning_content"):
        yield Piece("reasoning", message["reasoning_content"])
    if message.get("content"):
        yield Piece(message["role"], _text(message["content"]))
    for call in message.get("tool_calls", []):
        yield Piece("call", call["function"]["arguments"], call["id"], call["function"]["name"])


def _anthropic_pieces(message):
    content = message["content"]
    for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
        if block["type"] == "tool_use":
            yield Piece("call", json.dumps(block["input"]), block["id"], block["name"])
        elif block["type"] == "tool_result":
            yield Piece("output", _text(block.get("content")), block["tool_use_id"])
        elif block["type"] == "thinking":
            yield Piece("reasoning", block.get("signature"))
        elif block["type"] in ("text", "image", "document"):
            yield Piece(message["role"], block.get("text", ""))
        else:
            yield Piece("other")
