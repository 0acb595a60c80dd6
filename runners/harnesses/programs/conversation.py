"""The id of a program's own conversation for a session, and how much of the history it has seen."""

import hashlib
import html
import json
from collections.abc import Sequence
from itertools import dropwhile
from pathlib import Path

from omnigent.core.text import cut
from runners.harnesses.base import Attachment, Entry, Message, Request, ToolCall, ToolOutput

MAX_RECAP = 300_000
MAX_RECAPPED_TOOL_TEXT = 20_000
CONTINUE = "You were restarted. Go on from where this leaves off."


class SavedConversation:
    """Stored outside the program's home, where the program cannot write.

    Our history is authoritative. If the program's conversation is missing or differs, as after a
    fork or a change of harness, a new one starts with our history as text.
    """

    def __init__(self, state: Path, request: Request) -> None:
        self._path = state / f"{request.executor.harness}.json"
        self._history = request.history
        self._instructions = request.instructions
        self._seen, self._sent_instructions = 0, ""
        self.id: str | None = None
        if self._path.exists():
            saved_id, seen, digest, instructions = json.loads(self._path.read_bytes())
            if digest == _digest(self._history[:seen]):
                self.id, self._seen, self._sent_instructions = saved_id, seen, instructions

    def instructions_message(self, resumed: bool) -> list[str | Attachment]:
        """The instructions as a message, for a conversation that has none or has older ones."""
        if resumed and self._sent_instructions == self._instructions:
            return []
        return [f"<instructions>\n{self._instructions}\n</instructions>\n\n"]

    def prompt(self, resumed: bool) -> list[str | Attachment]:
        unseen = list(self._history)
        if resumed:  # Skip its own last answer, which was stored after `save`.
            unseen = list(dropwhile(lambda entry: not _starts_unseen(entry), unseen[self._seen :]))
        start = len(unseen)
        while start and _is_user(unseen[start - 1]):
            start -= 1
        asked = [
            part for entry in unseen[start:] if isinstance(entry, Message) for part in entry.parts
        ]
        if recap := "\n".join(filter(None, map(_as_text, unseen[:start])))[-MAX_RECAP:]:
            return [
                f"Earlier in this conversation:\n<history>\n{recap}\n</history>",
                *(asked or [CONTINUE]),
            ]
        return asked or [CONTINUE]

    def save(self, history: Sequence[Entry]) -> None:
        """Record that the program has seen `history`."""
        draft = self._path.with_suffix(".draft")
        mark = [self.id, len(history), _digest(history), self._instructions]
        draft.write_text(json.dumps(mark))
        draft.replace(self._path)

    def delete(self) -> None:
        self._path.unlink(missing_ok=True)


def _is_user(entry: Entry) -> bool:
    return isinstance(entry, Message) and entry.role == "user"


def _starts_unseen(entry: Entry) -> bool:
    return _is_user(entry) or isinstance(entry, ToolCall)


def _as_text(entry: Entry) -> str:
    match entry:
        case Message():
            files = [f"[{part.filename}]" for part in entry.parts if isinstance(part, Attachment)]
            return _element(entry.role, " ".join([entry.text, *files]))
        case ToolCall():
            arguments = cut(entry.arguments, MAX_RECAPPED_TOOL_TEXT)
            return _element("call", arguments, id=entry.call_id, tool=entry.name)
        case ToolOutput():
            return _element("output", cut(entry.output, MAX_RECAPPED_TOOL_TEXT), id=entry.call_id)
    return ""


def _element(tag: str, text: str, **attributes: str) -> str:
    """Escapes closing tags, so that the text cannot pose as another speaker."""
    named = "".join(f' {name}="{html.escape(value)}"' for name, value in attributes.items())
    inside = text.replace("</", "<\\/")
    return f"<{tag}{named}>{inside}</{tag}>"


def _digest(history: Sequence[Entry]) -> str:
    said = [entry.text for entry in history if isinstance(entry, Message)]
    return hashlib.sha256(json.dumps([len(history), said]).encode()).hexdigest()
