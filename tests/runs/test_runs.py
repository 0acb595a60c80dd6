"""`/v1/runs`: one call in, and the team's one result out."""

import base64
import json
import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from tests.support.agents import calls, function, send
from tests.support.api import Session, bundle, ok
from tests.support.model import Reply, call
from tests.support.policies import denying, fixed
from tests.support.processes import ROOT, need
from tests.support.runs import events_of, finished, start, team
from tests.support.servers import plain_environment
from tests.support.waiting import until

ADD = calls(call("add", {"a": 1, "b": 2}))
NUMBER = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


@pytest.mark.both_modes
def test_the_result_is_the_leads_answer_after_the_whole_team(api, actor):
    may_report = threading.Event()
    lead, _ = team(actor, Reply("Found.", hold=may_report))

    run = start(api, lead)
    lead.wait(2)
    unfinished = ok(api.get(f"/v1/runs/{run['id']}", params={"wait": 0.2}))
    may_report.set()
    run = finished(api, run)

    assert (unfinished["status"], unfinished["output_text"]) == ("running", None)
    assert (run["status"], run["output_text"], run["error"]) == ("completed", "All done.", None)
    assert run["usage"]["total_tokens"] == 4 * 15


def test_an_agent_is_named_by_its_name_and_only_if_the_caller_may_run_it(person):
    ann, bob = person(), person()
    for text in ("Old.", "New."):
        executor = {"harness": "scripted", "script": [text]}
        agent = {"name": "mine", "prompt": "Answer.", "executor": executor}
        ok(ann.post("/v1/agents", files={"bundle": bundle(agent)}))
    body = {"agent": "mine", "input": "Go.", "wait": 60}

    assert ok(ann.post("/v1/runs", json=body))["output_text"] == "New."
    assert bob.post("/v1/runs", json=body).status_code == 404
    assert ok(bob.post("/v1/runs", json=body | {"agent": "demo"}))["status"] == "completed"


@pytest.mark.parametrize(
    ("answers", "status", "output"),
    [(["No.", '```json\n{"n": 3}\n```'], "completed", {"n": 3}), (["No."] * 9, "failed", None)],
)
def test_the_output_meets_the_runs_schema_or_the_run_fails(api, actor, answers, status, output):
    agent = actor().says(*answers)

    run = start(api, agent, output_schema=NUMBER, wait=60)

    assert (run["status"], run["output"]) == (status, output)
    assert '"required"' in json.dumps(agent.requests[0].body).replace('\\"', '"')
    assert (run["error"] or {}).get("code") == (None if output else "output_schema")


def test_files_go_in_as_json_or_as_a_form_and_come_back(api, actor, bubblewrap):
    os_env = {"sandbox": {"write_paths": ["."]}}
    agent = actor(os_env=os_env, tools={"builtins": ["upload_file"]})
    write = calls(call("sys_os_shell", {"command": "echo out >out.txt"}))
    agent.says(write, calls(call("upload_file", {"path": "out.txt"})), "Made.", "Read.")
    encoded = base64.b64encode(b"Second file").decode()
    files = [{"filename": "a.txt", "text": "First file"}, {"filename": "b.txt", "data": encoded}]

    first = start(api, agent, files=files, wait=60)
    form = {"session_id": first["session_id"], "input": "More.", "wait": "60", "variables": "{}"}
    second = ok(api.post("/v1/runs", data=form, files={"file": ("c.txt", b"Third file")}))

    read = "".join(agent.requests[-1].user_texts)
    assert all(f"{word} file" in read for word in ("First", "Second", "Third"))
    assert [file["name"] for file in first["files"]] == ["out.txt"]
    assert (second["output_text"], second["files"]) == ("Read.", [])


@pytest.mark.parametrize(
    ("fields", "status", "said"),
    [
        ({"input": " "}, 400, "empty"),
        ({"agent": None}, 400, "Name an `agent`"),
        ({"output_schema": {"type": "nothing"}}, 400, "output_schema.type"),
        ({"output_schema": {"$ref": "http://example.com/a"}}, 400, "must start with #"),
        ({"files": [{"filename": "a.txt", "data": "?"}]}, 422, "Base64"),
        ({"files": [{"filename": "a.exe", "data": "AAAA"}]}, 415, "a.exe"),
        ({"prompt": "Go."}, 422, "no such field"),
        ({"wait": 3601}, 422, "3600"),
    ],
)
def test_a_refused_run_leaves_nothing_behind(person, fields, status, said):
    api = person()

    answer = api.post("/v1/runs", json={"agent": "demo", "input": "Go."} | fields)

    assert answer.status_code == status
    assert said in answer.text
    assert ok(api.get("/v1/sessions"))["data"] == []


