"""`/v1/scheduled-tasks` and its tools, on a real server."""

import json
import re
import threading
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.agents import calls, send
from tests.support.api import Session, ok
from tests.support.automations import Receiver, upload
from tests.support.model import Reply, call
from tests.support.people import PLAIN, READ, grant
from tests.support.runs import finished

TASKS = "/v1/scheduled-tasks"
BASICS = {"name": "Report", "prompt": "Write the report.", "agent_id": "demo"}
FAR_OFF = {"run_at": "2999-01-01T09:00"}


def create(api, **fields):
    return f"{TASKS}/{ok(api.post(TASKS, json=BASICS | fields))['id']}"


def history(api, path):
    return ok(api.get(f"{path}/runs"))["runs"]


def run_now(api, path):
    return {"id": ok(api.post(f"{path}/run"))["run_id"]}


def test_omnigents_fields_are_stored_changed_and_deleted(person):
    api = person()
    given = {"rrule": "RRULE:FREQ=DAILY;BYHOUR=9", "timezone": "Asia/Tokyo", "max_cost_usd": 2}
    given |= {"model_override": "small", "reasoning_effort": "low"}

    task = ok(api.get(path := create(api, host_id="any", **given)))
    changed = ok(api.patch(path, json={"cron": "5 9 * * *", "max_cost_usd": None}))
    paused = ok(api.patch(path, json={"state": "paused", "agent_id": "assistant"}))

    assert task.items() >= (given | {"state": "active", "owner_user_id": api.name}).items()
    assert re.fullmatch(r"[0-9a-f]{32}", task["id"])
    assert [each[10:] for each in task["next_runs"]] == ["T00:00:00+00:00"] * 5
    assert changed.items() >= {"rrule": None, "max_cost_usd": None}.items()
    assert changed["next_run_at"].endswith("T00:05:00+00:00")
    assert paused.items() >= {"next_run_at": None, "model_override": None}.items()
    assert ok(api.get(TASKS)) == {"scheduled_tasks": [paused]}
    assert ok(api.delete(path)) == {"deleted": True, "id": task["id"]}
    assert api.get(path).status_code == 404


@pytest.mark.parametrize(
    ("fields", "status", "said"),
    [
        ({"every": "day"}, 422, "no such field"),
        ({"prompt": " "}, 422, "prompt"),
        ({"max_cost_usd": 0}, 422, "max_cost_usd"),
        ({"timezone": "Mars"}, 400, "IANA"),
        ({"agent_id": "nobody"}, 404, "nobody"),
        ({"workspace": "/"}, 403, "admin"),
        ({"permission_mode": "bypassPermissions"}, 400, "permission_mode"),
    ],
)
def test_a_refused_schedule_is_not_stored(person, fields, status, said):
    api = person()

    answer = api.post(TASKS, json=BASICS | FAR_OFF | fields)

    assert answer.status_code == status
    assert said in answer.text
    assert ok(api.get(TASKS))["scheduled_tasks"] == []


@pytest.mark.both_modes
def test_a_single_run_fires_and_lasts_until_its_whole_team_is_done(api, actor):
    may_report = threading.Event()
    scout = actor("scout").says(Reply("Found.", hold=may_report))
    lead = actor("lead", tools={"scout": scout}).says(
        calls(send("scout", "Look.")), "Wait.", "Done."
    )
    agent_id = upload(api, lead)
    soon = datetime.now(UTC) + timedelta(seconds=2)

    path = create(api, agent_id=agent_id, run_at=soon.isoformat())
    assert lead.wait(2)[0].user_texts == ["Write the report."]
    (running,) = history(api, path)
    assert running["status"] == "running"
    assert api.post(f"{path}/run").status_code == 409
    may_report.set()

    assert finished(api, {"id": running["run_id"]})["output_text"] == "Done."
    task = ok(api.get(path))
    assert (task["last_run_status"], task["next_run_at"]) == ("succeeded", None)
    assert Session(api, task["last_run_conversation_id"]).get()["title"] == "Report"


@pytest.mark.both_modes
def test_deleting_the_session_of_a_run_frees_its_schedule(api, actor):
    agent = actor().says(Reply("Late.", hold=threading.Event()), "Done.")
    path = create(api, agent_id=upload(api, agent), **FAR_OFF)
    run_now(api, path)
    agent.wait()

    ok(api.delete(f"/v1/sessions/{history(api, path)[0]['conversation_id']}"))
    finished(api, run_now(api, path))

    first = ok(api.get(f"{path}/runs", params={"limit": 1}))
    second = ok(api.get(f"{path}/runs", params={"after": first["next_cursor"]}))
    assert [each["status"] for each in first["runs"]] == ["succeeded"]
    assert [each["error_code"] for each in second["runs"]] == ["cancelled"]
    assert second["next_cursor"] is None


