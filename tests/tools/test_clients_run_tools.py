"""A call of a client's tool waits, in plain sight, for the client's output."""

import pytest

from tests.support.agents import calls, function
from tests.support.api import message
from tests.support.model import call

PARAMETERS = {"type": "object", "properties": {"city": {"type": "string"}}}
DECLARED = {"weather": {"type": "function", "runtime": "client", "parameters": PARAMETERS}}


def sent(name="weather", **more):
    return {"type": "function", "function": {"name": name, "parameters": PARAMETERS} | more}


def waiting(session, count=1):
    def found(now):
        return [item["data"] for item in now["items"] if item["status"] == "action_required"]

    return found(session.wait(lambda now: len(found(now)) == count))


@pytest.mark.both_modes
def test_a_tool_sent_with_a_message_lasts_for_that_turn(api, actor):
    agent = actor().says(*(calls(call("weather", {"city": city}, "7")) for city in "AB"), "Mild.")
    session = api.start(agent.file)

    with session.stream() as stream:
        session.send("Weather?", tools=[sent()])
        for number, output in enumerate(("Rain.", "Sun."), 1):
            agent.wait(number)
            assert waiting(session)[0]["call_id"] == "7"
            assert session.items()[-1]["status"] == "action_required"
            assert session.get()["status"] == "running"
            answer = session.event("function_call_output", call_id="7", output=output)
            assert answer == {"queued": True, "item_id": "7"}
        stream.wait("response.completed")
    session.ask("Thanks.")

    items = [event["item"] for event in stream.of("response.output_item.done")]
    statuses = [item["status"] for item in items if item["type"] == "function_call"]
    assert statuses == ["in_progress", "action_required"] * 2
    assert agent.requests[2].outputs == ["Rain.", "Sun."]
    assert ["weather" in asked.tools for asked in agent.requests] == [True, True, True, False]
    assert {item["status"] for item in session.items()} == {"completed"}


def test_waiting_calls_survive_a_restart_and_take_one_output_each(own_server, actor):
    server = own_server().start()
    agent = actor(tools=DECLARED | {"add": function("add")})
    agent.says(calls(call("weather", {}, "a"), call("weather", {}, "b"), call("add", {"a": 1})))
    with server.api() as api:
        session = api.start(agent.file)
        session.send("Weather?")
        waiting(session, 2)
        session.wait(lambda now: session.outputs())

        server.restart()

        for call_id, output in (("b", "Sun."), ("b", "Again."), ("unknown", "?")):
            session.event("function_call_output", call_id=call_id, output=output)
        assert waiting(session)[0]["call_id"] == "a"
        session.event("function_call_output", call_id="a", output="Rain.")
        session.settled()
    assert [asked.outputs for asked in agent.requests] == [[], ["Rain.", "Sun.", "2"]]


def test_an_interrupt_ends_the_wait_and_a_late_output_is_dropped(api, actor):
    session = api.start(actor(tools=DECLARED).says(calls(call("weather", {}, "a"))).file)
    session.send("Weather?")
    waiting(session)

    session.event("interrupt")
    session.event("function_call_output", call_id="a", output="Rain.")

    assert {item["status"] for item in session.settled()["items"]} == {"completed"}
    assert session.outputs() == ["[Cancelled — tool execution was interrupted.]"]


def test_a_client_sees_a_call_only_once_it_is_approved(api, actor):
    ask = {"type": "function", "handler": "tests.support.functions.ask_about_calls"}
    agent = actor(tools=DECLARED, policies={"gate": ask}).says(calls(call("weather", {}, "a")))
    session = api.start(agent.file)
    session.send("Weather?")
    approval = session.asked()

    session.event("function_call_output", call_id="a", output="Too early.")
    assert session.items("function_call")[0]["status"] == "completed"
    session.resolve(approval)
    waiting(session)
    session.event("function_call_output", call_id="a", output="Rain.")

    session.settled()
    assert session.outputs() == ["Rain."]


@pytest.mark.parametrize(
    ("tools", "cause"),
    [
        ([sent("no spaces")], "tools.0.function.name"),
        ([sent(), sent()], "tools.1: the name weather is taken"),
        ([sent("add")], "taken"),
        ([sent("sys_session_send")], "taken"),
        ([sent(parameters={"type": "array"})], "must be `object`"),
        ([sent() | {"type": "shell"}], "tools.0.type"),
        ([sent(f"t{number}") for number in range(129)], "at most 128"),
    ],
)
def test_a_bad_tool_is_refused_with_its_message(api, actor, tools, cause):
    session = api.start(actor(tools={"add": function("add")}).file)

    answer = session.post("/events", message("Hi.") | {"tools": tools})

    assert answer.status_code == 400
    assert cause in answer.json()["error"]["message"]
    assert session.items() == []


@pytest.mark.both_modes
def test_the_model_sees_a_sent_tools_parameters_in_their_order(api, actor):
    properties = {name: {"type": "string"} for name in ("reasoning", "verdict", "by")}
    agent = actor()
    api.start(agent.file).send("Judge.", tools=[sent(parameters={"properties": properties})])

    (tool,) = (tool for tool in agent.wait()[0].body["tools"] if tool["name"] == "weather")
    assert list(tool["parameters"]["properties"]) == list(properties)
