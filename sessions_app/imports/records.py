"""What a transcript says, in no program's terms."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Protocol

from pydantic import Field, TypeAdapter, ValidationError

from omnigent.core.text import Json, clean
from sessions_app import content
from sessions_app.spend import Spend

_COUNT: TypeAdapter[int] = TypeAdapter(Annotated[int, Field(ge=0, le=10**12)])


@dataclass(frozen=True)
class Heading:
    """Whose transcript a file is. Ids are the program's own."""

    provider: str
    root_id: str
    workspace: str = ""
    id: str = ""  # This and the rest are a sub-agent's.
    parent_id: str = ""
    depth: int = 0
    alias: str = ""  # What else its launch may know it by.
    kind: str = ""
    task: str = ""


@dataclass
class Launch:
    """A sub-agent as its parent's transcript tells of it."""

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


@dataclass(frozen=True)
class Spent:
    key: str  # The same for every mention of one model call.
    spend: Spend


@dataclass(frozen=True)
class Progress:
    """How the transcript's own latest task stands. None: it has not ended."""

    status: str | None


Record = Entry | Spent | Progress


class Reader(Protocol):
    launches: dict[str, Launch]

    def read(self, row: Json) -> Iterator[Record]:
        """What the next row says. Any JSON object may come, and most say nothing."""


def said(text: str, **more: Any) -> Entry:
    return Entry("message", content.user_message(text, **more))


def summed_up(summary: str, tokens: int = 0) -> Entry:
    return Entry("compaction", {"summary": summary, "last_item_id": "", "token_count": tokens})


def thought(text: str) -> Entry:
    return Entry("reasoning", {"summary": [{"type": "summary_text", "text": text}]})


def failed(message: str) -> Entry:
    return Entry("error", {"source": "llm", "code": "provider_error", "message": message})


def text_of(blocks: Any) -> str:
    """The text of a string or a list of blocks. An image or a document leaves only a note."""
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


def name_in(holder: Any, key: str, limit: int = 200) -> str:
    value = holder.get(key) if isinstance(holder, dict) else None
    return clean(value[:limit]) if isinstance(value, str) else ""


def count_in(holder: Any, key: str) -> int:
    value = holder.get(key) if isinstance(holder, dict) else None
    try:
        return _COUNT.validate_python(value)
    except ValidationError:
        return 0


def time_of(row: Json) -> datetime | None:
    try:
        moment = datetime.fromisoformat(name_in(row, "timestamp"))
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC) if 1970 < moment.year < 3000 else None
