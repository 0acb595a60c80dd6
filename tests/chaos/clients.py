"""Users who talk, steer, interrupt, approve and watch through whichever web process answers."""

import json
import random
import threading
import time
from contextlib import suppress
from itertools import count
from typing import NamedTuple

import httpx2

from tests.chaos.teams import team
from tests.support.api import message


class Interrupt(NamedTuple):
    session_id: str
    answered_at: float  # It took effect before this.


class Conversation:
    """One team, a few messages to it, and the stream of its tree, resumed as often as it breaks."""

    def __init__(self, apis, name, over, has_timers):
        self.session_id = None
        self.accepted, self.events, self.errors = {}, [], []  # Accepted: each text's session.
        self.interrupts, self.acts = [], []
        self._has_timers, self._numbers = has_timers, count()
        self.finished, self._statuses = False, []
        self._apis, self._name, self._over = apis, name, over
        self._dice = random.Random(name)

    def hold(self):
        agent = team(self._dice)
        while not (made := self._try(lambda api: api.upload(agent))):
            if self._over.is_set():
                return
        self.session_id = made["session_id"]
        self._path = f"/v1/sessions/{self.session_id}"
        threading.Thread(target=self._watch, daemon=True).start()
        acts = [self._say, self._say, self._steer, self._chat, self._chat, self._compact]
        if self._dice.random() < 0.3:  # In the other teams, no interrupt can excuse anything.
            acts += [self._interrupt] * 4
        for act in [self._say, *self._dice.choices(acts, k=self._dice.randint(0, 4))]:
            act()
            time.sleep(self._dice.uniform(0, 2))
        while not (self.finished or self._over.wait(0.5)):
            self._attend()

    def _say(self):
        self._message("message", self.session_id)

    def _steer(self):
        self._message("steer", self._dice.choice([self.session_id, self._child()]), steer=True)

    def _chat(self):
        for _ in range(15):  # The team may not have started a child yet.
            if (child_id := self._child()) != self.session_id:
                break
            time.sleep(0.2)
        self._message("message" if child_id == self.session_id else "chat", child_id)

    def _compact(self):
        self._send(
            "compact", self._dice.choice([self.session_id, self._child()]), {"type": "compact"}
        )

    def _interrupt(self):
        session_id = self._dice.choice([self.session_id, self._child()])
        data = {"keep_messages": self._dice.random() < 0.5}
        self._send("interrupt", session_id, {"type": "interrupt", "data": data})
        self.interrupts.append(Interrupt(session_id, time.time()))

    def _child(self):
        """A descendant that the stream has shown, or the root while there is none."""
        known = {who for _, who, _ in self._statuses} - {self.session_id}
        return self._dice.choice(sorted(known) or [self.session_id])

    def _message(self, kind, session_id, **flags):
        text = f"<{kind} {self._name} {next(self._numbers)}>"
        if self._send(kind, session_id, message(text) | flags):
            self.accepted[text] = session_id

    def _send(self, kind, session_id, event):
        """Repeat it under one key until the server has it, so that it must take effect once."""
        key = {"Idempotency-Key": f"{self._name} {next(self._numbers)}"}

        def post(api):
            return api.post(f"/v1/sessions/{session_id}/events", json=event, headers=key)

        while not (self._over.is_set() or self.errors):
            if self._try(post) is not None:
                self.acts.append(kind)
                return True
        return False

    def _attend(self):
        now = self._try(lambda api: api.get(self._path, params={"include_items": "false"}))
        if now is None:
            return
        for asked in now["pending_elicitations"]:
            route = f"{self._path}/elicitations/{asked['elicitation_id']}/resolve"
            verdict = {"action": self._dice.choice(["accept", "accept", "accept", "cancel"])}
            self._try(lambda api, route=route, verdict=verdict: api.post(route, json=verdict))
        if now["status"] in ("idle", "failed") and (last := self._caught_up()):
            # If no event came meanwhile, no timer was set or fired while we looked for one.
            self.finished = not self._has_timers(self.session_id) and self._caught_up() == last

    def _caught_up(self):
        """The last event's number, if we have all events and they leave no session at work.

        A root reads `failed` while its children go on, and their results wake it again.
        """
        for event in self._read(0):  # A new stream begins by saying how far the events go.
            last = event["last_event_id"]
            if last > (self.events[-1][0] if self.events else 0):
                return None
            statuses = {who: status for number, who, status in self._statuses if number <= last}
            return last if set(statuses.values()) <= {"idle", "failed"} else None
        return None

    def _try(self, request):
        with suppress(httpx2.TransportError):
            response = request(random.choice(self._apis))
            if response.is_success:
                return response.json() if response.content else {}
            if response.status_code != 503:
                self.errors.append(f"{response.url}: {response.status_code} {response.text}")
        time.sleep(0.3)
        return None

    def _watch(self):
        while not (self.finished or self._over.is_set()):
            for event in self._read(self.events[-1][0] if self.events else 0):
                if event["type"] == "session.status":
                    self._statuses.append((event["id"], event["conversation_id"], event["status"]))
                if event["id"] is not None:
                    self.events.append((event["id"], event["type"]))
                if self.finished:
                    return
            time.sleep(0.2)

    def _read(self, after):
        route, headers = f"{self._path}/stream?tree=true", {"Last-Event-ID": str(after)}
        api, fields = random.choice(self._apis), {}
        with suppress(httpx2.TransportError), api.stream("GET", route, headers=headers) as response:
            for line in response.iter_lines() if response.is_success else ():
                if line:
                    name, _, fields[name] = line.partition(": ")
                else:
                    number = int(fields["id"]) if "id" in fields else None
                    yield json.loads(fields["data"]) | {"id": number}
                    fields = {}
