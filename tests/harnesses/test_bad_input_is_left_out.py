"""One thing that a provider refuses never breaks a session, however the refusal is worded."""

import json

import pytest

from runners.harnesses.base import Attachment, ModelError, ToolSchema
from tests.support.agents import calls, function
from tests.support.api import ok
from tests.support.asking import ask, executor, user
from tests.support.model import Reply, call

CHAT = {"use_responses": False}
PDF = Attachment("a.pdf", "application/pdf", b"%PDF")


def refusing(word, status=400, says="Nope."):
    """A model that refuses, without saying why, any request with `word` in it."""
    return lambda asked: Reply(says, status=status) if word in json.dumps(asked.body) else "Fine."


def image(name, data):
    return Attachment(name, "image/png", data)


def attach(session, name, content_type):
    file_id = ok(session.attach(name, b"bytes", content_type))["id"]
    session.send("See.", {"type": "input_file", "file_id": file_id})
    session.settled()


def test_a_refused_pdf_is_remembered_and_a_later_image_is_sent(api, actor, model):
    agent = actor(executor=CHAT)
    model.behave_as(agent.model_name, "ollama")
    session = api.start(agent.file)

    attach(session, "report.pdf", "application/pdf")
    attach(session, "photo.png", "image/png")

    assert len(agent.requests) == 3
    assert "image_url" in json.dumps(agent.requests[-1].body)
    assert "[report.pdf cannot be shown" in agent.requests[-1].user_texts[0]
    [notice] = session.items("error")
    assert "report.pdf" in notice["message"]
    assert "invalid message format" in notice["message"]
    assert session.get()["outcome"] == "completed"


@pytest.mark.parametrize("status", [400, 404, 415, 422, 500])
def test_only_the_refused_file_is_left_out(model, wire, status):
    model.always("m", refusing("YmFk", status))  # "bad" in base64.
    files = image("good.png", b"good"), image("bad.png", b"bad"), PDF

    answer = ask(executor(wire, model.url), user("See.", *files))

    assert [each.message.split()[0] for each in answer.omitted] == ["bad.png"]
    assert "Z29vZA==" in json.dumps(model.requests("m")[-1].body)


def test_every_file_of_a_refused_type_is_left_out(model):
    model.always("m", refusing("application/pdf"))
    answer = ask(executor("chat", model.url), user("See.", PDF, image("a.png", b"a"), PDF))
    assert [each.message.split()[0] for each in answer.omitted] == ["a.pdf", "a.pdf"]


def test_another_model_is_sent_what_the_first_refused(model):
    model.always("m", refusing("application/pdf"))
    omitted = ask(executor("chat", model.url), user(PDF)).omitted

    ask(executor("chat", model.url, model="n"), user(PDF), omitted=omitted)

    assert "application/pdf" in json.dumps(model.requests("n")[0].body)


def test_reasoning_that_is_refused_in_unknown_words_is_left_out(model, wire):
    model.script("m", Reply("One.", reasoning="Hmm"))
    first = ask(executor(wire, model.url))
    model.always("m", refusing("Hmm"))

    answer = ask(executor(wire, model.url), user("Hi"), *first.output, user("See.", PDF))

    assert answer.output[0].text == "Fine."
    assert answer.omitted == []


def test_a_schema_is_simplified_before_its_tool_is_left_out(model):
    model.behave_as("m", "llama.cpp")
    tools = [
        ToolSchema(name, "", {"properties": {"id": {"type": "string", "pattern": pattern}}})
        for name, pattern in (("loose", "a+"), ("anchored", "^a+$"))
    ]

    answer = ask(executor("chat", model.url), tools=tools)

    sent = model.requests("m")[-1].body["tools"]
    assert ["pattern" in json.dumps(tool) for tool in sent] == [False, True]
    assert [each.kind for each in answer.omitted] == ["schema"]


def test_a_refused_tool_is_left_out_once_and_both_are_told(api, actor):
    agent = actor(tools={"add": function("add"), "count_to": function("count_to")})
    agent.always(refusing('"name": "count_to"', says="Invalid function 'count_to'."))
    session = api.start(agent.file)
    assert session.ask("One.") == "Fine."
    requests = len(agent.requests)

    assert session.ask("Two.") == "Fine."

    assert len(agent.requests) == requests + 1
    assert "add" in agent.requests[-1].tools
    assert "count_to was left out" in agent.requests[-1].instructions
    assert ["count_to" in item["message"] for item in session.items("error")] == [True]


def test_a_tool_with_an_impossible_schema_is_reported_once(api, actor):
    agent = actor(tools={"add": function("add") | {"parameters": {"type": "array"}}})
    session = api.start(agent.file)
    session.ask("One.")
    session.ask("Two.")

    assert ["add" in asked.tools for asked in agent.requests] == [False, False]
    assert ["add was left out" in item["message"] for item in session.items("error")] == [True]


def test_refused_text_fails_only_its_own_turn(api, actor):
    agent = actor().always(refusing("forbidden"))
    session = api.start(agent.file)
    session.ask("Hello.")
    session.send("Something forbidden.")
    session.settled("failed")

    assert session.ask("Never mind.") == "Fine."

    assert agent.requests[-1].user_texts[::2] == ["Hello.", "Never mind."]
    assert "left out" in agent.requests[-1].user_texts[1]


@pytest.mark.parametrize(
    "refusal",
    [
        Reply("Request too large for m on tokens per min: Limit 8000, Requested 9001.", status=429),
        Reply("Eingabe zu lang.", status=400),
    ],
)
def test_a_history_that_is_too_large_is_compacted(api, actor, refusal):
    agent = actor().always(lambda asked: refusal if len(json.dumps(asked.body)) > 24_000 else "OK.")
    session = api.start(agent.file)

    for _ in range(4):
        assert session.ask("x" * 7000) == "OK."

    assert len(session.items("compaction")) == 1
    assert session.items("error") == []


def test_a_bad_option_is_reported_with_the_first_error(model):
    model.script("m", Reply("Bad temperature.", status=400))
    model.always("m", Reply("Still bad.", status=400))
    files = [image(f"{number}.png", b"a") for number in range(50)]

    with pytest.raises(ModelError, match="Bad temperature"):
        ask(executor("chat", model.url), user(*files))

    assert len(model.requests("m")) == 6


@pytest.mark.parametrize(
    ("family", "name"), [("gemini", "gemini-3.5-flash"), ("deepseek", "deepseek-v4-pro")]
)
def test_a_fallback_can_take_over_in_the_middle_of_a_turn(api, actor, model, family, name):
    model.behave_as(name, family)
    model.script(name, "Taken over.")
    agent = actor(executor=CHAT | {"fallback_models": [name]}, tools={"add": function("add")})
    agent.says(calls(call("add", {"a": 1}))).always(Reply(status=503))

    assert api.start(agent.file).ask("Add.") == "Taken over."


def test_the_errors_of_a_model_and_of_its_fallback_are_both_reported(model):
    model.script("m", Reply("First reason", status=401))
    model.script("n", Reply("Second reason", status=400, headers={"x-request-id": "req_1"}))

    with pytest.raises(ModelError, match=r"First reason.*Second reason") as caught:
        ask(executor("chat", model.url, fallback_models=("n",)))

    assert caught.value.request_id == "req_1"


def test_half_an_emoji_in_a_calls_arguments_does_not_end_the_session(api, actor):
    agent = actor(executor={"harness": "anthropic"}, timers=True)
    agent.says(calls(call("sys_timer_cancel", '{"timer_id": "\\ud83d"}')), "Done.")

    assert api.start(agent.file).ask("Go.") == "Done."
