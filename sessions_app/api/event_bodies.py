"""The events that a client posts."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from omnigent.core.text import Json
from sessions_app import content
from sessions_app.api.client_tools import MAX_TOOLS, ClientTool
from sessions_app.api.parsing import MAX_ENTRIES
from sessions_app.content import Payload

Name = Annotated[str, Field(min_length=1, max_length=200)]


class MessageEvent(Payload):
    """A user's message, which gets a response."""

    type: Literal["message"]
    data: content.Message
    tools: list[ClientTool] | None = Field(None, max_length=MAX_TOOLS)
    model_override: str | None = None
    steer: bool | None = Field(None, description="Read it at the running turn's next step.")


class SlashCommandEvent(Payload):
    """Use one of the agent's skills."""

    type: Literal["slash_command"]
    data: content.SlashCommand


class OutputEvent(Payload):
    """The output of a tool that the client ran."""

    type: Literal["function_call_output"]
    data: content.FunctionCallOutput


class ControlEvent(Payload):
    type: Literal["stop_session", "compact", "retry"]


class Interrupt(Payload):
    keep_messages: bool = Field(
        default=False, description="Answer people's waiting messages at once."
    )


class InterruptEvent(Payload):
    type: Literal["interrupt"]
    data: Interrupt = Interrupt.model_construct()


class Approval(Payload):
    elicitation_id: Name
    action: Literal["accept", "decline", "cancel"]
    content: Any = None

    @field_validator("content")
    @classmethod
    def _limit_entries(cls, value: Any) -> Any:
        if isinstance(value, list | dict) and len(value) > MAX_ENTRIES:
            raise ValueError(f"It may have at most {MAX_ENTRIES:,} entries.")
        return value


class ApprovalEvent(Payload):
    type: Literal["approval"]
    data: Approval


class AssistantMessage(Payload):
    agent: Name
    text: str = Field(min_length=1)


class AssistantMessageEvent(Payload):
    """Store an answer that was made elsewhere."""

    type: Literal["external_assistant_message"]
    data: AssistantMessage


class ExternalItem(Payload):
    item_type: str = Field(json_schema_extra={"enum": list(content.PAYLOADS)})
    item_data: Json = Field(max_length=MAX_ENTRIES)
    response_id: str | None = Field(None, max_length=200)


class ExternalItemEvent(Payload):
    """Store any item that was made elsewhere."""

    type: Literal["external_conversation_item"]
    data: ExternalItem


EventBody = (
    MessageEvent
    | SlashCommandEvent
    | OutputEvent
    | ControlEvent
    | InterruptEvent
    | ApprovalEvent
    | AssistantMessageEvent
    | ExternalItemEvent
)
