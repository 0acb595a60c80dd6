"""A tree of sessions as its events describe it, drawn for a terminal."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from rich.table import Table
from rich.text import Text

from omnigent.client.display import one_line, printable
from omnigent.core.text import Json

# The status that is shown for an idle session. With no outcome, it waits for a slot.
IDLE = {"completed": "completed", "cancelled": "cancelled", "denied": "cancelled", None: "queued"}
STYLES = {
    "running": "cyan",
    "waiting": "yellow",
    "completed": "green",
    "failed": "red",
    "denied": "magenta",
    "over_budget": "bold yellow",
}


def message_text(message: Json) -> str:
    return "\n".join(block["text"] for block in message["content"] if "text" in block)


def total_tokens(usage_by_model: Json) -> int:
    return sum(used["total_tokens"] or 0 for used in usage_by_model.values())


@dataclass
class Member:
    session_id: str
    title: str = ""
    status: str = "queued"
    outcome: str | None = None
    tokens: int = 0
    error: Json | None = None
    last_text: str | None = None
    denial: str | None = None
    children: list["Member"] = field(default_factory=list)
    _since: float | None = None
    _worked: float = 0

    @property
    def seconds(self) -> float:
        return self._worked + (time.monotonic() - self._since if self._since else 0)

    @property
    def state(self) -> str:
        return self.outcome or self.status

    @property
    def answer(self) -> str | None:
        """What it said before it was stopped, or failed, is no answer."""
        return self.last_text if self.outcome == "completed" else None

    def become(self, status: str, outcome: str | None) -> None:
        if status == "idle":
            status = IDLE.get(outcome, "queued")
        self._worked, self.status, self.outcome = self.seconds, status, outcome
        self._since = time.monotonic() if status in ("running", "waiting") else None

    def __str__(self) -> str:
        return f"{self.title}: {self.state}, {self.seconds:.1f} s, {self.tokens:,} tokens"

    def as_json(self) -> Json:
        return {
            "session_id": self.session_id,
            "title": self.title,
            "status": self.status,
            "outcome": self.outcome,
            "answer": self.answer,
            "error": self.error,
            "seconds": round(self.seconds, 3),
            "total_tokens": self.tokens,
            "children": [child.as_json() for child in self.children],
        }


class Team:
    def __init__(self, session_id: str, name: str) -> None:
        self.root = Member(session_id, one_line(name))
        self._members = {session_id: self.root}

    def cancel(self) -> None:
        """Take note that the whole team was stopped."""
        for member in self._members.values():
            if member.outcome is None:
                member.become("idle", "cancelled")

    def _add(self, parent: Member, session_id: str, title: str | None) -> Member:
        if session_id not in self._members:
            self._members[session_id] = Member(session_id, one_line(title or session_id))
            parent.children.append(self._members[session_id])
        return self._members[session_id]

    def rejoin(self, parent: Member, child: Json) -> Member | None:
        """Add a child that is at work, if it was created before the first event that was heard."""
        if child["id"] in self._members or not child["busy"]:
            return None
        member = self._add(parent, child["id"], child["title"])
        member.become("running", None)
        return member

    def hear(self, event: Json) -> Member | None:
        """Take in an event, and give the member whose state it changed."""
        member = self._members.get(event.get("conversation_id", ""))
        match event:
            case _ if member is None:
                pass
            case {"type": "session.created", "child_session_id": child_id, "title": title}:
                self._add(member, child_id, title)
            case {"type": "session.child_session.updated", "child": child}:
                return self.rejoin(member, child)
            case {"type": "session.usage", "usage_by_model": usage}:
                member.tokens = total_tokens(usage)
            case {"type": "response.output_item.done", "item": {"role": "assistant"} as item}:
                if item.get("outcome") == "denied":
                    member.denial = message_text(item).removeprefix("[").removesuffix("]")
                else:
                    member.last_text, member.denial = message_text(item), None
            case {"type": "session.status", "status": status, "error": error}:
                member.error = error
                member.become(status, event.get("outcome"))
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

    def rows(self) -> Iterator[tuple[str, Member]]:
        """Each member, after the lines that connect it to its parent."""

        def walk(member: Member, branch: str, indent: str) -> Iterator[tuple[str, Member]]:
            yield branch, member
            for child in member.children:
                fork, below = ("└─ ", "   ") if child is member.children[-1] else ("├─ ", "│  ")
                yield from walk(child, indent + fork, indent + below)

        return walk(self.root, "", "")

    def __rich__(self) -> Table:
        table = Table.grid(padding=(0, 2))
        for justify in ("left", "left", "right", "right"):
            table.add_column(justify=justify, no_wrap=True)
        for branch, member in self.rows():
            name = Text.assemble((branch, "dim"), member.title)
            state = Text(member.state, STYLES.get(member.state, "dim"))
            table.add_row(name, state, f"{member.seconds:.1f} s", f"{member.tokens:,} tokens")
        return table
