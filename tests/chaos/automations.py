"""Schedules, a trigger and a webhook that work through the faults, and the checks on them."""

import json
import random
import time
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import datetime
from itertools import count, pairwise

import httpx2

from tests.support.api import bundle, ok
from tests.support.automations import as_github, as_standard
from tests.support.database import rows

AGENT = {
    "name": "unattended",
    "prompt": "Work.",
    "executor": {"harness": "scripted", "script": [{"say": "Done.", "delay": 1}]},
}
TITLE = "Unattended"  # Of their sessions.
PERIOD = 5  # Seconds between a schedule's times.
SCHEDULES = {"latest": False, "skip": False, "all": True}  # `catch_up`, and `allow_overlap`.
EVENTS = ["run.completed", "run.failed"]


class Automations:
    def __init__(self, server, apis, receiver, seed):
        self._server, self._apis, self._receiver = server, apis, receiver
        self._dice, self.accepted, self.errors = random.Random(seed), set(), []
        api = apis[0]
        ok(api.post("/v1/agents", files={"bundle": bundle(AGENT)}))
        ok(api.post("/v1/webhooks", json={"url": receiver.url, "events": EVENTS}))
        basics = {"name": TITLE, "agent_id": AGENT["name"], "prompt": "Go."}
        keyed = {"session_key": "payload.key", "max_runs_per_hour": 100_000}
        self._trigger = ok(api.post("/v1/triggers", json=basics | keyed))
        self._schedules, self._active_until = [], time.time()
        for second, (catch_up, may_overlap) in enumerate(SCHEDULES.items()):
            timing = {"cron": f"{second}-59/{PERIOD} * * * * *", "catch_up": catch_up}
            body = basics | timing | {"allow_overlap": may_overlap}
            self._schedules.append(ok(api.post("/v1/scheduled-tasks", json=body)))

    def work(self, calm, over):
        """Send events until the faults end. Then pause the schedules, and wait for the rest."""
        for number in count():
            for each in (number, self._dice.randint(0, number)):  # A new one, and a repeat.
                self._deliver(each, over)
            if self._dice.random() < 0.2:
                self._receiver.answers.append((503, {}))
            if calm.wait(2):
                break
        self._receiver.answers.clear()
        self._active_until = time.time()
        for each in self._schedules:
            self._insist(
                over, "PATCH", f"/v1/scheduled-tasks/{each['id']}", json={"state": "paused"}
            )
        while not over.wait(0.5) and self._is_busy():
            pass

    def _deliver(self, number, over):
        name = f"<event {number}>"
        body = json.dumps({"text": name, "key": number // 2})
        headers = self._dice.choice([as_github, as_standard])(self._trigger["secret"], body, name)
        path = f"/v1/triggers/{self._trigger['id']}/events"
        if self._insist(over, "POST", path, content=body, headers=headers):
            self.accepted.add(name)

    def _insist(self, over, method, path, **content):
        while not over.is_set():
            with suppress(httpx2.TransportError):
                response = random.choice(self._apis).request(method, path, **content)
                if response.status_code != 503:
                    if not response.is_success:
                        self.errors.append(f"{path}: {response.status_code} {response.text}")
                    return response.is_success
            time.sleep(0.3)
        return False

    def _table(self, name, condition="true"):
        columns = "id, body" if name == "delivery" else "*"  # `rows` takes `error` for JSON.
        return rows(self._server, f"SELECT {columns} FROM sessions_app_{name} WHERE {condition}")

    def _is_busy(self):
        """A delivery that has failed twice waits five minutes, which is too long to wait for."""
        open_runs = self._table("dispatch", "form = 'run' AND settled_at IS NULL")
        return open_runs or self._table("delivery", "due_at IS NOT NULL AND failures < 2")

    def _runs(self):
        return self._table("dispatch", "form = 'run'")

    def _firings(self, condition):
        columns = "scheduled_at, finished_at, status, error_code, run_id"
        query = f"SELECT {columns} FROM sessions_app_firing WHERE {condition} ORDER BY scheduled_at"
        return rows(self._server, query)

    def violations(self):
        checks = (self.times_fire_once, self.one_run_per_delivery, self.no_webhook_lost)
        return [(check.__name__, problem) for check in checks for problem in check()]

    def figures(self):
        firings = self._firings("schedule_id IS NOT NULL")
        return {
            "due times": dict(Counter(each.error_code or each.status for each in firings)),
            "trigger deliveries": len(self.accepted),
            "webhooks received": len({each.id for each in self._receiver.taken}),
            "webhook requests": len(self._receiver.posted),
        }

    def times_fire_once(self):
        labels = {each.id: str(each.labels) for each in self._table("session", "parent_id IS NULL")}
        for schedule in self._schedules:
            name, firings = schedule["catch_up"], self._firings(f"schedule_id = '{schedule['id']}'")
            first = int(datetime.fromisoformat(schedule["next_run_at"]).timestamp())
            recorded = Counter(each.scheduled_at for each in firings)
            for due in {*range(first, int(self._active_until), PERIOD), *recorded}:
                if recorded[due] != 1 or (due - first) % PERIOD:
                    yield f"{name}: {due} is recorded {recorded[due]} times"
            runs = [run for run in self._runs() if schedule["id"] in labels[run.child_id]]
            if Counter(run.id for run in runs) != Counter(f.run_id for f in firings if f.run_id):
                yield f"{name}: its runs are not those of its history"
            for earlier, later in pairwise(sorted(runs, key=lambda run: run.created_at)):
                ended = earlier.settled_at or float("inf")
                if not schedule["allow_overlap"] and later.created_at < ended:
                    yield f"{name}: {later.id} overlaps {earlier.id}"
            for firing in firings:
                if not self._is_explained(name, firing, firings):
                    yield f"{name}: {firing}"

    def _is_explained(self, catch_up, firing, firings):
        """Its run has ended, or it was skipped for a reason that was true."""
        if firing.finished_at is None:
            return False
        late = firing.finished_at - firing.scheduled_at
        match firing.error_code:
            case "missed":
                return late >= {"skip": 2, "latest": PERIOD, "all": 24 * PERIOD}[catch_up]
            case "overlap":  # A run's end is timed before its commit, which a freeze can delay.
                before = [f for f in firings if f.run_id and f.scheduled_at < firing.scheduled_at]
                return bool(before) and not SCHEDULES[catch_up]
            case "paused":
                return firing.finished_at >= self._active_until
        return firing.run_id and firing.error_code in (None, "runner_lost")

    def one_run_per_delivery(self):
        yield from self.errors
        runs = self._runs()
        for name in self.accepted:
            if (started := sum(name in run.objective for run in runs)) != 1:
                yield f"{name} started {started} runs"

    def no_webhook_lost(self):
        retried_later = self._table("delivery", "due_at IS NOT NULL AND failures >= 2")
        bodies = {each.id: each.body for each in [*retried_later, *self._receiver.taken]}
        told = defaultdict(list)
        for body in map(json.loads, bodies.values()):
            told[body["data"]["id"]].append(body["type"])
        for run in self._runs():
            if told[run.id] != [f"run.{run.outcome}"]:
                yield f"run {run.id} is {run.state}, and its webhook got {told[run.id]}"
