"""What any request must pass, and the shape of a refusal."""

import pytest

from tests.support.api import message, ok

pytestmark = pytest.mark.both_modes


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "omnigent://internal"}, 200),
        ({"Origin": "https://elsewhere.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "elsewhere.example"}, 400),
        ({"X-Forwarded-Email": "local"}, 401),
        ({"X-Forwarded-Email": "__public__"}, 401),
    ],
)
def test_host_origin_and_identity(api, headers, status):
    assert api.get("/v1/me", headers=headers).status_code == status


def test_probes(api):
    assert ok(api.get("/health")) == {"status": "ok"}
    assert ok(api.get("/api/version")) == {"version": "0.19.1"}
    assert ok(api.get("/v1/me")) == {"user_id": "local", "is_admin": True}
    assert ok(api.get("/v1/runners/none/status")) == {"runner_id": "none", "online": False}
    assert "openai-agents" in ok(api.get("/v1/runners"))["data"][0]["harnesses"]


@pytest.mark.parametrize("path", ["/v1/nothing", "/v1/sessions/%00", "/v1/sessions/x/stream"])
def test_an_unknown_route_is_a_json_404(api, path):
    answer = api.get(path)

    assert answer.status_code == 404
    assert answer.json()["error"]["code"] == "not_found"


@pytest.mark.parametrize(
    "event",
    [
        {"type": "shout"},
        {"type": "message", "data": {"role": "user", "content": "bare"}},
        {"type": "message", "data": message("hi")["data"] | {"role": "assistant"}},
        message(" "),
        [message("fine"), {"type": "message"}],
        [message("fine")] * 101,
    ],
)
def test_a_bad_event_is_a_400_and_stores_nothing(api, actor, event):
    session = api.start(actor().file)

    assert session.post("/events", event).status_code == 400
    assert session.items() == []
    assert session.get()["status"] == "idle"


def test_external_items_are_stored_and_start_no_turn(api, actor):
    agent = actor()
    session = api.start(agent.file)
    session.event("external_assistant_message", agent="other", text="From outside.")
    call = {"name": "look", "arguments": "{", "call_id": "c"}
    session.event("external_conversation_item", item_type="function_call", item_data=call)

    assert session.get()["status"] == "idle"
    session.ask("Go on.")
    assert agent.requests[0].assistant_texts == ["From outside."]
    assert agent.requests[0].outputs == ["Error: this call has no recorded output."]