@pytest.mark.both_modes
def test_a_run_that_needs_a_person_or_more_budget_can_go_on(api, actor):
    agent = actor(tools={"add": function("add")}, policies={"gate": fixed("ask", "tool_call")})

    run = start(api, agent.says(ADD, "Three."), limits={"max_tokens": 5}, wait=60)
    assert run["status"] == "needs_input"
    session = Session(api, run["session_id"])
    session.resolve(run["pending_elicitations"][0])

    run = finished(api, run)
    assert (run["status"], run["error"]["code"]) == ("over_budget", "budget_exceeded")
    assert run["finished_at"] is None
    ok(session.patch(limits={"max_tokens": 500}))

    assert finished(api, run)["output_text"] == "Three."


@pytest.mark.parametrize("how", ["timeout", "cancel", "interrupt", "stop_session"])
def test_a_run_that_is_ended_early_stops_its_whole_team(api, actor, how):
    lead, scout = team(actor, Reply("Late.", hold=threading.Event()))
    run = start(api, lead, timeout=2 if how == "timeout" else None)
    session = Session(api, run["session_id"])

    if how != "timeout":
        scout.wait()
        ok(api.post(f"/v1/runs/{run['id']}/cancel")) if how == "cancel" else session.event(how)

    run = finished(api, run)
    assert run["status"] == ("timed_out" if how == "timeout" else "cancelled")
    assert run["output_text"] is None
    assert not any(child["busy"] for child in session.child_rows())
    assert ok(api.post(f"/v1/runs/{run['id']}/cancel")) == run


def test_a_failure_and_a_denial_are_not_answers(api, actor):
    agent = actor(policies={"deny": denying("secret")}).says(Reply("Bad key.", status=401))

    failed = start(api, agent, wait=60)
    denied = start(api, agent, input="The secret.", wait=60)

    assert (failed["status"], failed["output_text"]) == ("failed", None)
    assert "Bad key." in failed["error"]["message"]
    assert (denied["status"], denied["output_text"]) == ("denied", None)
    assert len(agent.requests) == 1


@pytest.mark.parametrize("unread", [False, True])
def test_a_denied_run_is_not_completed_by_a_child_from_earlier(api, actor, unread):
    may_report, may_reply = threading.Event(), threading.Event()
    scout = actor("scout").says(Reply("Found.", hold=may_report))
    lead = actor("lead", tools={"scout": scout}, policies={"ban": denying("forbidden")})
    lead.says("Hello.", calls(send("scout", "Look.")), Reply("Sent.", hold=may_reply))
    session = Session(api, start(api, lead.always("The scout is back."), wait=60)["session_id"])
    session.send("Send the scout.")
    lead.wait(3)

    run = ok(api.post("/v1/runs", json={"session_id": session.id, "input": "forbidden"}))
    if unread:
        may_report.set()
        until(lambda: not any(child["busy"] for child in session.child_rows()))
    may_reply.set()

    run = finished(api, run)
    assert (run["status"], run["output_text"]) == ("denied", None)


def test_runs_in_one_session_take_turns_and_a_chat_message_is_no_result(api, actor):
    may_answer = threading.Event()
    agent = actor().says(Reply("One.", hold=may_answer), "Fine, thanks.", "Two.")
    first = start(api, agent)
    agent.wait()
    Session(api, first["session_id"]).send("How is it going?")
    more = {"session_id": first["session_id"], "input": "Next."}
    dropped, second = (ok(api.post("/v1/runs", json=more)) for _ in range(2))
    assert second["status"] == "queued"
    assert ok(api.post(f"/v1/runs/{dropped['id']}/cancel"))["status"] == "cancelled"

    may_answer.set()

    assert [finished(api, run)["output_text"] for run in (first, second)] == ["One.", "Two."]
    listed = ok(api.get("/v1/runs", params={"order": "asc", "session_id": first["session_id"]}))[
        "data"
    ]
    assert [run["id"] for run in listed] == [first["id"], dropped["id"], second["id"]]


