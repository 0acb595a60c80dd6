"""A tree of sessions as its events describe it, drawn for a terminal."""

import math
import re
import time
from dataclasses import dataclass, field

from rich.table import Table
from rich.text import Text

from omnigent.core.text import Json
from sessions_app import wire

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
STYLES = {"running": "cyan", "waiting": "yellow", "completed": "green", "failed": "red"}


def printable(text: str) -> str:
    """Text from a model must not steer the terminal."""
    return _CONTROL.sub("", text)


@dataclass
class Member:
    session_id: str
    title: str = ""
    state: str = "queued"
    tokens: int = 0
    error: Json | None = None
    answer: str | None = None
    children: list["Member"] = field(default_factory=list)
    _since: float | None = None
    _worked: float = 0

    @property
    def seconds(self) -> float:
        return self._worked + (time.monotonic() - self._since if self._since else 0)

    def become(self, state: str) -> None:
        self._worked, self.state = self.seconds, state
        self._since = time.monotonic() if state in ("running", "waiting") else None

    def __str__(self) -> str:
        return f"{self.title}: {self.state}, {self.seconds:.1f} s, {self.tokens:,} tokens"

    def as_json(self) -> Json:
        return {
            "session_id": self.session_id,
            "title": self.title,
            "status": self.state,
            "answer": self.answer,
            "error": self.error,
            "seconds": round(self.seconds, 3),
            "total_tokens": self.tokens,
            "children": [child.as_json() for child in self.children],
        }


class Team:
    def __init__(self, session_id: str, name: str) -> None:
        self.root = Member(session_id, name)
        self._members = {session_id: self.root}
        self._endings: dict[str, str] = {}

    def hear(self, event: Json) -> Member | None:
        """Take in an event, and give the member whose state it changed."""
        member = self._members.get(event.get("conversation_id", ""))
        match event:
            case _ if member is None:
                pass
            case {"type": "session.created", "child_session_id": child_id, "title": title}:
                self._members[child_id] = Member(
                    child_id, " ".join(printable(title or child_id).split())
                )
                member.children.append(self._members[child_id])
            case {"type": "session.usage", "usage_by_model": usage}:
                member.tokens = wire.usage_totals(usage)["total_tokens"]
            case {"type": "response.output_item.done", "item": {"role": "assistant"} as item}:
                member.answer = wire.message_text(item)
            case {"type": "response.completed"}:
                self._endings[member.session_id] = "completed"
            case {"type": "session.interrupted"}:
                self._endings[member.session_id] = "cancelled"
            case {"type": "session.status", "status": status, "error": error}:
                ending = self._endings.get(member.session_id, "completed")
                member.error = error
                member.become(ending if status == "idle" else status)
                return member
        return None

    def trouble(self, event: Json) -> str | None:
        """Why a member waits, or why a child failed, which its parent may not pass on."""
        member = self._members.get(event.get("conversation_id", ""))
        match event:
            case {"type": "response.retry", "error": {"message": cause}} if member:
                attempt = f"Attempt {event['attempt']} of {event['max_attempts']}"
                cause += f" {attempt} follows in {math.ceil(event['delay_seconds'])} s."
            case {"type": "session.status", "error": {"message": cause}} if (
                member and member is not self.root
            ):
                pass
            case _:
                return None
        return printable(f"{member.title}: {cause}")

    def __rich__(self) -> Table:
        table = Table.grid(padding=(0, 2))
        for justify in ("left", "left", "right", "right"):
            table.add_column(justify=justify, no_wrap=True)

        def add(member: Member, branch: str, indent: str) -> None:
            name = Text.assemble((branch, "dim"), member.title)
            state = Text(member.state, STYLES.get(member.state, "dim"))
            table.add_row(name, state, f"{member.seconds:.1f} s", f"{member.tokens:,} tokens")
            for child in member.children:
                last = child is member.children[-1]
                add(child, indent + ("└─ " if last else "├─ "), indent + ("   " if last else "│  "))

        add(self.root, "", "")
        return table
