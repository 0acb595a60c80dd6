import json
from base64 import b64decode
from io import BytesIO

import pytest
from PIL import Image

from runners.harnesses.base import (
    Attachment,
    Message,
    ModelError,
    Native,
    ToolCall,
    ToolOutput,
    ToolSchema,
)
from tests.support.asking import WIRES, Heard, ask, executor, user
from tests.support.model import Reply, call
from tests.support.model_streams import anthropic

ADD = ToolSchema("add", "Adds.", {"type": "object", "properties": {"a": {"type": "number"}}})


def picture(size, form="PNG"):
    Image.new("RGB", size, "red").save(data := BytesIO(), form)
    return data.getvalue()


def sent_file(asked):
    """The media type and the bytes of the last part of the first user message."""
    messages = asked.body.get("input") or asked.body["messages"]
    part = next(m for m in messages if m["role"] == "user")["content"][-1]
    if source := part.get("source"):
        return source["media_type"], b64decode(source["data"])
    url = part.get("image_url") or part.get("file", part)["file_data"]
    head, data = (url["url"] if isinstance(url, dict) else url).split(";base64,")
    return head.removeprefix("data:"), b64decode(data)


def outputs_for(answer):
    return [ToolOutput(c.call_id, "3") for c in answer.output if isinstance(c, ToolCall)]


def test_text_streams_and_is_priced(model, wire):
    text = "Grüße,\u2028世界 \x85🌍\r\n!"
    model.script("gpt-4o", Reply(text, usage=(1000, 100), cached=400))
    answer = ask(executor(wire, model.url, model="gpt-4o"), heard=(heard := Heard()))

    assert answer.output == [Message("assistant", [text])]
    assert len(heard.texts) > 1
    assert "".join(heard.texts) == text
    usage = answer.usage
    assert (usage.input_tokens, usage.cache_read_tokens, usage.output_tokens) == (1000, 400, 100)
    assert usage.cost_usd == pytest.approx((600 * 2.5 + 400 * 1.25 + 100 * 10) / 1e6)
    [asked] = model.requests("gpt-4o")
    assert asked.wire == wire
    assert asked.instructions == "Be brief."
    assert asked.user_texts == ["Hi"]


def test_parallel_calls_and_reasoning_go_back_in_order(model, wire):
    calls = [call("add", {"a": 1}, "one"), call("add", "", "two")]
    model.script("m", Reply("Adding.", calls, reasoning="Hmm"))
    first = ask(executor(wire, model.url), tools=[ADD], heard=(heard := Heard()))
    assert heard.thoughts == ["Hmm"]
    assert first.output[0].summary == "Hmm"
    assert first.output[2:] == [ToolCall("one", "add", '{"a": 1}'), ToolCall("two", "add", "{}")]

    ask(executor(wire, model.url), user("Hi"), *first.output, *outputs_for(first), tools=[ADD])
    asked = model.requests("m")[1]
    kinds = [piece.kind for piece in asked.pieces if piece.kind != "system"]
    assert kinds == ["user", "reasoning", "assistant", "call", "call", "output", "output"]
    assert asked.tools == ["add"]


@pytest.mark.parametrize("other", WIRES)
def test_a_history_moves_to_another_model_without_its_reasoning(model, wire, other):
    model.script("m", Reply(calls=[call("add", {}, "fn.add:0", mark="x")], reasoning="Hmm"))
    first = ask(executor(wire, model.url))
    ask(executor(other, model.url, model="n"), user("Hi"), *first.output, *outputs_for(first))
    [asked] = model.requests("n")
    assert asked.outputs == ["3"]
    assert "Hmm" not in json.dumps(asked.body)
    assert "mark" not in json.dumps(asked.body)


@pytest.mark.parametrize("wire", ["responses", "chat"])
def test_extra_fields_of_a_call_are_sent_back(model, wire):
    model.script("m", Reply(calls=[call("add", extra_content={"google": {"signature": "s"}})]))
    first = ask(executor(wire, model.url))
    ask(executor(wire, model.url), user("Hi"), *first.output, *outputs_for(first))
    body = model.requests("m")[1].body
    sent = body["input"][1] if wire == "responses" else body["messages"][2]["tool_calls"][0]
    assert sent["extra_content"] == {"google": {"signature": "s"}}


def test_broken_arguments_are_passed_on_as_they_came(model, wire):
    model.script("m", Reply(calls=[call("add", '{"a": ', "one")]))
    assert ask(executor(wire, model.url)).output == [ToolCall("one", "add", '{"a":')]


def test_empty_messages_are_left_out(model, wire):
    ask(executor(wire, model.url), user("", "Hi"), Message("assistant", [""]), user("Again"))
    assert model.requests("m")[0].assistant_texts == []


def test_reasoning_alone_is_no_answer(model, wire):
    model.script("m", Reply(reasoning="Hmm"))
    assert ask(executor(wire, model.url)).output == []


def test_an_answer_at_the_token_limit_says_so_and_runs_no_unstarted_call(model, wire):
    model.script("m", Reply("Half", [call("wipe", "")], ending="cut_off"))
    [message] = ask(executor(wire, model.url)).output
    assert message.text.startswith("Half\n\n[The answer was cut off")


def test_a_refusal_says_so_and_runs_no_call(model, wire):
    model.script("m", Reply(calls=[call("add", {"a": 1})], ending="refused"))
    [message] = ask(executor(wire, model.url)).output
    assert "refused" in message.text


