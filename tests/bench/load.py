"""Many sessions on a slow model, watched by many streams, on the shared set-up: `make load`."""

import argparse
import asyncio
import re
import resource
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from itertools import accumulate, cycle
from pathlib import Path

import psutil

from tests.support.api import Session, ok
from tests.support.database import rows
from tests.support.model import ScriptedModel
from tests.support.servers import Server
from tests.support.waiting import until

USERS = 50
PATIENCE = 600
ANSWER = "The answer, at some length. " * 8
AGENT = "name: slow\nprompt: Answer.\nexecutor: {harness: openai-agents, model: slow}\n"
CPU = "ms of PostgreSQL's CPU"
BACKENDS = "FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"


class Gauges(threading.Thread):
    """The highest values seen. Memory is the proportional set size, so nothing counts twice."""

    def __init__(self, server):
        super().__init__(daemon=True)
        self.server, self.peaks, self.over = server, {}, threading.Event()

    def run(self):
        server = self.server
        groups = {
            "web processes, MiB": [each for each in server.processes if hasattr(each, "url")],
            "runners, MiB": [each for each in server.processes if hasattr(each, "id")],
            "PostgreSQL, MiB": [server.postgres.process],
            "Redis, MiB": [server.redis.process],
        }
        while not self.over.wait(1):
            now = {"database connections": len(rows(server, f"SELECT pid {BACKENDS}"))}
            with suppress(psutil.NoSuchProcess):
                for name, group in groups.items():
                    now[name] = sum(each.memory_full_info().pss for each in family(*group)) >> 20
            self.peaks |= {name: max(now[name], self.peaks.get(name, 0)) for name in now}


def family(*processes):
    parents = [psutil.Process(each.popen.pid) for each in processes]
    return [each for parent in parents for each in (parent, *parent.children(recursive=True))]


def work_done(server):
    """PostgreSQL's running totals. A backend reports all of its own only when it ends."""
    ending = [each.pid for each in rows(server, f"SELECT pid {BACKENDS}")]
    server.postgres.disconnect()
    until(lambda: not any(map(psutil.pid_exists, ending)))
    (totals,) = rows(
        server,
        "SELECT txid_current() AS commits, tup_inserted AS inserted, tup_updated AS updated, "
        "(pg_current_wal_lsn() - '0/0')::bigint AS wal FROM pg_stat_database "
        "WHERE datname = current_database()",
    )
    seconds = 0
    for each in family(server.postgres.process):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(each.cpu_times()[:4])
    return {
        "write transactions": totals.commits,
        "rows inserted": totals.inserted,
        "rows updated": totals.updated,
        "KiB of WAL": totals.wal / 1024,
        CPU: seconds * 1000,
    }


async def open_stream(api, session_id, gate):
    async with gate:
        reader, writer = await asyncio.open_connection(api.base_url.host, api.base_url.port)
        head = f"Host: localhost\r\nX-Forwarded-Email: {api.headers['X-Forwarded-Email']}"
        writer.write(f"GET /v1/sessions/{session_id}/stream HTTP/1.1\r\n{head}\r\n\r\n".encode())
        assert b" 200 " in (status := await reader.readline()), status
        await reader.readuntil(b"session.heartbeat")
        return reader, writer


async def watch(reader, writer):
    """Whether the stream brought the answer and its end, with no gap in its numbers."""
    with closing(writer):
        seen = await reader.readuntil(b"event: response.completed")
    numbers = [int(number) for number in re.findall(rb"(?m)^id: (\d+)", seen)]
    return ANSWER.encode() in seen and numbers == list(range(numbers[0], numbers[-1] + 1))


async def burst(server, pairs, pool):
    """Open a stream of each session on each web process, then send all the messages."""
    before, gate = work_done(server), asyncio.Semaphore(32)
    streams = await asyncio.gather(
        *(open_stream(each.api, each.id, gate) for pair in pairs for each in pair)
    )
    gauges, began = Gauges(server), time.monotonic()
    gauges.start()
    watchers = asyncio.gather(*(watch(*stream) for stream in streams), return_exceptions=True)
    sending = (pool.submit(pair[n % 2].send, "Go.") for n, pair in enumerate(pairs))
    await asyncio.gather(*map(asyncio.wrap_future, sending))
    accepted = time.monotonic()
    whole = await asyncio.wait_for(watchers, PATIENCE)
    ended = time.monotonic()
    gauges.over.set()
    gauges.join()
    after = work_done(server)
    completed = len(rows(server, "SELECT id FROM sessions_app_turn WHERE state = 'completed'"))
    return {
        "sessions": len(pairs),
        "streams": len(streams),
        "errors": len(streams) - whole.count(True) + len(pairs) - completed,
        "seconds until all messages were accepted": round(accepted - began, 1),
        "seconds until all streams had their answer": round(ended - began, 1),
        **{f"peak of {name}": peak for name, peak in gauges.peaks.items()},
        **{
            f"{name} per turn": round((after[name] - before[name]) / len(pairs), 1)
            for name in after
        },
    }


def measure(server, model, sessions, seconds):
    changes = []  # In the number of requests that wait for the model.

    def slowly(_):
        changes.append(1)
        time.sleep(seconds)
        changes.append(-1)
        return ANSWER

    model.always("slow", slowly)
    (server.folder / "slow.yaml").write_text(AGENT)
    agent_id = server.manage("install", server.folder / "slow.yaml").stdout.split()[-1]
    with ThreadPoolExecutor(32) as pool, ExitStack() as clients:
        runners = [pool.submit(server.add_runner) for _ in range(3)]
        webs = list(pool.map(server.add_web, [0, 0]))
        [runner.result() for runner in runners]
        users = [
            [clients.enter_context(server.api(f"user{n}@example.com", web=web)) for web in webs]
            for n in range(USERS)
        ]
        for apis in users:
            ok(apis[0].get("/v1/agents"))

        def create(apis, _):
            session_id = apis[0].create(agent_id=agent_id).id
            return [Session(api, session_id) for api in apis]

        pairs = list(pool.map(create, cycle(users), range(sessions)))
        figures = asyncio.run(burst(server, pairs, pool))
    figures["errors"] += server.output.count("Traceback")
    return figures | {
        "turns per CPU second of PostgreSQL": round(1000 / figures[f"{CPU} per turn"]),
        "model requests": changes.count(1),
        "most requests waiting for the model at once": max(accumulate(changes)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=1000, help="each has two streams")
    parser.add_argument("--seconds", type=float, default=5, help="that the model takes")
    given = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    folder = Path(tempfile.mkdtemp(prefix="omnigent-load-"))
    print(f"Logs are in {folder}", flush=True)
    with ScriptedModel() as model:
        env = {"OPENAI_BASE_URL": model.url, "OMNIGENT_RUNNER_THREADS": "512"}
        with closing(Server(folder, "postgres", env=env)) as server:
            figures = measure(server, model, given.sessions, given.seconds)
    for name, value in figures.items():
        print(f"{name}: {value}")
    sys.exit(bool(figures["errors"]))


if __name__ == "__main__":
    main()
