"""What the chat does with each event and each thing that the user does, one at a time."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Self

from omnigent.client import choosing
from omnigent.client.connection import CLONE_TIMEOUT, Connection
from omnigent.client.conversation import ENDED, Conversation, Say
from omnigent.client.display import one_line
from omnigent.client.elicitations import NO, YES, Elicitation
from omnigent.core.errors import Invalid, Refusal
from omnigent.core.text import Json


class Controller:
    """Other threads put actions in `inbox`, and one thread runs them with `step`."""

    conversation: Conversation

    def __init__(self, server: Connection, say: Say) -> None:
        self.server, self.say = server, say
        self.inbox: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self.attachments: list[Json] = []  # Content blocks for the next message.
        self.is_done = self.was_refused = False
        self.failure: Refusal | None = None  # Why the chat cannot go on.
        self._is_open = self._is_unused = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._is_open or self.failure:
            return
        self._leave()
        if not self._is_unused:
            goes_on = "The team works on." if self.server.browser_url else "The team is paused."
            state = f"{goes_on} " if self.conversation.is_busy else ""
            self.say(f"{state}To come back: omnigent attach {self.conversation.id}", "dim")

    def start(self, agent_id: str, **fields: object) -> None:
        body = {"agent_id": agent_id, **fields}
        session = self.server.call("POST", "/v1/sessions", json=body, timeout=CLONE_TIMEOUT)
        self.join(session["id"])
        self._is_unused = True

    def join(self, id_or_page: str) -> None:
        session = choosing.find_session(self.server, id_or_page)
        if self._is_open and session["id"] == self.conversation.id:
            raise Invalid("You are in that session.")
        where = self.server.page(session["id"]) or session["id"]
        self.say(f"{one_line(session['agent_name'])} · {where} · /help", "dim")
        conversation = Conversation(self.server, session["id"], self.say)
        conversation.open(lambda event: self.inbox.put(partial(self._hear, conversation, event)))
        if self._is_open:
            self._leave()
            if self.conversation.is_busy:
                self.say(f"The team of {self.conversation.id} works on.", "yellow")
        self.conversation, self.attachments = conversation, []
        self._is_open, self._is_unused = True, False
        if not conversation.may_write:
            self.say("You may read this session, but not write to it.", "yellow")

    def _leave(self) -> None:
        """Delete a new session that nobody wrote to, which `--continue` would otherwise pick."""
        conversation = self.conversation
        conversation.is_closed = True
        if self._is_unused:
            with suppress(Refusal):
                session = self.server.call("GET", conversation.path, timeout=3)
                self._is_unused = not session["items"] and session["status"] == "idle"
                if self._is_unused:
                    self.server.call("DELETE", conversation.path, timeout=3)

    def step(self) -> None:
        try:
            self.inbox.get()()
        except Refusal as refusal:
            self.was_refused = True
            self.say(refusal.message, "red")

    def _hear(self, conversation: Conversation, event: Json) -> None:
        if conversation.is_closed:
            return
        if event["type"] == ENDED:
            self.failure, self.is_done = Refusal(event["message"]), True
        else:
            conversation.hear(event)

    def send(self, text: str) -> None:
        """Send a message. If the lead is at work, it reads the message at its next step."""
        content = [{"type": "input_text", "text": text}, *self.attachments]
        self.ask_for("message", data={"role": "user", "content": content}, steer=True)
        self.attachments = []

    def ask_for(self, type_: str, **fields: object) -> None:
        """Post an event that starts work."""
        answer = self.conversation.post(type_, **fields)
        self.conversation.shown_items.add(answer.get("item_id", ""))  # The screen has echoed it.
        self.conversation.is_busy, self._is_unused = True, False

    def answer(self, asked: Elicitation, line: str) -> None:
        if asked not in self.conversation.pending:
            raise Invalid("That request is already settled, so nothing was sent.")
        if not asked.is_question and line.lower() not in (*YES, *NO):
            raise Invalid("That was not sent. Answer the approval first, with y or n.")
        self.conversation.resolve(asked, asked.verdict(line))

    def interrupt(self) -> None:
        """End the lead's response. If only its sub-agents are at work, stop them."""
        conversation = self.conversation
        if not conversation.snapshot()["active_response_id"]:
            conversation.post("stop_session")
            return
        conversation.post("interrupt")
        if conversation.snapshot()["status"] == "running":
            self.say("Interrupted. Sub-agents are still at work: Ctrl-C stops them too.", "yellow")
