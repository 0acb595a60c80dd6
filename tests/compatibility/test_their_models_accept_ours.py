"""Omnigent's client drops an event that does not fit its models, and says nothing."""

from tests.support import event_tour, manual
from tests.support.agents import calls, send
from tests.support.api import ok
from tests.support.model import Reply
from tests.support.policies import fixed, posted


async def faults(client, answers):
    """Why each of the (name of a model, value) pairs does not fit."""
    from pydantic import TypeAdapter, ValidationError

    from omnigent.server import schemas

    adapters = {name: TypeAdapter(getattr(schemas, name)) for name, _ in answers}
    found = []
    for name, value in answers:
        try:
            adapters[name].validate_python(value)
        except ValidationError as error:
            found.append(f"{value}: {error}")
    return found


def test_every_kind_of_event(with_client, api, actor, bubblewrap):
    events = event_tour.of_every_type(api, actor)

    theirs, ours = manual.event_types()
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
