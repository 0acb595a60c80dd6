"""The payload of each type of item, as a client may give it."""

from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from omnigent.core.errors import Invalid
from omnigent.core.text import Json


class Payload(BaseModel):
    model_config = ConfigDict(defer_build=True)


class TextBlock(Payload):
    type: Literal["input_text", "output_text"]
    text: str


class FileBlock(Payload):
    type: Literal["input_file", "input_image"]
    file_id: str
    filename: str | None = None


class Authored(Payload):
    model: str | None = Field(None, validation_alias=AliasChoices("model", "agent"))


class Message(Authored):
    role: Literal["user", "assistant"]
    content: list[Annotated[TextBlock | FileBlock, Field(discriminator="type")]] = Field(
        min_length=1
    )
    user_authored: bool | None = None
    is_meta: bool | None = None
    interrupted: bool | None = None


class FunctionCall(Authored):
    name: str = Field(min_length=1)
    arguments: str
    call_id: str = Field(min_length=1)


class FunctionCallOutput(Payload):
    call_id: str
    output: str
    outcome: Literal["completed", "failed", "denied", "cancelled", "unknown"] | None = None


class Error(Payload):
    source: Literal["llm", "execution", "tool", "harness"]
    code: str
    message: str


class Reasoning(Authored):
    summary: list[Json] = []
    content: list[Json] | None = None


class NativeTool(Payload):
    item: Json


class Compaction(Payload):
    summary: str
    last_item_id: str
    token_count: int


class Resource(Payload, extra="allow"):
    id: str | None = None


class ResourceEvent(Payload):
    event_type: str
    resource_type: str
    resource_id: str
    resource: Resource | None = None


class SlashCommand(Authored):
    kind: str = "skill"
    name: str
    arguments: str = ""


PAYLOADS: dict[str, type[Payload]] = {
    "message": Message,
    "function_call": FunctionCall,
    "function_call_output": FunctionCallOutput,
    "error": Error,
    "reasoning": Reasoning,
    "native_tool": NativeTool,
    "compaction": Compaction,
    "resource_event": ResourceEvent,
    "slash_command": SlashCommand,
}


def explain(error: ValidationError, where: str = "") -> str:
    """Describes the first three errors by key. Values are left out, as they may be secrets."""
    problems = [
        ".".join(map(str, (where, *problem["loc"]))).lstrip(".") + f": {problem['msg']}"
        for problem in error.errors()[:3]
    ]
    return "; ".join(problems)


def item_data(item_type: Any, data: Any, where: str = "data") -> Json:
    """Validates `data` and returns it without unknown keys. Raises `Invalid`."""
    if not isinstance(item_type, str) or item_type not in PAYLOADS:
        raise Invalid(f"Unknown item type {item_type!r}; use one of {', '.join(PAYLOADS)}.")
    try:
        return PAYLOADS[item_type].model_validate(data).model_dump(exclude_none=True)
    except ValidationError as error:
        raise Invalid(explain(error, where)) from None


def user_message(text: str, **more: Any) -> Json:
    return {"role": "user", "content": [{"type": "input_text", "text": text}], **more}


def assistant_message(text: str, agent_name: str) -> Json:
    content = [{"type": "output_text", "text": text}]
    return {"role": "assistant", "content": content, "model": agent_name}


def with_text(message: Json, text: str) -> Json:
    """Returns a user message with its text replaced and its files kept."""
    files = [block for block in message["content"] if "file_id" in block]
    return message | {"content": [{"type": "input_text", "text": text}, *files]}


def file_ids(data: Json) -> list[str]:
    return [block["file_id"] for block in data.get("content") or () if "file_id" in block]


def visible_text(message: Json) -> str:
    """What people see of a message, which leaves out the server's own words to the model."""
    text = "\n".join(block["text"] for block in message["content"] if "text" in block)
    if notice := message.get("notice"):
        start, end = notice.get("span", (0, 0))
        return f"{notice['agent']} {notice['title']}: {text[start:end]}"
    is_interrupt = message.get("interrupted") and message["role"] == "user"
    return "" if is_interrupt or message.get("is_meta") else text


def denial(reason: str) -> str:
    return f"[Denied by policy: {reason}]"
