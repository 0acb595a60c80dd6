"""What Claude Code sends to a hook. Its other fields are skipped."""

from typing import Annotated, Any

from pydantic import Field, ValidationError

from omnigent.core.errors import Invalid
from omnigent.core.text import Json
from sessions_app.content import Payload, explain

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
    error_details: Any = None
    last_assistant_message: str | None = None
    compact_summary: str | None = None

    @classmethod
    def read(cls, body: Any) -> "Hook":
        try:
            return cls.model_validate(body)
        except ValidationError as error:
            raise Invalid(f"This is no hook of Claude Code: {explain(error, 'body')}") from None

    @property
    def by_user(self) -> bool:
        """Whether the person at the terminal caused it. A background result is a prompt too."""
        if self.hook_event_name == "SessionStart":
            return self.source != "compact"
        typed = not self.prompt.lstrip().startswith("<task-notification>")
        return self.hook_event_name == "UserPromptSubmit" and typed

    @property
    def of_compaction(self) -> bool:
        return self.hook_event_name.endswith("Compact") or self.source == "compact"