@pytest.mark.parametrize(
    ("wire", "name"),
    [("responses", "max_output_tokens"), ("chat", "max_tokens"), ("anthropic", "max_tokens")],
)
def test_options_are_sent_but_do_not_replace_the_model(model, wire, name):
    options = {"max_tokens": 50, "temperature": 0, "model": "dearer", "stream": False}
    ask(executor(wire, model.url, options=options))
    body = model.requests("m")[0].body
    assert body[name] == 50
    assert body["temperature"] == 0
    assert body["stream"] is True


@pytest.mark.parametrize(
    ("wire", "name", "key", "value"),
    [
        ("responses", "m", "reasoning", {"effort": "high", "summary": "auto"}),
        ("responses", "m", "include", ["reasoning.encrypted_content"]),
        ("chat", "m", "reasoning_effort", "high"),
        ("anthropic", "claude-opus-4-6", "output_config", {"effort": "high"}),
        ("anthropic", "claude-sonnet-5", "output_config", {"effort": "high"}),
        ("anthropic", "claude-haiku-4-5", "thinking", {"type": "enabled", "budget_tokens": 16000}),
    ],
)
def test_reasoning_effort(model, wire, name, key, value):
    ask(executor(wire, model.url, model=name, reasoning_effort="high"))
    assert model.requests(name)[0].body[key] == value


def test_caching_is_asked_for(model):
    history = [user("a"), Message("assistant", ["b"])] * 4
    ask(executor("anthropic", model.url), *history, user("c"))
    ask(executor("responses", model.url), cache_key="session")
    to_anthropic, to_openai = (asked.body for asked in model.requests("m"))
    marked = [i for i, m in enumerate(to_anthropic["messages"]) if "cache_control" in str(m)]
    assert marked == [6, 8]
    assert "cache_control" in to_anthropic["system"][0]
    assert to_openai["prompt_cache_key"] == "session"


def test_files_reach_the_model_under_their_true_type(model, wire):
    jpeg = picture((20, 10), "JPEG")
    ask(executor(wire, model.url), user("See", Attachment("a.png", "image/png", jpeg)))
    ask(executor(wire, model.url), user("See", Attachment("a.pdf", "application/pdf", b"%PDF")))
    sent = [sent_file(asked) for asked in model.requests("m")]
    assert sent == [("image/jpeg", jpeg), ("application/pdf", b"%PDF")]


@pytest.mark.parametrize(
    ("size", "form", "sent_size"), [((9000, 900), "PNG", (2000, 200)), ((8, 4), "BMP", (8, 4))]
)
def test_an_image_that_a_provider_would_refuse_is_converted(model, size, form, sent_size):
    ask(executor("anthropic", model.url), user(Attachment("a", "image/x", picture(size, form))))
    media_type, data = sent_file(model.requests("m")[0])
    assert media_type == "image/jpeg"
    assert Image.open(BytesIO(data)).size == sent_size


def test_a_refused_file_does_not_end_the_session(model, wire):
    model.script("m", Reply("Could not process image", status=400), "I cannot see it.")
    answer = ask(executor(wire, model.url), user("See", Attachment("a.png", "image/png", b"<p>")))
    assert answer.output[0].text == "I cannot see it."
    assert "[a.png cannot be shown" in "".join(model.requests("m")[1].user_texts)


def test_web_search(model):
    ask(executor("responses", model.url), web_search=True)
    ask(executor("anthropic", model.url), web_search=True)
    with pytest.raises(ModelError, match="no web search"):
        ask(executor("chat", model.url), web_search=True)
    assert [asked.tools for asked in model.requests("m")] == [["web_search"]] * 2


def test_a_paused_search_goes_on(model):
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "x"}}

    def paused(asked):
        early, late = anthropic(Reply(), asked)
        late[0]["delta"]["stop_reason"] = "pause_turn"
        piece = {"type": "input_json_delta", "partial_json": '{"query": "x"}'}
        start = {"type": "content_block_start", "index": 0, "content_block": search | {"input": {}}}
        delta = {"type": "content_block_delta", "index": 0, "delta": piece}
        return Reply(events=[*early, start, delta, *late])

    model.script("m", paused, "Found.")
    answer = ask(executor("anthropic", model.url), web_search=True)
    assert [type(item) for item in answer.output] == [Native, Message]
    assert answer.usage.input_tokens == 20
    assert model.requests("m")[1].body["messages"][-1] == {"role": "assistant", "content": [search]}


def test_connections_are_reused(model, wire):
    for _ in range(3):
        ask(executor(wire, model.url))
    assert model.connections == 1


def test_a_model_that_has_phases_gets_them_back(model):
    history = [user("Hi"), Message("assistant", ["Adding."]), ToolCall("a", "add", "{}")]
    history += [ToolOutput("a", "3"), Message("assistant", ["3"]), user("Thanks")]
    ask(executor("responses", model.url, model="gpt-5.4"), *history)
    phases = [
        item["phase"] for item in model.requests("gpt-5.4")[0].body["input"] if "phase" in item
    ]
    assert phases == ["commentary", "final_answer"]


def test_sampling_options_go_to_the_version_of_anthropics_api_that_has_them(model):
    ask(executor("anthropic", model.url, options={"temperature": 0.2}))
    ask(executor("anthropic", model.url))
    sampled, plain = (asked.headers.get_all("anthropic-version") for asked in model.requests("m"))
    assert sampled == ["2023-06-01"]
    assert plain[0] > sampled[0]
