"""Converts a model's answer to the items that will be stored."""

from collections.abc import Sequence
from dataclasses import asdict

from omnigent.core.ids import new_id
from omnigent.core.text import clean
from runners.harnesses.base import Answer, Message, Native, ToolCall
from runners.tools.base import Toolbox
from sessions_app import content
from sessions_app.lifecycle.answers import Draft


def drafts_from(answer: Answer, agent_name: str, tools: Toolbox) -> tuple[Sequence[Draft], str]:
    """Returns the unsaved items for an answer, and its text."""
    drafts, texts, call_ids = [], [], {""}
    for entry in answer.output:
        if isinstance(entry, Message):
            texts.append(clean(entry.text))
            drafts.append(Draft("message", content.assistant_message(texts[-1], agent_name)))
        elif isinstance(entry, ToolCall):
            call_id = f"call_{new_id()}" if entry.call_id in call_ids else entry.call_id
            call_ids.add(call_id)
            data = {
                "name": entry.name,
                "arguments": entry.arguments,
                "call_id": call_id,
                "model": agent_name,
            }
            for_client = entry.name in tools and tools[entry.name].for_client
            drafts.append(
                Draft("function_call", clean(data), clean(entry.extra) or None, for_client)
            )
        else:
            drafts.append(_native_draft(entry, agent_name))
    return drafts, "".join(texts)


def _native_draft(entry: Native, agent_name: str) -> Draft:
    private = asdict(entry)
    if entry.kind == "native_tool":
        return Draft(entry.kind, clean({"item": entry.payload}), clean(private))
    summary = [{"type": "summary_text", "text": entry.summary}] if entry.summary else []
    return Draft(entry.kind, clean({"summary": summary, "model": agent_name}), clean(private))
