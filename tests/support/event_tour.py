"""Real streams that hold every type of event."""

import threading

from tests.support.agents import calls, function, send, task
from tests.support.api import ok
from tests.support.model import Reply, call
from tests.support.policies import fixed, posted
from tests.support.providers import add_provider, through


def work_as_a_team(session, lead, helper):
    file = ok(session.attach("notes.txt", b"Notes"))
    helper.says(
        "Found.", Reply("No.", status=400), calls(call("interview", {"questions": ["Why?"]}))
    )
    lead.says(
        Reply(
            reasoning="First, files.", calls=[call("sys_os_shell", {"command": "echo a >a.txt"})]
        ),
        calls(call("upload_file", {"path": "a.txt"})),
        calls(task("helper", "Find.")),
        calls(task("helper", "Fail.")),
        calls(send("helper", {"input": "Ask.", "file_ids": [file["id"]]})),
    )
    session.send("Work.")
    session.resolve(session.asked())
    session.resolve(session.asked(), content={"answer": "Because."})
    session.settled()
    ok(session.api.delete(f"{session.path}/resources/files/{file['id']}"))
    ok(session.api.delete(session.children()[0].path))


def stumble(session, lead, stream):
    lead.says(Reply("Half an", cut=True), "Another answer.", Reply("Bad key", status=401))
    session.ask("Retry.")
    assert session.send("Mine is 123-45-6789")["denied"]
    session.send("Fail.")
    session.settled("failed")

    lead.says(calls(call("weather")), Reply("Slowly", stall=threading.Event()))
    session.send("Wait.")
    waiting = session.wait(lambda now: now["items"][-1]["status"] == "action_required")
    session.event(
        "function_call_output", call_id=waiting["items"][-1]["data"]["call_id"], output=""
    )
    session.wait(lambda _: stream.text.endswith("Slowly"))
    with session.stream(last_event_id=10**9) as late:
        late.wait("session.reset")
    with session.stream(draft_of=session.id) as drafted:
        drafted.wait("response.output_text.draft")
    session.event("interrupt")
    session.event("compact")
    session.settled()
    return late.events + drafted.events


def wait_for_a_rate_limit(api, actor, model):
    provider = add_provider(api, model, requests_per_minute=1)
    session = api.start(actor(executor=through(provider)).file)
    session.ask("Use the only request.")
    with session.stream() as stream:
        session.send("Wait.")
        stream.wait("response.rate_limit")
        session.event("interrupt")
    return stream.events


def of_every_type(api, actor):
    """Returns the events of a team that does everything. It needs the sandbox."""
    helper = actor("helper", call=["send", "task"], tools={"interview": function("interview")})
    lead = actor(
        "lead",
        executor={"price": {"input": 1, "output": 2}},
        os_env={"sandbox": {"write_paths": ["."]}},
        tools={
            "helper": helper,
            "weather": {"runtime": "client", "parameters": {"type": "object"}},
            "builtins": ["upload_file"],
        },
        policies={"gate": fixed("ask", "tool_call", tools=["upload_file"])},
    )
    session = api.start(lead.file)
    ok(session.post("/policies", posted("safety.deny_pii_in_llm_request", pii_types=["ssn"])))

    with session.stream(tree=True) as stream:
        work_as_a_team(session, lead, helper)
        apart = stumble(session, lead, stream)
        ok(api.post("/v1/runs", json={"session_id": session.id, "input": "Run.", "wait": 60}))
        ok(session.patch(model_override="another"))
        stream.wait("session.model")

    return stream.events + apart + wait_for_a_rate_limit(api, actor, lead.model)
