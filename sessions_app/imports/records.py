"""The records that both transcript formats are parsed into, and lenient readers of JSON values."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Protocol

from pydantic import Field, TypeAdapter, ValidationError

from omnigent.core.text import Json, clean
from sessions_app import content
from sessions_app.models import CallOutcome
from sessions_app.models.usage import TokenUsage

_COUNT: TypeAdapter[int] = TypeAdapter(Annotated[int, Field(ge=0, le=10**12)])


@dataclass(frozen=True)
class Header:
    """Identifies a transcript's conversation and sub-agent, with the other program's ids."""

    provider: str
    root_id: str
    workspace: str = ""
    id: str = ""  # This field and the ones below are set only for a sub-agent.
    parent_id: str = ""
    depth: int = 0
    alias: str = ""  # Another name that the launching call may use for it.
    kind: str = ""
    task: str = ""


@dataclass
class Launch:
    """What a parent's transcript says about one sub-agent."""

    call_id: str
    kind: str = ""
    task: str = ""
    model: str = ""
    at: datetime | None = None
    answered: bool = False
    agent_id: str = ""
    path: str = ""  # Codex may answer with this in place of an id.
    instruction: str = ""
    status: str | None = None
    error: str = ""
    ended_at: datetime | None = None

    @property
    def names(self) -> set[str]:
        return {self.call_id, self.agent_id, self.path} - {""}

    def end(self, status: str, row: Json, error: str = "") -> None:
        self.status, self.error, self.ended_at = status, clean(error[:4000]), time_of(row)


@dataclass(frozen=True)
class Entry:
    type: str
    data: Json
    outcome: CallOutcome | None = None


@dataclass(frozen=True)
class ModelCall:
    key: str  # The same for every mention of one model call.
    spend: TokenUsage


@dataclass(frozen=True)
class Progress:
    """The status of the transcript's latest task, or None if that has not ended."""

    status: str | None


Record = Entry | ModelCall | Progress


class Reader(Protocol):
    launches: dict[str, Launch]

    def read(self, row: Json) -> Iterator[Record]:
        """Yields the records in the next row, which may be any JSON object."""


def user_message(text: str, **more: Any) -> Entry:
    return Entry("message", content.user_message(text, **more))


def compaction(summary: str, tokens: int = 0) -> Entry:
    return Entry("compaction", {"summary": summary, "last_item_id": "", "token_count": tokens})


def reasoning(text: str) -> Entry:
    return Entry("reasoning", {"summary": [{"type": "summary_text", "text": text}]})


def call_output(call_id: str, output: str, has_failed: bool) -> Entry:
    outcome = CallOutcome.FAILED if has_failed else CallOutcome.COMPLETED
    return Entry("function_call_output", {"call_id": call_id, "output": output}, outcome)


def error(message: str) -> Entry:
    return Entry("error", {"source": "llm", "code": "provider_error", "message": message})


def text_of(blocks: Any) -> str:
    """Returns the text of a string or a list of blocks, with a note for each attachment."""
    if isinstance(blocks, str):
        return blocks
    texts = []
    for block in blocks if isinstance(blocks, list) else ():
        match block:
            case {"text": str(text)}:
                texts.append(text)
            case {"type": "image" | "input_image" | "document" | "input_file"}:
                texts.append("[An attachment was not imported.]")
            case {"encrypted_content": str(text)}:  # Only some providers do encrypt it.
                texts.append(text if " " in text else "[Encrypted by the provider.]")
    return "\n".join(texts)


def get_str(source: Any, key: str, limit: int = 200) -> str:
    value = source.get(key) if isinstance(source, dict) else None
    return clean(value[:limit]) if isinstance(value, str) else ""


def get_int(source: Any, key: str) -> int:
    value = source.get(key) if isinstance(source, dict) else None
    try:
        return _COUNT.validate_python(value)
    except ValidationError:
        return 0


def time_of(row: Json) -> datetime | None:
    try:
        moment = datetime.fromisoformat(get_str(row, "timestamp"))
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC) if 1970 < moment.year < 3000 else None


def parse(text: str | bytes) -> Json | None:
    """Returns the object in a JSON text, or None if it holds anything else."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
