"""The body of a Claude Code hook request. Unknown fields are ignored."""

from typing import Annotated, Any

from pydantic import Field, ValidationError

from omnigent.core.errors import Invalid
from omnigent.core.text import Json
from sessions_app.content import Payload, explain
from sessions_app.models import CallOutcome

Short = Annotated[str, Field(max_length=200)]


class Hook(Payload):
    hook_event_name: str
    session_id: Annotated[Short, Field(min_length=1)]
    agent_id: Short | None = None
    agent_type: Short | None = None
    model: Short | None = None
    source: str | None = None
    prompt: str = ""
    tool_name: str = ""
    tool_input: Json = {}
    tool_use_id: str = ""
    tool_response: Any = None
    error: Any = None
    is_interrupt: Any = None
    error_details: Any = None
    last_assistant_message: str | None = None
    compact_summary: str | None = None

    @classmethod
    def read(cls, body: Any) -> "Hook":
        try:
            return cls.model_validate(body)
        except ValidationError as error:
            raise Invalid(f"This is not a Claude Code hook: {explain(error, 'body')}") from None

    @property
    def by_user(self) -> bool:
        """Whether the person at the terminal caused it. A background result is a prompt too."""
        if self.hook_event_name == "SessionStart":
            return self.source != "compact"
        typed = not self.prompt.lstrip().startswith("<task-notification>")
        return self.hook_event_name == "UserPromptSubmit" and typed

    @property
    def call_outcome(self) -> CallOutcome:
        """The outcome of the tool call, for a hook that reports its end."""
        if self.hook_event_name != "PostToolUseFailure":
            return CallOutcome.COMPLETED
        return CallOutcome.CANCELLED if self.is_interrupt else CallOutcome.FAILED

    @property
    def is_compaction(self) -> bool:
        return self.hook_event_name.endswith("Compact") or self.source == "compact"
