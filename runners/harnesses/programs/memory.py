"""Which conversation a program has for a session, and what of the history it has yet to hear."""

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
GO_ON = "You were restarted. Go on from where this leaves off."


class Memory:
    """Kept outside the program's home, where it cannot write.

    The stored history is the truth. Where the program's own is missing or tells another story, as
    after a fork or a change of harness, a new conversation begins with ours as text.
    """

    def __init__(self, state: Path, request: Request) -> None:
        self._path = state / f"{request.executor.harness}.json"
        self._history = request.history
        self._instructions = request.instructions
        self._heard, self._told = 0, ""
        self.conversation: str | None = None
        if self._path.exists():
            conversation, heard, digest, told = json.loads(self._path.read_bytes())
            if digest == _digest(self._history[:heard]):
                self.conversation, self._heard, self._told = conversation, heard, told

    def briefing(self, resumed: bool) -> list[str | Attachment]:
        """The instructions as a message, for a conversation that has none or has older ones."""
        if resumed and self._told == self._instructions:
            return []
        return [f"<instructions>\n{self._instructions}\n</instructions>\n\n"]

    def prompt(self, resumed: bool) -> list[str | Attachment]:
        news = list(self._history)
        if resumed:  # Its last words were stored after the mark.
            news = list(dropwhile(lambda entry: not _is_news(entry), news[self._heard :]))
        start = len(news)
        while start and _is_user(news[start - 1]):
            start -= 1
        asked = [
            part for entry in news[start:] if isinstance(entry, Message) for part in entry.parts
        ]
        if recap := "\n".join(filter(None, map(_retold, news[:start])))[-MAX_RECAP:]:
            return [
                f"Earlier in this conversation:\n<history>\n{recap}\n</history>",
                *(asked or [GO_ON]),
            ]
        return asked or [GO_ON]

    def note(self, history: Sequence[Entry]) -> None:
        """The program has taken in this much."""
        draft = self._path.with_suffix(".draft")
        mark = [self.conversation, len(history), _digest(history), self._instructions]
        draft.write_text(json.dumps(mark))
        draft.replace(self._path)

    def forget(self) -> None:
        self._path.unlink(missing_ok=True)


def _is_user(entry: Entry) -> bool:
    return isinstance(entry, Message) and entry.role == "user"


def _is_news(entry: Entry) -> bool:
    return _is_user(entry) or isinstance(entry, ToolCall)


def _retold(entry: Entry) -> str:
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
    """Nothing in it can close it, and so speak as someone else."""
    named = "".join(f' {name}="{html.escape(value)}"' for name, value in attributes.items())
    inside = text.replace("</", "<\\/")
    return f"<{tag}{named}>{inside}</{tag}>"


def _digest(history: Sequence[Entry]) -> str:
    said = [entry.text for entry in history if isinstance(entry, Message)]
    return hashlib.sha256(json.dumps([len(history), said]).encode()).hexdigest()
