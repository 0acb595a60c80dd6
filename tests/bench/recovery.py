"""How soon a turn goes on after `kill -9`, with the default settings: `make recovery`."""

import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

from tests.support.agents import Actor
from tests.support.model import Reply, ScriptedModel
from tests.support.servers import Server

TRIES = 5


def mid_turn(api, model):
    """An agent whose model holds back its first answer, and its session."""
    agent = Actor(model).says(Reply(hold=threading.Event()))
    session = api.start(agent.file)
    session.send("Go.")
    agent.wait()
    return agent, session


def after_a_runner_dies(server, api, model):
    server.add_runner()
    agent, session = mid_turn(api, model)
    bound = session.get()["runner_id"]
    next(each for each in server.processes if getattr(each, "id", None) == bound).stop()
    began = time.monotonic()
    agent.wait(2)
    return time.monotonic() - began


def after_a_restart(server, api, model):
    agent, _ = mid_turn(api, model)
    server.stop()
    began = time.monotonic()
    server.start()
    agent.wait(2)
    return time.monotonic() - began


def main():
    for what, mode, measure in (
        ("From a runner's death", "postgres", after_a_runner_dies),
        ("From starting the default mode again", "default", after_a_restart),
    ):
        with (
            tempfile.TemporaryDirectory() as folder,
            ScriptedModel() as model,
            closing(Server(Path(folder), mode)) as server,
            server.start().api() as api,
        ):
            times = [measure(server, api, model) for _ in range(TRIES)]
        print(f"{what} to the next model request: {min(times):.1f} to {max(times):.1f} s")


if __name__ == "__main__":
    main()
