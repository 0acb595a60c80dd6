"""How time and memory grow with the job, and with the database: `make growth`."""

import statistics
import tempfile
import time
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path

import psutil

from tests.support.agents import Actor, calls, send
from tests.support.api import message, ok
from tests.support.database import connect
from tests.support.model import ScriptedModel
from tests.support.servers import Server

STORED = 100_000
ROOMY = {"context_window": 10_000_000}  # So that the whole history is sent, uncompacted.
NOTE = message("Some earlier text. " * 5)


@contextmanager
def fresh():
    with tempfile.TemporaryDirectory() as folder, closing(Server(Path(folder))) as server:
        with server.start().api() as api, ScriptedModel() as model:
            api.start(Actor(model).file).ask("Warm up.")
            yield server, api, model
        assert model.rejected == []


def median_ms(action, times=15):
    def once():
        start = time.perf_counter()
        action()
        return time.perf_counter() - start

    return round(1000 * statistics.median(once() for _ in range(times)), 1)


def peak_mib(server):
    status = Path(f"/proc/{server.web.popen.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) >> 10


def cpu_ms(server):
    return round(1000 * sum(psutil.Process(server.web.popen.pid).cpu_times()[:2]))


@contextmanager
def turns(session):
    """Gives a function that sends a message and returns when the session is idle again."""
    numbers = count(1)

    def turn():
        session.send("Go.")
        number = next(numbers)
        while len(stream.of("session.status", status="idle")) < number:
            assert not stream.of("session.status", status="failed")
            time.sleep(0.001 + len(stream.events) / 50_000)

    with session.stream() as stream:
        yield turn


def children(size):
    with fresh() as (server, api, model):
        lead = Actor(model, "lead", ROOMY, tools={"worker": Actor(model, "worker")})
        lead.says(calls(*(send("worker", "Work.", str(n)) for n in range(size))))
        session, before = api.start(lead.file), cpu_ms(server)
        with turns(session) as turn:
            taken = median_ms(turn, 1)
        used = {"ms": taken, "server CPU ms": cpu_ms(server) - before, "MiB": peak_mib(server)}
        assert len(session.notices()) == size
        return used


def items(size):
    with fresh() as (server, api, model):
        agent_id = api.start(Actor(model, executor=ROOMY).file).get()["agent_id"]
        session = api.create(agent_id=agent_id, initial_items=[NOTE] * size)
        with turns(session) as turn:
            before = cpu_ms(server)
            used = {"turn ms": median_ms(turn, 5), "server CPU ms": (cpu_ms(server) - before) // 5}
        last_page = median_ms(lambda: session.get("/items", limit=100, order="desc"))
        return used | {"last 100 items ms": last_page, "MiB": peak_mib(server)}


def multiply(server, session, copies):
    """Copy a finished session, with its items, turns, events and usage."""
    new_id = "printf('%032x', n)"
    changes = {
        "session": ("id", {"id": new_id, "root_id": new_id}),
        "item": ("session_id", {"seq": "NULL", "id": "lower(hex(randomblob(16)))"}),
        "turn": ("session_id", {"id": "'resp_' || lower(hex(randomblob(16)))"}),
        "event": ("session_id", {"id": "NULL", "root_id": new_id}),
        "usage": ("session_id", {"id": "lower(hex(randomblob(16)))", "root_id": new_id}),
    }
    numbers = f"WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < {copies})"
    with closing(connect(server)) as database:
        for name, (key, own) in changes.items():
            table, own = f"sessions_app_{name}", {key: new_id} | own
            columns = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
            values = ", ".join(own.get(column, f'"{column}"') for column in columns)
            copy = f"{numbers} INSERT INTO {table} SELECT {values} FROM c, {table} WHERE {key} = ?"
            database.execute(copy, [session.id])
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def stored(size):
    with fresh() as (server, api, model):
        first = api.start(Actor(model).file)
        first.ask("Hello.")
        multiply(server, first, size)
        with turns(api.start(Actor(model).file)) as turn:
            return {
                "turn ms": median_ms(turn),
                "100 sessions ms": median_ms(lambda: ok(api.get("/v1/sessions?limit=100"))),
                "home page ms": median_ms(lambda: api.get("/").raise_for_status()),
                "MiB": peak_mib(server),
            }


def starts():
    """From running `serve` until it has answered, on an empty folder and on a used one."""

    def start():
        with server.start().api() as api:
            ok(api.get("/v1/sessions"))

    with tempfile.TemporaryDirectory() as folder, closing(Server(Path(folder))) as server:
        first = median_ms(start, 1)
        return {"first ms": first, "later ms": median_ms(lambda: (server.stop(), start()), 3)}


if __name__ == "__main__":
    for job, sizes in ((children, (32, 320)), (items, (1000, 10_000)), (stored, (100, STORED))):
        for size in sizes:
            print(f"{size:>7,} {job.__name__:<9}", job(size), flush=True)
    print("start", starts())
