"""Have a release write the data in `released/`: `python -m tests.upgrade.record ITS_CHECKOUT`.

The release is killed in the middle of every scene. Its API's answers are then read from a web
process that has no runner beside it. The tokens and keys in the result guard nothing else, and
the only edit is that the machine's name is replaced.
"""

import argparse
import gzip
import json
import signal
import subprocess
import tarfile
import tempfile
import threading
from contextlib import closing
from pathlib import Path

from tests.support.agents import Actor, calls, function, send, task
from tests.support.api import message, ok
from tests.support.database import execute, rows
from tests.support.model import Reply, ScriptedModel, call
from tests.support.people import EDIT, grant
from tests.support.policies import fixed
from tests.support.servers import Server
from tests.support.waiting import until
from tests.upgrade.stored import FOLDER, GUEST, KEYED, NOTES, answer_to, reader, replay, settings

ADDS, ADD = {"add": function("add")}, call("add", {"a": 1})
ASK_PARENT = call("sys_ask_parent", {"question": "Which colour?"})
NEVER = threading.Event()
# These are made anew by each start, and `url` holds a port.
LEFT_OUT = ("url", "*.lock")


class Scenes:
    """Each public method leaves one tree in the state that it is named for, and gives its root."""

    def __init__(self, api, model):
        self._api, self._model = api, model

    def _actor(self, name, **keys):
        """Its model has its name, and is reached at the server's OPENAI_BASE_URL."""
        actor = Actor(self._model, name, **keys)
        actor.model_name, actor.executor = name, {"harness": "openai-agents", "model": name}
        return actor

    def _begin(self, actor):
        session = self._api.start(actor.file)
        session.send("Go.")
        return session

    def finished(self):
        child = self._actor("finished-child").says("One heron.")
        lead = self._actor("finished", tools={"child": child})
        session = self._api.start(lead.file, title="Birds", labels={"team": "blue"})
        file = ok(session.attach("notes.txt", NOTES))
        lead.says(calls(send("child", {"input": "Count.", "file_ids": [file["id"]]})))
        ok(self._api.post(f"{session.path}/events", **KEYED))
        session.settled()
        ok(grant(session, GUEST, EDIT))
        return session

    def failed(self):
        session = self._begin(self._actor("failed").says(Reply("No.", status=400)))
        session.settled("failed")
        return session

    def interrupted(self):
        agent = self._actor("interrupted").says(Reply(hold=NEVER))
        session = self._begin(agent)
        agent.wait()
        session.event("interrupt")
        return session

    def approval(self):
        gate = {"gate": fixed("ask", "tool_call")}
        child = self._actor("approval-child", call="task", tools=ADDS, policies=gate)
        lead = self._actor("approval", tools={"child": child.says(calls(ADD))})
        session = self._begin(lead.says(calls(task("child", "Add."))))
        session.asked()
        return session

    def question(self):
        agent = self._actor("question", tools={"interview": function("interview")})
        session = self._begin(agent.says(calls(call("interview", {"questions": ["Name?"]}))))
        session.asked()
        return session

    def question_to_parent(self):
        """The parent is in the middle of the turn that reads the question."""
        child = self._actor("question_to_parent-child")
        child.says(lambda _: lead.wait(2) and calls(ASK_PARENT))
        lead = self._actor("question_to_parent", tools={"child": child})
        lead.says(calls(send("child", "Paint.", "one")), "Sent.", Reply(hold=NEVER))
        session = self._begin(lead)
        lead.wait(3)
        return session

    def timer(self):
        agent = self._actor("timer", timers=True)
        session = self._begin(
            agent.says(calls(call("sys_timer_set", {"seconds": 9999, "note": "Tea."})))
        )
        session.settled()
        return session

    def held_message(self):
        agent = self._actor("held_message", policies={"gate": fixed("ask", "request")})
        session = self._api.start(agent.file)
        self._hold(session)
        return session

    def killed_child(self):
        child = self._actor("killed_child-child", tools=ADDS).says(calls(ADD), Reply(hold=NEVER))
        lead = self._actor("killed_child", tools={"child": child})
        session = self._begin(lead.says(calls(send("child", "Add."))))
        child.wait(2)
        session.wait(lambda now: now["active_response_id"] is None)
        return session

    def paused(self):
        child = self._actor("paused-child", call="task", tools=ADDS).says(calls(ADD))
        lead = self._actor("paused", tools={"child": child}, limits={"max_tokens": 20})
        session = self._begin(lead.says(calls(task("child", "Add."))))
        session.settled("failed")
        return session

    def denied(self):
        agent = self._actor("denied", policies={"gate": fixed("deny", "request")})
        return self._begin(agent)

    def held_after_failure(self):
        agent = self._actor("held_after_failure", policies={"gate": fixed("ask", "request")})
        session = self._api.start(agent.says(Reply("No.", status=400)).file)
        self._hold(session)
        session.resolve(session.asked())
        session.settled("failed")
        self._hold(session)
        return session

    def child_over_budget(self):
        child = self._actor("child_over_budget-child", tools=ADDS).says(calls(ADD))
        child.executor["price"] = {"input": 1e6, "output": 1e6}
        lead = self._actor("child_over_budget", tools={"child": child})
        work = {"input": "Add.", "cost_budget": {"max_cost_usd": 1}}
        session = self._begin(lead.says(calls(send("child", work))))
        until(session.notices, "the result")
        session.settled()
        return session

    def chat_with_child(self):
        """A person's message waits for the turn in which the child does its task."""
        child = self._actor("chat_with_child-child").says(Reply(hold=NEVER))
        lead = self._actor("chat_with_child", tools={"child": child})
        session = self._begin(lead.says(calls(send("child", "Look."))))
        child.wait()
        session.children()[0].send("How is it going?")
        session.wait(lambda now: now["active_response_id"] is None)
        return session

    def _hold(self, session):
        headers = {"Prefer": "respond-async"}
        ok(self._api.post(f"{session.path}/events", json=message("Held."), headers=headers))

    def _send_child(self, name, then, **keys):
        """The child answers once its parent's second model call, answered by `then`, has begun."""
        child = self._actor(f"{name}-child").says(lambda _: lead.wait(2) and "A secret.")
        lead = self._actor(name, tools={"child": child}, **keys)
        return self._begin(lead.says(calls(send("child", "Look.")), then))

    def queued(self):
        session = self._send_child("queued", Reply(hold=NEVER))
        until(session.notices, "the result")
        session.send("And then?")
        return session

    def unscreened(self):
        """The policy has yet to see the result."""
        gate = {"gate": fixed("ask", "tool_result")}
        session = self._send_child("unscreened", Reply(hold=NEVER), policies=gate)
        session.resolve(session.asked())  # The send's own output.
        until(lambda: session.get("/tasks")["data"][0]["status"] == "completed", "the result")
        return session

    def result_approval(self):
        """The policy has seen the result, and asks a person."""
        gate = {"gate": fixed("ask", "tool_result")}
        session = self._send_child("result_approval", "Sent.", policies=gate)
        session.resolve(session.asked())
        session.asked()
        return session


