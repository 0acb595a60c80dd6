"""People can read each request that was sent to a model, as the model's server received it."""

import json
import threading
from contextlib import closing

import pytest

from tests.support.agents import function
from tests.support.api import ok
from tests.support.asking import WIRES
from tests.support.database import connect
from tests.support.model import Reply, call
from tests.support.waiting import until

EVERY_WIRE = pytest.mark.parametrize("settings", WIRES.values(), ids=WIRES)


def recorded(session, **query):
    listed = session.get("/model_requests", order="asc", **query)["data"]
    return [session.get(f"/model_requests/{each['id']}") for each in listed]


def stored_parts(server, session):
    with closing(connect(server)) as database:
        query = "SELECT parts FROM sessions_app_modelrequest WHERE session_id = ?"
        return [row[0] for row in database.execute(query, [session.id])]


@pytest.mark.both_modes
@EVERY_WIRE
def test_each_record_equals_what_the_provider_received(api, actor, settings):
    agent = actor(executor=settings, tools={"get_weather": function("get_weather")})
    weather = call("get_weather", {"city": "Tromsø"})
    agent.says(Reply(calls=[weather], reasoning="Look."), "Wet.", "Two.", "Three.")
    agent.says("A summary.", "Four.")
    session = api.start(agent.file)
    for text in ("Weather?", 'Say "two"\n\\u0000 🙂', "Again."):
        session.ask(text)
    ok(session.post("/events", {"type": "compact"}))
    until(lambda: session.items("compaction"))
    session.ask("Go on.")

    found = recorded(session)

    assert json.dumps([each["body"] for each in found]) == json.dumps(
        [asked.body for asked in agent.requests]
    )
    assert [each["purpose"] for each in found] == [*["turn"] * 4, "summary", "turn"]
    assert {each["status"] for each in found} == {"completed"}
    assert recorded(session, response_id=found[0]["response_id"]) == found[:2]


@EVERY_WIRE
def test_the_history_is_not_stored_again_and_goes_with_its_session(api, server, actor, settings):
    session = api.start(actor(executor=settings, prompt="A unique prompt.").file)
    for number in range(6):
        session.ask(f"Question {number}.")

    stored = "".join(stored_parts(server, session))
    ok(api.delete(session.path))

    assert stored.count("A unique prompt.") == 1
    # Anthropic's cache marker moves, so a message is stored with it and without it.
    assert stored.count("Question 0.") == (2 if settings["harness"] == "anthropic" else 1)
    assert stored_parts(server, session) == []


def test_each_failed_attempt_has_the_providers_error_and_request_id(api, actor):
    agent = actor(executor={"retry": {"backoff_base_s": 0.01}})
    agent.says(
        Reply("Busy.", status=503, headers={"x-request-id": "req_1"}),
        Reply("Half", cut=True, headers={"x-request-id": "req_2"}),
        Reply("Hello.", headers={"x-request-id": "req_3"}),
        Reply(f"Wrong key key-of-{agent.model_name}", status=401, headers={"request-id": "req_4"}),
    )
    session = api.start(agent.file)
    session.ask("Hi.")
    session.send("Again.")
    session.settled("failed")

    found = recorded(session)

    assert [each["provider_request_id"] for each in found] == [f"req_{n}" for n in (1, 2, 3, 4)]
    assert [each["status"] for each in found] == ["failed", "failed", "completed", "failed"]
    assert found[0]["error"] == {"code": "provider_error", "http_status": 503, "message": "Busy."}
    assert found[3]["error"]["message"] == "Wrong key [key]"
    assert [each["body"] for each in found] == [asked.body for asked in agent.requests]


def test_an_interrupted_request_is_recorded(api, actor, model):
    agent = actor().says(Reply("Never.", hold=threading.Event()))
    session = api.start(agent.file)
    session.send("Hi.")
    [asked] = model.wait(agent.model_name)

    ok(session.post("/events", {"type": "interrupt"}))

    [found] = until(lambda: recorded(session))
    assert found["status"] == "interrupted"
    assert found["body"] == asked.body


@EVERY_WIRE
def test_secrets_and_the_bytes_of_files_are_not_stored(api, server, actor, settings):
    extra = {"metadata": {"Api_Key": "hidden-1", "team": "blue"}, "max_tokens": 2000}
    prompt = f"Use https://me:hidden-2@example.com/?token=hidden-3 or\nsk-hidden-{'4' * 20}."
    agent = actor(executor=settings | {"extra": extra}, prompt=prompt)
    session = api.start(agent.file)
    file_id = ok(session.attach("a.png", b"hidden", "image/png"))["id"]
    session.send(f"My key is key-of-{agent.model_name}", {"type": "input_file", "file_id": file_id})
    session.settled()

    [found] = recorded(session)

    for text in (json.dumps(found), *stored_parts(server, session)):
        assert [word for word in ("hidden", "aGlkZGVu", "key-of-") if word in text] == []
    assert "[image/png, 6 bytes, not recorded]" in json.dumps(found)
    assert found["body"]["metadata"] == {"Api_Key": "********", "team": "blue"}
    assert 2000 in found["body"].values()


def test_a_request_is_found_only_in_its_own_session(api, actor):
    first, second = api.start(actor().file), api.start(actor().file)
    first.ask("Hi.")

    answer = api.get(f"{second.path}/model_requests/{recorded(first)[0]['id']}")

    assert answer.status_code == 404


def test_recording_can_be_turned_off(own_server, actor):
    server = own_server(env={"OMNIGENT_RECORD_REQUESTS": "false"})
    server.start()
    session = server.api().start(actor().says("Yes.").file)

    assert session.ask("Hi.") == "Yes."
    assert recorded(session) == []
