"""One session as the chat shows it: its transcript, its team and what it waits for."""

import math
import threading
from collections.abc import Callable, Iterator

from omnigent.client.connection import LOST, RESTORED, Connection, session_path
from omnigent.client.display import one_line, printable
from omnigent.client.elicitations import Elicitation
from omnigent.client.team import STYLES, Member, Team, message_text, total_tokens
from omnigent.core.errors import Refusal
from omnigent.core.text import Json

Say = Callable[[str, str], None]  # Prints a text in a style of rich's.

EDIT = 2  # The permission level that lets a user write.
RECENT_MESSAGES = 10
ENDED = "connection.ended"


class Conversation:
    """Only `follow` runs in a thread of its own. The screen reads the public attributes."""

    def __init__(self, server: Connection, session_id: str, say: Say) -> None:
        self.server, self.id, self.say = server, session_id, say
        self.path = session_path(session_id)
        self.team = Team(session_id, "")
        self.draft = ""  # The answer that is being written.
        self.pending: list[Elicitation] = []
        self.files: dict[str, Json] = {}  # Those that the team was seen to hand back.
        self.is_busy = self.may_write = self.is_closed = False
        self.is_connected = True
        self.shown_items: set[str] = set()

    def open(self, deliver: Callable[[Json], None]) -> None:
        """Show how the session stands, and pass each later event to `deliver` from a thread."""
        events = self.server.events(self.id, None, math.inf)
        # The stream opens before the snapshot is read, so that nothing falls between them.
        if next(events)["type"] == LOST:
            raise Refusal(f"The server at {self.server.url} does not open the session's stream.")
        self._load(RECENT_MESSAGES)
        threading.Thread(target=self._follow, args=[events, deliver], daemon=True).start()

    def _follow(self, events: Iterator[Json], deliver: Callable[[Json], None]) -> None:
        try:
            for event in events:
                if self.is_closed:
                    return
                deliver(event)
        except Refusal as refusal:
            deliver({"type": ENDED, "message": refusal.message})

    def snapshot(self) -> Json:
        return self.server.call("GET", self.path, params={"include_items": False})

    def post(self, type_: str, **fields: object) -> Json:
        event, headers = {"type": type_, **fields}, {"Prefer": "respond-async"}
        return self.server.call("POST", f"{self.path}/events", json=event, headers=headers)

    def _load(self, message_count: int) -> None:
        session = self.server.call("GET", self.path)
        items = [item["data"] | item for item in session["items"]]
        self.team, self.draft = Team(self.id, session["agent_name"]), ""
        for item in list(filter(is_spoken, items))[-message_count:]:
            self._show_once(item)
        self.shown_items.update(item["id"] for item in items)
        self.may_write = session["permission_level"] >= EDIT
        self.team.root.tokens = total_tokens(session["usage_by_model"])
        self.team.root.become(session["status"], session["outcome"])
        self.is_busy = session["status"] == "running"
        if self.is_busy:
            self._load_children(self.team.root)
        elif session["last_task_error"]:
            self.say(session["last_task_error"]["message"], "red")
        self._set_pending([Elicitation.of(self.id, r) for r in session["pending_elicitations"]])

    def _load_children(self, parent: Member) -> None:
        path = f"{session_path(parent.session_id)}/child_sessions"
        for child in self.server.rows(path, order="asc"):
            if member := self.team.rejoin(parent, child):
                self._load_children(member)

    def hear(self, event: Json) -> None:
        if event["type"] == "session.status" and event["conversation_id"] == self.id:
            self._change_status(event)
        elif (member := self.team.hear(event)) and member.outcome:
            self.say(f"· {member}", STYLES.get(member.state, "dim"))
        if trouble := self.team.trouble(event):
            self.say(trouble, "yellow")
        if event["type"] in (LOST, RESTORED):
            self.is_connected, self.draft = event["type"] == RESTORED, ""
            dropped = "The connection dropped. Reconnecting."
            self.say("Reconnected." if self.is_connected else dropped, "yellow")
        elif event["type"] == "session.reset":
            self._load(100)
        elif event["type"] == "response.output_file.done":
            file = {"id": event["file_id"], "name": event["filename"]}
            self.files[file["id"]] = file | {"session_id": event["conversation_id"]}
            self.say(f"Handed back {one_line(file['name'])}. /save downloads it.", "green")
        elif event.get("conversation_id") == self.id:
            self._hear_from_lead(event)

    def _change_status(self, event: Json) -> None:
        was_working = self.team.root.status in ("running", "waiting")
        self.is_busy = event["status"] in ("running", "waiting")
        if self.is_busy and not was_working:  # New work starts with a clear team and clock.
            previous, self.team = self.team.root, Team(self.id, self.team.root.title)
            self.team.root.tokens = previous.tokens
        self.team.hear(event)
        if event["error"]:
            self.say(event["error"]["message"], "red")
        elif event.get("outcome") in ("cancelled", "denied"):
            self.say(f"{event['outcome'].capitalize()}.", "yellow")

    def _hear_from_lead(self, event: Json) -> None:
        match event["type"]:
            case "response.output_text.delta":
                self.draft += printable(event["delta"])
            case "response.output_text.draft" | "response.output_text.reset":
                self.draft = printable(event.get("text", ""))
            case "response.completed" | "response.failed" | "response.cancelled":
                self.draft = ""
            case "response.output_item.done":
                self.draft = ""
                self._show_once(event["item"])
            case "session.input.consumed":
                stored = event["data"]
                self._show_once(stored["data"] | {"id": stored["item_id"], "type": stored["type"]})
            case "response.compaction.completed":
                self.say("The older history was summarised.", "dim")
            case "response.elicitation_request":
                self._set_pending([*self.pending, Elicitation.of(self.id, event)])
            case "response.elicitation_resolved":
                path = f"{self.path}/elicitations/{event['elicitation_id']}"
                if self.asked and self.asked.path == path and event["action"] != "cancel":
                    self.say("(settled elsewhere)", "dim")
                self._set_pending([each for each in self.pending if each.path != path])

    @property
    def asked(self) -> Elicitation | None:
        """The request that the next line answers."""
        return next(iter(self.pending), None)

    def _set_pending(self, pending: list[Elicitation]) -> None:
        """Only the first is shown, so that there is no doubt what a `y` approves."""
        before, self.pending = self.asked, list(dict.fromkeys(pending))
        if self.asked and self.asked != before:
            self.say(self.asked.text, "bold yellow")

    def resolve(self, asked: Elicitation, verdict: Json) -> None:
        self.server.call("POST", f"{asked.path}/resolve", json=verdict)
        self._set_pending([each for each in self.pending if each != asked])

    def _show_once(self, item: Json) -> None:
        if item["id"] not in self.shown_items:
            self.shown_items.add(item["id"])
            self.show(item)

    def show(self, item: Json) -> None:
        if item["type"] == "function_call":
            self.say(one_line(f"· {item['name']} {item['arguments']}", 100), "dim")
        elif item["type"] == "function_call_output" and item.get("outcome") in ("failed", "denied"):
            self.say(one_line(f"· {item['output']}"), "yellow")
        elif is_spoken(item):
            names = [f"[{part['filename']}]" for part in item["content"] if part.get("filename")]
            text = " ".join([message_text(item), *names])
            if item["role"] == "user":
                self.say(f"> {text}", "bold")
            else:
                self.say(f"{text}\n", "magenta" if item.get("outcome") == "denied" else "")


def is_spoken(item: Json) -> bool:
    """Whether it is a message from a person or an agent, and not one that the server wrote."""
    if item["type"] != "message" or item.get("is_meta") or "notice" in item:
        return False
    return item["role"] == "assistant" or not item.get("interrupted")
