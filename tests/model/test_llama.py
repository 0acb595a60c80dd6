"""Our three wire formats against a server that we did not write."""

import json

import pytest

from runners.harnesses.base import Message, ModelError, ToolCall, ToolOutput, ToolSchema
from tests.support.asking import WIRES, Heard, ask, executor, user

pytestmark = [pytest.mark.timeout(1800), pytest.mark.parametrize("wire", WIRES)]

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = ToolSchema("get_weather", "The weather in a city.", CITY)


def worked_example(city, weather):
    """A model this small calls a tool only by imitation."""
    return [
        user(f"What is the weather in {city}?"),
        ToolCall(f"call_{city}", "get_weather", json.dumps({"city": city})),
        ToolOutput(f"call_{city}", weather),
        Message("assistant", [f"It is {weather} in {city}."]),
    ]


def test_a_tool_call_and_its_answer(llama_url, wire):
    model = executor(wire, llama_url, options={"max_tokens": 60})
    history = [*worked_example("Rome", "sunny"), *worked_example("Oslo", "snowing")]
    history.append(user("What is the weather in Paris?"))
    [call] = ask(model, *history, tools=[WEATHER]).output
    assert (call.name, json.loads(call.arguments)) == ("get_weather", {"city": "Paris"})

    history += [call, ToolOutput(call.call_id, "raining")]
    answer = ask(model, *history, tools=[WEATHER], heard=(heard := Heard()))
    assert "raining" in answer.output[0].text
    assert "".join(heard.texts) == answer.output[0].text
    assert answer.spend.input_tokens > answer.spend.cache_read_tokens > 0


def test_a_history_beyond_the_window_is_recognised(llama_url, wire):
    with pytest.raises(ModelError) as caught:
        ask(executor(wire, llama_url), user("many words " * 5000))
    assert caught.value.code == "context_length_exceeded"
