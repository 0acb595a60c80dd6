"""Users who talk, approve and watch through whichever web process answers."""

import json
import random
import threading
import time
from contextlib import suppress

import httpx2

from tests.chaos.teams import team
from tests.support.api import message


class Conversation:
    """One team, a few messages to it, and the stream of its tree, resumed as often as it breaks."""

    def __init__(self, apis, name, over):
        self.session_id = None
        self.accepted, self.events, self.errors = [], [], []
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
        for number in range(self._dice.randint(1, 3)):
            self._say(f"<message {self._name} {number}>")
            time.sleep(self._dice.uniform(0, 2))
        while not (self.finished or self._over.wait(0.5)):
            self._attend()

    def _say(self, text):
        """Repeat it under one key until the server has it, so that it must be stored once."""

        def post(api):
            key = {"Idempotency-Key": text}
            response = api.post(f"{self._path}/events", json=message(text), headers=key)
            taken = "idempotency_unanswered" in response.text
            return httpx2.Response(202) if taken else response

        while not (self._over.is_set() or self.errors):
            if self._try(post) is not None:
                self.accepted.append(text)
                return

    def _attend(self):
        now = self._try(lambda api: api.get(self._path, params={"include_items": "false"}))
        if now is None:
            return
        for asked in now["pending_elicitations"]:
            route = f"{self._path}/elicitations/{asked['elicitation_id']}/resolve"
            verdict = {"action": self._dice.choice(["accept", "accept", "accept", "cancel"])}
            self._try(lambda api, route=route, verdict=verdict: api.post(route, json=verdict))
        if now["status"] in ("idle", "failed"):
            self.finished = self._caught_up()

    def _caught_up(self):
        """Whether we have all events, and they leave no session at work.

        A root reads `failed` while its children go on, and their results wake it again.
        """
        for event in self._read(0):  # A new stream begins by saying how far the events go.
            last = event["last_event_id"]
            if last > (self.events[-1][0] if self.events else 0):
                return False
            statuses = {who: status for number, who, status in self._statuses if number <= last}
            return set(statuses.values()) <= {"idle", "failed"}
        return False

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