def record(release, mode, target):
    with (
        tempfile.TemporaryDirectory() as folder,
        ScriptedModel() as model,
        closing(Server(Path(folder), mode, flags=(), env=settings(model))) as server,
    ):
        server.source = release
        guest_token = manage(server, "token", GUEST).split()[-1]
        with server.start().api() as api:
            scenes = Scenes(api, model)
            roots = {name: getattr(scenes, name)().id for name in vars(Scenes) if name[0] != "_"}
            server.stop()
        execute(server, "UPDATE sessions_app_runner SET hostname = 'host'")
        with reader(server) as api:
            until(lambda: not any(row["online"] for row in ok(api.get("/v1/runners"))["data"]))
            ids = [row.id for row in rows(server, "SELECT id FROM sessions_app_session")]
            recorded = {
                "roots": roots,
                "guest_token": guest_token,
                "answers": {path: answer_to(api, path) for path in paths(ids)},
                "streams": {name: replay(server, api, root_id) for name, root_id in roots.items()},
            }
            server.stop(signal.SIGTERM)
        target.mkdir(parents=True, exist_ok=True)
        write_gzip(target / "answers.json.gz", json.dumps(recorded, indent=1).encode())
        if server.postgres:
            options = ["--inserts", "--no-owner", "--no-privileges", server.postgres.url]
            dump = subprocess.check_output([server.postgres.programs / "pg_dump", *options])
            write_gzip(target / "dump.sql.gz", dump)
        else:
            (target / "backup.tar.gz").unlink(missing_ok=True)
            manage(server, "backup", str(target / "backup.tar.gz"))
        with tarfile.open(target / "data.tar.gz", "w:gz") as archive:
            for path in server.data.iterdir():
                if not any(map(path.match, LEFT_OUT)):
                    archive.add(path, path.name)


def paths(session_ids):
    yield from ("/v1/me", "/v1/agents", "/v1/sessions?limit=100")
    routes = (
        "items",
        "child_sessions",
        "tasks",
        "usage",
        "resources/files",
        "permissions",
        "agent",
    )
    for session_id in session_ids:
        yield f"/v1/sessions/{session_id}"
        yield from (f"/v1/sessions/{session_id}/{route}" for route in routes)


def manage(server, *arguments):
    process = server.spawn(*arguments)
    assert process.popen.wait() == 0, process.output
    return process.output.strip()


def write_gzip(path, content):
    path.write_bytes(gzip.compress(content))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="of the released commit")
    release = parser.parse_args().checkout.resolve()
    record(release, "default", FOLDER / "sqlite")
    record(release, "postgres", FOLDER / "postgres")


if __name__ == "__main__":
    main()
