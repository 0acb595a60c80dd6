"""The `data` of an event at each phase, for when it comes from a policy or a client."""

from functools import cache
from typing import Any

from pydantic import TypeAdapter

from omnigent.core.text import Json, to_json
from sessions_app.agents.spec import Part
from sessions_app.policies.verdict import Phase


class Attachment(Part):
    filename: str = ""
    content_type: str = ""
    text: str = ""


class Request(Part):
    user_content: str
    attachments: list[Attachment] = []


class ToolCall(Part):
    name: str
    arguments: Json = {}


class ToolResult(Part):
    result: str


class LlmRequest(Part):
    model: str = ""
    messages_count: int = 0
    tools_count: int = 0
    system_prompt_preview: str = ""
    last_user_message: str = ""


class LlmResponse(Part):
    model: str = ""
    text_preview: str = ""
    tool_calls_count: int = 0
    usage: Json = {}


SHAPES: dict[Phase, type] = {
    "request": Request,
    "tool_call": ToolCall,
    "tool_result": ToolResult,
    "response": str,
    "llm_request": LlmRequest,
    "llm_response": LlmResponse,
}


@cache
def _adapter(phase: Phase) -> TypeAdapter[Any]:
    return TypeAdapter(SHAPES[phase])


def parsed(phase: Phase, data: Any) -> Any:
    """`data` in the phase's full shape. A request or a result may be given as its bare text."""
    if phase == "request" and isinstance(data, str):
        data = {"user_content": data}
    elif phase == "tool_result":
        result = data.get("result", data) if isinstance(data, dict) else data
        data = {"result": result if isinstance(result, str) else to_json(result)}
    return _adapter(phase).dump_python(_adapter(phase).validate_python(data))


def replaced(phase: Phase, old: Any, new: Any) -> Any:
    """The payload after a verdict's `data`. Raises `ValueError` for what cannot be carried out."""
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
    return new