@pytest.mark.both_modes
def test_repeats_with_one_key_get_the_same_run_and_its_result(api, actor):
    agent = actor().says("Once.")
    agent_id = ok(api.post("/v1/agents", files={"bundle": bundle(agent.file)}))["id"]
    body, key = {"agent": agent_id, "input": "Go.", "wait": 60}, {"Idempotency-Key": agent_id}

    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda _: ok(api.post("/v1/runs", json=body, headers=key)), range(4)))

    assert runs == [ok(api.post("/v1/runs", json=body, headers=key))] * 4
    assert (runs[0]["output_text"], len(agent.requests)) == ("Once.", 1)


@pytest.mark.both_modes
def test_a_streamed_run_has_the_teams_events_and_ends_with_the_result(api, actor):
    lead, _ = team(actor, "Found.")
    agent_id = ok(api.post("/v1/agents", files={"bundle": bundle(lead.file)}))["id"]
    request = {"json": {"agent": agent_id, "input": "Go.", "stream": True}}

    for _ in range(2):  # The repeat replays a run that has ended.
        events = events_of(api.post("/v1/runs", **request, headers={"Idempotency-Key": agent_id}))

        types = [event["type"] for event in events]
        assert (types[0], types[-2:]) == ("run.created", ["session.run.ended", "run.finished"])
        assert types.count("session.created") == 1
        assert events[-1]["run"]["output_text"] == "All done."


@pytest.mark.both_modes
def test_a_streamed_run_has_every_delta_of_a_model_that_answers_at_once(api, actor):
    agent = actor().says(*["One two three."] * 6)
    agent_id = ok(api.post("/v1/agents", files={"bundle": bundle(agent.file)}))["id"]
    request = {"agent": agent_id, "input": "Go.", "stream": True}
    api.post("/v1/runs", json=request)  # A web process starts to listen to Redis on first use.

    for _ in range(5):
        events = events_of(api.post("/v1/runs", json=request))

        assert "".join(event.get("delta", "") for event in events) == "One two three."
        numbers = [event["sequence_number"] for event in events if event.get("sequence_number")]
        first = events[0]["run"]["after_event_id"] + 1
        assert numbers == list(range(first, first + len(numbers)))


def test_deleting_the_session_ends_a_wait(api, actor):
    agent = actor().says(Reply("Late.", hold=threading.Event()))
    run = start(api, agent)

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(api.get, f"/v1/runs/{run['id']}", params={"wait": 50})
        agent.wait()
        ok(api.delete(f"/v1/sessions/{run['session_id']}"))

    assert waiting.result().status_code == 404


def test_waits_hold_no_thread_and_a_run_survives_a_crash(own_server, actor):
    server = own_server(env={"OMNIGENT_WEB_THREADS": "4"}).start()
    api, agent = server.api(), actor().always(Reply("Lost.", hold=threading.Event()))
    agent_id = ok(api.post("/v1/agents", files={"bundle": bundle(agent.file)}))["id"]
    body = {"agent": agent_id, "input": "Go.", "wait": 100}

    with ThreadPoolExecutor(12) as pool:
        for _ in range(12):
            pool.submit(api.post, "/v1/runs", json=body)
        agent.wait(12)
        runs = until(lambda: ok(api.get("/v1/runs"))["data"])
        agent.always("Done.")
        server.restart()

    assert [finished(server.api(), run)["output_text"] for run in runs] == ["Done."] * 12


def test_the_readmes_calls_work(locked_server):
    readme = (ROOT / "README.md").read_text().replace("http://127.0.0.1:8000", locked_server.url)
    blocks = re.findall(r"```\w+\n(.*?)```", readme, re.DOTALL)
    (curl,) = (block for block in blocks if "/v1/runs" in block)
    (python,) = (block for block in blocks if "openai.OpenAI(" in block)
    need("curl")
    printed, token = [], locked_server.token

    command = curl.replace("$(./manage.py token)", token)
    answer = subprocess.check_output(["sh", "-c", command], env=plain_environment(), timeout=90)
    exec(python, {"openai": openai, "token": token, "print": printed.append})

    run = json.loads(answer)
    assert run["status"] == "completed"
    assert printed == [run["output_text"]]
