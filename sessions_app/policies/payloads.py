"""Validates an event's `data` for each phase, when a policy or a client supplies it."""

from functools import cache
from typing import Any

from pydantic import TypeAdapter

from omnigent.core.text import Json, to_json
from sessions_app.agents.spec import FrozenModel
from sessions_app.policies.verdict import Phase


class Attachment(FrozenModel):
    filename: str = ""
    content_type: str = ""
    text: str = ""


class Request(FrozenModel):
    user_content: str
    attachments: list[Attachment] = []


class ToolCall(FrozenModel):
    name: str
    arguments: Json = {}


class ToolResult(FrozenModel):
    result: str


class LlmRequest(FrozenModel):
    model: str = ""
    messages_count: int = 0
    tools_count: int = 0
    system_prompt_preview: str = ""
    last_user_message: str = ""


class LlmResponse(FrozenModel):
    model: str = ""
    text_preview: str = ""
    tool_calls_count: int = 0
    usage: Json = {}


PAYLOAD_TYPES: dict[Phase, type] = {
    "request": Request,
    "tool_call": ToolCall,
    "tool_result": ToolResult,
    "response": str,
    "llm_request": LlmRequest,
    "llm_response": LlmResponse,
}


@cache
def _adapter(phase: Phase) -> TypeAdapter[Any]:
    return TypeAdapter(PAYLOAD_TYPES[phase])


def parsed(phase: Phase, data: Any) -> Any:
    """`data` in the phase's full shape. A request or a result may be given as its bare text."""
    if phase == "request" and isinstance(data, str):
        data = {"user_content": data}
    elif phase == "tool_result":
        result = data.get("result", data) if isinstance(data, dict) else data
        data = {"result": result if isinstance(result, str) else to_json(result)}
    return _adapter(phase).dump_python(_adapter(phase).validate_python(data))


def replaced(phase: Phase, old: Any, new: Any) -> Any:
    """Return the payload as a verdict's `data` replaces it. Raises `ValueError` if it may not."""
    if phase in ("llm_request", "llm_response"):
        raise ValueError(f"the data of {phase} is a summary, and cannot be replaced")
    if phase == "tool_call" and isinstance(new, dict):
        new = {"name": old["name"], **(new if "arguments" in new else {"arguments": new})}
        if new["name"] != old["name"]:
            raise ValueError("a policy may replace a call's arguments, but not its tool")
    new = parsed(phase, new)
    if phase == "request":
        if new["attachments"] not in ([], old["attachments"]):
            raise ValueError("a policy may replace a message's text, but not its attachments")
        return {**old, "user_content": new["user_content"]}
    return old | new if phase == "tool_result" else new  # A result keeps its outcome.
