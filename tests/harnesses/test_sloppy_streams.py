import json

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from runners.harnesses.base import Message, ToolCall
from tests.support.asking import Heard, ask, executor, user
from tests.support.model import Reply, ScriptedModel


def chunks(*deltas, finish="stop"):
    events = [{"choices": [{"delta": delta}]} for delta in deltas]
    return Reply(events=[*events, {"choices": [{"delta": {}, "finish_reason": finish}]}])


@pytest.fixture(scope="module")
def model():
    with ScriptedModel() as model:
        yield model


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    calls=st.lists(
        st.tuples(st.sampled_from("ab"), st.dictionaries(st.sampled_from("xy"), st.text('{}"é'))),
        min_size=1,
        max_size=4,
    ),
    index=st.sampled_from(["own", "shared", "none"]),
    ids=st.sampled_from(["first", "every", "none", "fresh", "same"]),
    names=st.sampled_from(["first", "every"]),
    size=st.sampled_from([1, 5, 1000]),
)
def test_calls_survive_any_way_of_streaming_them(model, calls, index, ids, names, size):
    assume((ids, names) != ("fresh", "every"))  # A new id with a name is a new call.
    deltas = [{"content": ""}]
    for number, (name, args) in enumerate(calls):
        text = json.dumps(args)
        for at in range(0, len(text), size):
            piece = {"function": {"arguments": text[at : at + size]}}
            piece["index"] = {"own": number, "shared": 0}.get(index)
            piece["id"] = {
                "first": "" if at else f"c{number}",
                "every": f"c{number}",
                "fresh": f"c{number}-{at}",
                "same": "c",
            }.get(ids)
            if not at or names == "every":
                piece["function"]["name"] = name
            deltas.append({"tool_calls": [piece]})
    model.script("m", chunks(*deltas))
    output = ask(executor("chat", model.url)).output
    assert [(call.name, json.loads(call.arguments)) for call in output] == calls
    assert all(call.call_id for call in output)


def test_interleaved_calls_and_odd_arguments(model):
    pieces = [
        {"index": 0, "id": "x", "function": {"name": "a", "arguments": '{"n"'}},
        {"index": 1, "id": "y", "function": {"name": "a", "arguments": None}},
        {"index": 1, "id": "z", "function": {"name": "a", "arguments": {"n": 2}}},
        {"index": 0, "function": {"arguments": ": 1}"}},
    ]
    model.script("m", chunks({"content": "\n\n"}, *({"tool_calls": [p]} for p in pieces)))
    assert ask(executor("chat", model.url)).output == [
        ToolCall("x", "a", '{"n": 1}'),
        ToolCall("y", "a", "{}"),
        ToolCall("z", "a", '{"n": 2}'),
    ]


def test_signed_reasoning_in_pieces_goes_back_whole(model):
    kind = {"type": "reasoning.text", "index": 0}
    details = [kind | {"text": "a"}, kind | {"text": "b"}, kind | {"signature": "s"}]
    model.script("r", chunks(*({"reasoning_details": [d]} for d in details), {"content": "ok"}))
    first = ask(router := executor("chat", model.url, model="r"))
    ask(router, user("Hi"), *first.output, user("More"))
    sent = model.requests("r")[1].body["messages"][2]
    assert sent["reasoning_details"] == [kind | {"text": "ab", "signature": "s"}]


def test_responses_events_named_only_in_the_event_line(model):
    item = {"type": "message", "content": [{"type": "output_text", "text": "ok"}]}
    events = [
        ": keep-alive\n\n",
        'event: response.output_text.delta\r\ndata: {"delta": "ok"}\r\n\r\n',
        f"event: response.output_item.done\ndata: {json.dumps({'item': item})}\n\n",
        'event: response.completed\ndata: {"response": {"output": [], "usage": null}}\n\n',
    ]
    model.script("m", Reply(events=events))
    answer = ask(executor("responses", model.url), heard=(heard := Heard()))
    assert answer.output == [Message("assistant", ["ok"])]
    assert heard.texts == ["ok"]


def test_an_answer_without_deltas(model):
    model.script("m", Reply("ok", deltas=False))
    assert ask(executor("responses", model.url)).output == [Message("assistant", ["ok"])]
