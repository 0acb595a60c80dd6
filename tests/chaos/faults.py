"""The things that go wrong. Each fault has its part to itself, and leaves it working again."""

import json
import random
import signal
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from types import SimpleNamespace

import celery
import psycopg
import redis

from tests.support.database import rows
from tests.support.waiting import until

LEASE = 3
REST = 2  # Seconds after a fault, or its part would hardly ever get anything done.

# How often a minute each part suffers each fault.
WEB = {"kill": 2, "drain": 1, "freeze": 4}
RUNNER = {"kill": 2.5, "drain": 1, "freeze": 3, "strand": 2}
MODEL = {"overload": 7, "cut": 7, "stall": 3, "refuse": 3}
SHARED = {
    "web 1": WEB,
    "web 2": WEB,
    "runner 1": RUNNER,
    "runner 2": RUNNER,
    "runner 3": RUNNER,
    "Redis": {"flush": 6, "restart": 4, "hang": 4},
    "broker": {"duplicate": 14},
    "PostgreSQL": {"crash": 3, "disconnect": 3},
    "model": MODEL,
}
RATES = {
    "postgres": SHARED,
    "default": {"server": {"kill": 5, "drain": 1, "freeze": 4}, "model": MODEL},
}


def per_minute(mode):
    return sum(sum(faults.values()) for faults in RATES[mode].values())


def plan(mode, seed, total, only=None):
    """For each part: its faults, when each is due, and how long it lasts."""
    rates = {
        (part, fault): rate
        for part, faults in RATES[mode].items()
        for fault, rate in faults.items()
        if only in (None, fault)
    }
    dice, planned = random.Random(seed), defaultdict(list)
    pause = 60 / per_minute(mode)
    for number, (part, fault) in enumerate(dice.choices(list(rates), rates.values(), k=total)):
        planned[part].append(
            (fault, (number + dice.random()) * pause, dice.uniform(0.2, 2) * LEASE)
        )
    return planned


class Cluster:
    """One process in the default mode; else two web processes and three runners."""

    def __init__(self, server, mind):
        self.server, self._mind = server, mind
        self.injected, self._numbers = Counter(), count()
        self._redis_up = threading.Lock()
        names = [part for part, faults in RATES[server.mode].items() if "kill" in faults]
        with ThreadPoolExecutor() as pool:
            self.parts = dict(zip(names, pool.map(self._start, names), strict=True))
        self.webs = [process for name, process in self.parts.items() if "runner" not in name]

    def _start(self, name, port=0):
        """Each process has a model key of its own, so that the model's log says who asked."""
        key = f"process-{next(self._numbers)}"
        env = {"OPENAI_API_KEY": key}
        process = (
            self.server.add_runner(env) if "runner" in name else self.server.add_web(port, env)
        )
        process.key, process.drained = key, False
        return process

    def logged(self):
        """Every log record, with the process that wrote it."""
        return [
            SimpleNamespace(**json.loads(line), process=process)
            for process in self.server.processes
            if hasattr(process, "key")
            for line in process.output.splitlines()
            if line.startswith("{") and line.endswith("}")
        ]

    def wreak(self, planned):
        """Inject the faults, several at a time, and return when all parts are well again."""
        began = time.monotonic()

        def harm(part):
            done = []
            for fault, due, seconds in planned[part]:
                time.sleep(max(0, began + due - time.monotonic()))
                if part == "model":
                    self._mind.coming.append(fault)
                else:
                    getattr(self, fault)(part, seconds)
                    time.sleep(REST if part in self.parts else REST / 2)
                done.append(f"{fault} {part.split()[0]}")
            return done

        with ThreadPoolExecutor(len(planned)) as pool:
            for done in pool.map(harm, planned):
                self.injected.update(done)
        until(lambda: not self._mind.coming, "requests for the model to spoil", 300)

    def kill(self, part, _, how=signal.SIGKILL):
        old = self.parts[part]
        assert old.alive, f"{part} ended by itself:\n{old.output}"
        old.stop(how)
        self.parts[part] = self._restarted(part, getattr(old, "port", 0))

    def _restarted(self, part, port):
        while True:  # As a supervisor does, for a process that cannot start without its database.
            try:
                return self._start(part, port)
            except AssertionError as ended:
                if "Cannot use the database" not in str(ended):
                    raise

    def drain(self, part, seconds):
        self.parts[part].drained = True
        self.kill(part, seconds, signal.SIGTERM)

    def freeze(self, part, seconds):
        process = self.parts[part]
        process.freeze()
        time.sleep(seconds)
        process.thaw()

    def strand(self, part, _):
        """Freeze a runner until the others have its turns, so that it wakes with stale leases."""
        process, give_up = self.parts[part], time.monotonic() + 4 * LEASE
        held = (
            "SELECT id FROM sessions_app_turn "
            f"WHERE state = 'running' AND runner_id = '{process.id}'"
        )
        process.freeze()
        until(lambda: not self._rows(held) or time.monotonic() > give_up)
        time.sleep(1)
        process.thaw()

    def has_timers(self, root_id):
        query = (
            "SELECT t.id FROM sessions_app_timer t "
            f"JOIN sessions_app_session s ON s.id = t.session_id WHERE s.root_id = '{root_id}'"
        )
        return bool(self._rows(query))

    def _rows(self, query):
        while True:
            with suppress(psycopg.OperationalError):
                return rows(self.server, query)
            time.sleep(0.2)

    def flush(self, *_):
        with redis.Redis.from_url(self.server.redis.url) as client:
            client.flushall()

    def restart(self, _, seconds):
        with self._redis_up:
            self.server.redis.process.stop()
            time.sleep(seconds / 2)
            self.server.redis.start()

    def hang(self, _, seconds):
        with self._redis_up:
            self.server.redis.process.freeze()
            time.sleep(seconds / 2)
            self.server.redis.process.thaw()

    def duplicate(self, *_):
        """The latest turns' messages again, whatever their state, and to every runner."""
        query = (
            "SELECT owner_id, root_id, t.id FROM sessions_app_turn t "
            "JOIN sessions_app_session s ON s.id = t.session_id ORDER BY t.id DESC LIMIT 10"
        )
        queues = [f"turns.{each.id}" for name, each in self.parts.items() if "runner" in name]
        turns = self._rows(query)
        with (
            self._redis_up,
            celery.Celery(broker=self.server.redis.url, set_as_current=False, fixups=[]) as app,
        ):
            for turn in turns:
                for queue in queues:
                    app.send_task("run_turn", list(vars(turn).values()), queue=queue)

    def crash(self, _, seconds):
        self.server.postgres.crash()
        time.sleep(seconds / 2)
        self.server.postgres.start()

    def disconnect(self, *_):
        self.server.postgres.disconnect()
