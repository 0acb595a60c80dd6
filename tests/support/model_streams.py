"""A scripted reply as each wire's events: those up to the end of its text, and the rest."""

import re
import uuid


def _words(text):
    return re.findall(r"\S+\s*|\s+", text)


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _id(prefix):
    return f"{prefix}_{uuid.uuid4().hex}"


def _reason(reply, cut_off, refused):
    return {"whole": None, "cut_off": cut_off, "refused": refused}.get(reply.ending, reply.ending)


def responses(reply, asked):
    def event(name, **fields):
        return {"type": f"response.{name}", **fields}

    response = {"id": _id("resp"), "object": "response", "model": asked.body["model"]}
    early, items = [event("created", response=response)], []

    def add(item, begun, deltas):
        where = {"output_index": len(items), "item_id": item["id"]}
        items.append(item)
        return [
            event("output_item.added", item=item | begun, **where),
            *(delta | where for delta in deltas),
            event("output_item.done", item=item, **where),
        ]

    if text := reply.reasoning:
        summary = [{"type": "summary_text", "text": text}]
        item = {"type": "reasoning", "id": _id("rs"), "encrypted_content": f"sealed:{text}"}
        delta = event("reasoning_summary_text.delta", delta=text, summary_index=0)
        early += add(item | {"summary": summary}, {"summary": []}, [delta])
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        item = {"type": "message", "id": _id("msg"), "role": "assistant", "content": content}
        deltas = [event("output_text.delta", delta=w, content_index=0) for w in _words(reply.text)]
        early += add(item, {"content": []}, deltas)
    late = []
    for call in reply.calls:
        item = {"type": "function_call", "id": _id("fc"), "call_id": call.call_id, **call.extra}
        late += add(item | {"name": call.name, "arguments": call.arguments}, {"arguments": ""}, [])

    status = "completed" if reply.ending == "whole" else "incomplete"
    reason = _reason(reply, "max_output_tokens", "content_filter")
    usage = {
        "input_tokens": reply.usage[0],
        "input_tokens_details": {"cached_tokens": reply.cached},
        "output_tokens": reply.usage[1],
        "total_tokens": sum(reply.usage),
        **reply.more_usage,
    }
    whole = {"status": status, "output": items, "usage": usage}
    last = event(
        status, response=response | whole | {"incomplete_details": reason and {"reason": reason}}
    )
    return (early, [*late, last]) if reply.deltas else ([], [last])


def chat(reply, asked):
    def chunk(finish=None, **delta):
        return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    early = [chunk(role="assistant", content="")]
    early += [chunk(reasoning_content=word) for word in _words(reply.reasoning)]
    early += [chunk(content=word) for word in _words(reply.text)]
    late = []
    for index, call in enumerate(reply.calls):
        head = {"id": call.call_id, "type": "function", "function": {"name": call.name}}
        pieces = [{"function": {"arguments": half}} for half in _halves(call.arguments)]
        late += [chunk(tool_calls=[{"index": index} | p]) for p in (head | call.extra, *pieces)]
    finish = _reason(reply, "length", "content_filter")
    late.append(chunk(finish or ("tool_calls" if reply.calls else "stop")))
    if (asked.body.get("stream_options") or {}).get("include_usage"):
        usage = {
            "prompt_tokens": reply.usage[0],
            "prompt_tokens_details": {"cached_tokens": reply.cached},
            "completion_tokens": reply.usage[1],
            **reply.more_usage,
        }
        late.append({"choices": [], "usage": usage})
    return early, [*late, "data: [DONE]\n\n"]


def anthropic(reply, asked):
    indexes = iter(range(10**6))

    def block(content, *deltas):
        index = next(indexes)
        return [
            {"type": "content_block_start", "index": index, "content_block": content},
            *({"type": "content_block_delta", "index": index, "delta": d} for d in deltas),
            {"type": "content_block_stop", "index": index},
        ]

    usage = {
        "input_tokens": reply.usage[0] - reply.cached,
        "cache_read_input_tokens": reply.cached,
        "output_tokens": 1,
    }
    message = {"id": _id("msg"), "type": "message", "role": "assistant", "content": []}
    message |= {"model": asked.body["model"], "usage": usage}
    early = [{"type": "message_start", "message": message}, {"type": "ping"}]
    if reply.reasoning:
        early += block(
            {"type": "thinking", "thinking": ""},
            {"type": "thinking_delta", "thinking": reply.reasoning},
            {"type": "signature_delta", "signature": f"sealed:{reply.reasoning}"},
        )
    if reply.text:
        deltas = [{"type": "text_delta", "text": word} for word in _words(reply.text)]
        early += block({"type": "text", "text": ""}, *deltas)
    late = []
    for call in reply.calls:
        deltas = [{"type": "input_json_delta", "partial_json": h} for h in _halves(call.arguments)]
        use = {"type": "tool_use", "id": call.call_id, "name": call.name, "input": {}}
        late += block(use, *deltas)
    stop = _reason(reply, "max_tokens", "refusal")
    delta = {"stop_reason": stop or ("tool_use" if reply.calls else "end_turn")}
    counts = {"output_tokens": reply.usage[1], **reply.more_usage}
    end = {"type": "message_delta", "delta": delta, "usage": counts}
    return early, [*late, end, {"type": "message_stop"}]


STREAMS = {"responses": responses, "chat": chat, "anthropic": anthropic}
