"""What docs/api.md shows is so."""

import re
import subprocess
import sys
from threading import Event

import pytest
from django.urls import resolve

from sessions_app.wire import events
from tests.support import manual
from tests.support.api import bundle, ok
from tests.support.model import Reply
from tests.support.policies import fixed


def test_the_example(locked_server):
    env = {"OMNIGENT_URL": locked_server.url, "OMNIGENT_TOKEN": locked_server.token}
    command = [sys.executable, "-c", manual.example("api.md", "python")]

    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)

    assert done.stdout.count("Started ") == 3, done.stderr
    assert "All three have answered" in done.stdout


@pytest.mark.parametrize("outcome", ["cancelled", "denied", "failed"])
def test_the_example_prints_no_answer_unless_the_work_completed(locked_server, actor, outcome):
    replies = {"cancelled": Reply(hold=Event()), "denied": "No.", "failed": Reply(status=400)}
    agent = actor(outcome, policies={"gate": fixed("deny", "response")}).says(replies[outcome])
    api = locked_server.api()
    agent_id = ok(api.post("/v1/agents", files={"bundle": bundle(agent.file)}))["id"]
    program = manual.example("api.md", "python").replace('demo["id"]', repr(agent_id))
    env = {"OMNIGENT_URL": locked_server.url, "OMNIGENT_TOKEN": locked_server.token}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}

    with subprocess.Popen([sys.executable, "-c", program], env=env, **pipes) as run:
        agent.wait()
        if outcome == "cancelled":
            (row,) = ok(api.get("/v1/sessions", params={"agent_name": outcome}))["data"]
            ok(api.post(f"/v1/sessions/{row['id']}/events", json={"type": "stop_session"}))
        printed, complaint = run.communicate(timeout=60)

    assert (run.returncode, printed) == (1, "")
    assert complaint.startswith(f"No answer: {outcome}.")


def test_each_route_exists():
    routes = re.findall(r"^\| `(GET|PUT|POST|PATCH|DELETE) (\S+)`", manual.page("api.md"), re.M)
    assert routes
    for method, path in routes:
        view = resolve(re.sub("^S", "/v1/sessions/{id}", path)).func.view_class
        assert hasattr(view, method.lower()), path


def test_each_declared_event_is_listed_and_no_other():
    assert set.union(*manual.event_types()) == set(events.TYPES)
