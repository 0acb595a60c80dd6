"""The things that go wrong. Each fault has its part to itself, and leaves it working again."""

import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import celery
import psycopg
import redis

from tests.support.database import rows

LEASE = 3


class Cluster:
    """One process in the default mode; else two web processes and three runners."""

    def __init__(self, server):
        self.server, self.injected, self.thaws = server, Counter(), []
        self._numbers, self._busy = count(), set()
        names = (
            ["web 1", "web 2", "runner 1", "runner 2", "runner 3"] if server.redis else ["server"]
        )
        self.parts = {names[0]: self._start(names[0])}
        with ThreadPoolExecutor() as pool:
            self.parts.update(zip(names[1:], pool.map(self._start, names[1:]), strict=True))
        self.webs = [process for name, process in self.parts.items() if "runner" not in name]
        self._faults = [
            (name, fault)
            for name in names
            for fault in (self.kill, self.freeze, self.freeze, self.drain)
        ]
        if server.redis:
            faults = (self.flush, self.restart, self.hang, self.duplicate)
            self._faults += [("Redis", fault) for fault in faults] * 2
        if server.postgres:
            self._faults += [("PostgreSQL", self.crash), ("PostgreSQL", self.disconnect)]

    def _start(self, name, port=0):
        """Each process has a model key of its own, so that the model's log says who asked."""
        key = f"process-{next(self._numbers)}"
        env = {"OPENAI_API_KEY": key}
        process = (
            self.server.add_runner(env) if "runner" in name else self.server.add_web(port, env)
        )
        process.key = key
        return process

    def wreak(self, seed, total, pause, only=None):
        """Inject faults, several at a time, and return when all parts are well again."""
        dice, begun = random.Random(seed), []
        with ThreadPoolExecutor(len(self._faults)) as pool:
            while len(begun) < total:
                time.sleep(dice.uniform(0, 2 * pause))
                part, fault = dice.choice(self._faults)
                label = f"{fault.__name__} {part.split()[0]}"
                if part not in self._busy and only in (None, label):
                    self._busy.add(part)
                    self.injected[label] += 1
                    begun.append(pool.submit(self._inject, fault, part, dice.uniform(0.2, 2)))
        for each in begun:
            each.result()

    def _inject(self, fault, part, leases):
        fault(part, leases * LEASE)
        time.sleep(LEASE)  # Or the part would hardly ever get anything done.
        self._busy.remove(part)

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
        self.kill(part, seconds, signal.SIGTERM)

    def freeze(self, part, seconds):
        process = self.parts[part]
        process.freeze()
        time.sleep(seconds)
        self.thaws.append((process.key, time.time()))
        process.thaw()

    def flush(self, *_):
        with redis.Redis.from_url(self.server.redis.url) as client:
            client.flushall()

    def restart(self, _, seconds):
        self.server.redis.process.stop()
        time.sleep(seconds / 2)
        self.server.redis.start()

    def hang(self, _, seconds):
        self.server.redis.process.freeze()
        time.sleep(seconds / 2)
        self.server.redis.process.thaw()

    def duplicate(self, *_):
        """The latest turns' messages again, whatever their state, and to every runner."""
        query = (
            "SELECT owner_id, root_id, t.id FROM sessions_app_turn t "
            "JOIN sessions_app_session s ON s.id = t.session_id ORDER BY t.id DESC LIMIT 20"
        )
        queues = [f"turns.{each.id}" for name, each in self.parts.items() if "runner" in name]
        while True:
            with suppress(psycopg.OperationalError):
                turns = rows(self.server, query)
                break
            time.sleep(0.2)
        with celery.Celery(broker=self.server.redis.url, set_as_current=False, fixups=[]) as app:
            for turn in turns:
                for queue in queues:
                    app.send_task("run_turn", list(vars(turn).values()), queue=queue)

    def crash(self, _, seconds):
        self.server.postgres.crash()
        time.sleep(seconds / 2)
        self.server.postgres.start()

    def disconnect(self, *_):
        self.server.postgres.disconnect()
