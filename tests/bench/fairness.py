"""Another user's first turns, beside a tree of 1,000 children on one runner: `make fairness`."""

import argparse
import json
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.support.agents import Actor, calls, send
from tests.support.api import ok
from tests.support.model import ScriptedModel
from tests.support.servers import Server


def first_turn(guest, agent_id):
    began = time.monotonic()
    guest.create(agent_id=agent_id).ask("Hello.")
    return time.monotonic() - began


def measure(server, model, children):
    worker = Actor(model, "worker").always(lambda _: time.sleep(5) or "Dug.")
    lead = Actor(model, "lead", tools={"worker": worker})
    lead.says(calls(*(send("worker", "Dig.") for _ in range(children))))
    small = server.folder / "small.yaml"
    small.write_text(json.dumps(Actor(model, "small").file))
    agent_id = server.manage("install", small).stdout.split()[-1]
    with server.start().api() as api, server.api(user="guest@example.com") as guest:
        alone = [first_turn(guest, agent_id) for _ in range(10)]
        wide, beside, began = api.start(lead.file), [], time.monotonic()
        wide.send("Go.")
        while ok(api.get(wide.path, params={"include_items": "false"}))["status"] == "running":
            beside.append(first_turn(guest, agent_id))
            time.sleep(0.5)
        seconds = time.monotonic() - began
        assert len(wide.notices()) == children
    print(
        f"{server.mode}: {children} children in {seconds:.0f} s. Another user's first turn: "
        f"median {statistics.median(alone):.2f} s alone; beside them, median "
        f"{statistics.median(beside):.2f} s and worst {max(beside):.2f} s of {len(beside)}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--children", type=int, default=1000)
    parser.add_argument("--mode", choices=["default", "postgres"], help="default: each in turn")
    given = parser.parse_args()
    for mode in [given.mode] if given.mode else ["default", "postgres"]:
        with (
            tempfile.TemporaryDirectory() as folder,
            ScriptedModel() as model,
            closing(Server(Path(folder), mode)) as server,
        ):
            measure(server, model, given.children)


if __name__ == "__main__":
    main()
