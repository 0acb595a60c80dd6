"""Omnigent's client drops an event that does not fit its models, and says nothing."""

import threading

from tests.support import manual
from tests.support.agents import calls, function, send, task
from tests.support.api import ok
from tests.support.model import Reply, call
from tests.support.policies import fixed, posted


async def faults(client, answers):
    """Why each of the (name of a model, value) pairs does not fit."""
    from omnigent.server import schemas
    from pydantic import TypeAdapter, ValidationError

    adapters = {name: TypeAdapter(getattr(schemas, name)) for name, _ in answers}
    found = []
    for name, value in answers:
        try:
            adapters[name].validate_python(value)
        except ValidationError as error:
            found.append(f"{value}: {error}")
    return found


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


def test_every_kind_of_event(with_client, api, actor, bubblewrap):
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
        ok(session.patch(model_override="another"))
        stream.wait("session.model")

    events, (theirs, ours) = stream.events + apart, manual.event_types()
    assert {event["type"] for event in events} == theirs | ours
    shared = [("ServerStreamEvent", event) for event in events if event["type"] in theirs]
    assert with_client(faults, shared) == []
    for type_ in ours:
        (fault,) = with_client(faults, [("ServerStreamEvent", {"type": type_})])
        assert "union_tag_invalid" in fault


def test_the_answers_of_routes(with_client, api, actor):
    helper = actor("helper").says(Reply("No.", status=400))
    lead = actor("lead", tools={"helper": helper}, policies={"pass": fixed("allow")})
    lead.says(calls(send("helper", "Try.")))
    created = ok(api.upload(lead.file))
    session = api.create(agent_id=created["agent_id"])
    file = ok(session.attach("notes.txt", b"Notes"))
    session.ask("Delegate.")
    (child,) = session.children()
    copy = {"source_session_id": session.id, "file_ids": [file["id"]]}
    grant = {"user_id": "reader@example.com", "level": 1}

    answers = [
        ("CreatedSessionResponse", created),
        ("AgentObject", session.get("/agent")),
        ("SessionList", ok(api.get("/v1/sessions", params={"kind": "any"}))),
        ("ChildSessionList", session.get("/child_sessions")),
        ("SessionResourceListPage", session.get("/resources/files")),
        ("CopyFilesResponse", ok(child.post("/resources/files:copy", copy))),
        ("SessionPolicyObject", ok(session.post("/policies", posted("safety.detect_loop")))),
        ("PermissionObject", ok(api.put(f"{session.path}/permissions", json=grant))),
        ("UsageReport", ok(api.get("/v1/usage"))),
        ("ErrorResponse", api.get("/v1/sessions/missing").json()),
        # Its models write an item's `agent` as `model`, and so cannot read their own items.
        *(("SessionResponse", each.get(include_items=False)) for each in (session, child)),
        ("ConversationDeleted", ok(api.delete(session.path))),
    ]

    assert with_client(faults, answers) == []
