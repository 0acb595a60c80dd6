"""Another user's slowest write while a large tree is stopped, deleted or forked, on SQLite.

Run it with `make large-trees`.
"""

import argparse
import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path
from threading import Event

from tests.support import database
from tests.support.agents import Actor, calls, send, task
from tests.support.api import Session, message, ok
from tests.support.model import Reply, ScriptedModel
from tests.support.servers import Server
from tests.support.waiting import until

PATIENCE = 600
HAND_OFFS = {"sent to": send, "blocked on": task}


def report(what, guest, operation):
    """The guest renames a session of their own every 20 ms, until the operation is answered."""
    waits, numbers, began = [], count(), time.monotonic()
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(operation)
        while not answer.done():
            asked = time.monotonic()
            ok(guest.patch(title=f"Title {next(numbers)}"))
            waits.append(time.monotonic() - asked)
            time.sleep(0.02)
    seconds = time.monotonic() - began
    print(
        f"{what}: {seconds:.1f} s. Slowest of {len(waits)} writes: {max(waits):.2f} s", flush=True
    )
    return ok(answer.result())


def working_tree(server, api, model, hand_off, sessions, hold):
    worker = Actor(model, "worker", call=["send", "task"]).always(Reply("Dug.", hold=hold))
    lead = Actor(model, "lead", tools={"worker": worker})
    lead.says(calls(*(hand_off("worker", "Dig.") for _ in range(sessions - 1))))
    root = api.start(lead.file)
    root.send("Go.")
    size = f"SELECT tree_size FROM sessions_app_session WHERE id = '{root.id}'"
    until(lambda: database.rows(server, size)[0].tree_size == sessions, "the tree", PATIENCE)
    return root


def measure_trees(server, api, guest, model, sessions):
    hold = Event()
    try:
        for how, hand_off in HAND_OFFS.items():
            root = working_tree(server, api, model, hand_off, sessions, hold)
            stop = partial(root.post, "/events", {"type": "stop_session", "data": {}})
            report(f"Stop {sessions} sessions, {how}", guest, stop)
            report(f"Delete {sessions} stopped sessions", guest, partial(api.delete, root.path))
        root = working_tree(server, api, model, send, sessions, hold)
        report(f"Delete {sessions} working sessions", guest, partial(api.delete, root.path))
    finally:
        hold.set()


def measure_items(server, api, guest, agent_id, items):
    long = api.create(agent_id=agent_id, initial_items=[message("word " * 200)])
    columns = "session_id, round, response_id, type, status, data, created_at"
    database.execute(
        server,
        f"WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < {items}) "
        f"INSERT INTO sessions_app_item (id, {columns}) SELECT printf('%032x', i), {columns} "
        f"FROM n, sessions_app_item WHERE session_id = '{long.id}'",
    )
    copy = Session(api, report(f"Fork {items} items", guest, partial(long.post, "/fork", {}))["id"])
    stored = f"SELECT count(*) AS items FROM sessions_app_item WHERE session_id = '{copy.id}'"
    assert database.rows(server, stored)[0].items == items
    report(f"Delete {items} items", guest, partial(api.delete, copy.path))
    assert database.rows(server, stored)[0].items == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=2000, help="0 leaves the trees out")
    parser.add_argument("--items", type=int, default=100_000, help="0 leaves the items out")
    given = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        ScriptedModel() as model,
        closing(Server(Path(folder))) as server,
    ):
        small = server.folder / "small.yaml"
        small.write_text(json.dumps(Actor(model, "small").file))
        agent_id = server.manage("install", small).stdout.split()[-1]
        with server.start().api() as api, server.api(user="guest@example.com") as other:
            api.timeout, guest = PATIENCE, other.create(agent_id=agent_id)
            if given.items:
                measure_items(server, api, guest, agent_id, given.items)
            if given.sessions:
                measure_trees(server, api, guest, model, given.sessions)
        assert "Traceback" not in server.output, server.output


if __name__ == "__main__":
    main()