def test_five_failures_in_a_row_pause_it_and_the_owner_is_told_why(api, actor):
    failure = Reply("No such model.", status=404)
    agent = actor().says(failure, "Fine.").always(failure)
    path = create(api, agent_id=upload(api, agent), **FAR_OFF)
    with Receiver() as receiver:
        hook = {"url": receiver.url, "events": ["schedule.paused"]}
        hook = ok(api.post("/v1/webhooks", json=hook))
        for _ in range(7):
            assert ok(api.get(path))["state"] == "active"
            finished(api, run_now(api, path))
        told = receiver.wait()[0].json["data"]
        ok(api.delete(f"/v1/webhooks/{hook['id']}"))

    task = ok(api.get(path))
    assert task["state"] == "paused"
    assert "No such model." in task["paused_reason"]
    assert told["reason"] == task["paused_reason"]
    assert ok(api.patch(path, json={"state": "active"}))["paused_reason"] is None


def test_runs_count_against_their_budget_and_their_owners_cap(new_admin, actor):
    api = new_admin
    agent = actor(executor={"price": {"input": 100_000, "output": 0}})  # A dollar a call.
    agent.always(calls(call("sys_session_list")))
    path = create(api, agent_id=upload(api, agent), max_cost_usd=2, allow_overlap=True, **FAR_OFF)
    ok(api.put(f"/v1/users/{api.name}/limits", json={"max_cost_usd_per_month": 3}))

    for calls_so_far in (2, 3, 3):
        run = finished(api, run_now(api, path))
        assert run["status"] == "over_budget"
        assert len(agent.requests) == calls_so_far
        ok(api.post(f"/v1/runs/{run['id']}/cancel"))
    ok(api.put(f"/v1/users/{api.name}/limits", json={}))


def test_an_agent_that_asks_for_the_tools_manages_its_owners_schedules(api, actor):
    def with_id(tool, **more):
        return lambda asked: calls(
            call(tool, {"scheduled_task_id": json.loads(asked.outputs[0])["id"], **more})
        )

    agent = actor(scheduled_tasks=True).says(
        calls(call("sys_scheduled_task_create", {"name": "Mine", "prompt": "Go.", **FAR_OFF})),
        with_id("sys_scheduled_task_update", cron="never"),
        with_id("sys_scheduled_task_update", state="paused"),
        calls(call("sys_scheduled_task_list")),
        with_id("sys_scheduled_task_delete"),
    )
    session = api.start(agent.file)
    session.ask("Go.")

    made, refused, paused, listed, deleted = map(json.loads, session.outputs())
    assert made["agent_id"] == session.get()["agent_id"]
    assert refused["error"] == "server returned 400"
    assert "cron" in refused["details"]
    assert paused["state"] == "paused"
    assert paused in listed["scheduled_tasks"]
    assert deleted == {"deleted": True, "id": made["id"]}
    assert api.get(f"{TASKS}/{made['id']}").status_code == 404


def test_no_other_agent_and_no_shared_session_reaches_the_schedules(api, actor, person):
    listing = calls(call("sys_scheduled_task_list"))
    plain, asking = actor().says(listing), actor(scheduled_tasks=True).says(listing)
    sessions = [api.start(plain.file), api.start(asking.file)]
    ok(grant(sessions[1], person().name, READ))

    for session in sessions:
        session.ask("Go.")

    assert "sys_scheduled_task" not in json.dumps(plain.requests[0].body)
    assert '"scheduled_tasks"' not in sessions[0].outputs()[0]
    assert json.loads(sessions[1].outputs()[0])["error"] == "server returned 403"


def test_a_model_cannot_give_the_tools_to_an_agent_that_it_writes(api, actor, bubblewrap):
    written = json.dumps(PLAIN | {"scheduled_tasks": True})
    agent = actor(spawn=True, os_env={"sandbox": {"write_paths": ["."]}}).says(
        calls(call("sys_os_write", {"path": "helper.yaml", "content": written})),
        calls(call("sys_session_create", {"config_path": "helper.yaml"})),
    )
    session = api.start(agent.file)

    session.ask("Go.")

    assert "cannot have scheduled_tasks" in session.outputs()[1]
    assert session.child_rows() == []
