"""The events that a client posts, one shape for each type."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from omnigent.core.text import Json
from sessions_app import content
from sessions_app.api.client_tools import MAX_TOOLS, ClientTool


class MessageEvent(BaseModel):
    """A user's message, which gets a response."""

    type: Literal["message"]
    data: content.Message
    tools: list[ClientTool] | None = Field(None, max_length=MAX_TOOLS)
    model_override: str | None = None


class SlashCommandEvent(BaseModel):
    """Use one of the agent's skills."""

    type: Literal["slash_command"]
    data: content.SlashCommand


class OutputEvent(BaseModel):
    """The output of a tool that the client ran."""

    type: Literal["function_call_output"]
    data: content.FunctionCallOutput


class ControlEvent(BaseModel):
    type: Literal["interrupt", "stop_session", "compact"]


class Approval(BaseModel):
    elicitation_id: str
    action: Literal["accept", "decline", "cancel"]
    content: Any = None


class ApprovalEvent(BaseModel):
    type: Literal["approval"]
    data: Approval


class AssistantMessage(BaseModel):
    agent: str
    text: str


class AssistantMessageEvent(BaseModel):
    """Store an answer that was made elsewhere."""

    type: Literal["external_assistant_message"]
    data: AssistantMessage


class ExternalItem(BaseModel):
    item_type: str = Field(json_schema_extra={"enum": list(content.PAYLOADS)})
    item_data: Json
    response_id: str | None = None


class ExternalItemEvent(BaseModel):
    """Store any item that was made elsewhere."""

    type: Literal["external_conversation_item"]
    data: ExternalItem


Event = (
    MessageEvent
    | SlashCommandEvent
    | OutputEvent
    | ControlEvent
    | ApprovalEvent
    | AssistantMessageEvent
    | ExternalItemEvent
)
