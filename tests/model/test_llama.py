"""Our three wire formats against a model server that we did not write."""

import json

import pytest
import yaml
from django.core.management import CommandError, call_command

from runners.harnesses.base import ModelError
from tests.support.agents import function
from tests.support.api import message
from tests.support.asking import WIRES, ask, executor, user
from tests.support.waiting import until

pytestmark = [pytest.mark.timeout(1800), pytest.mark.parametrize("wire", WIRES)]


def worked_example(city, weather):
    """A model this small calls a tool only by imitation."""
    call = {"call_id": city, "name": "get_weather", "arguments": json.dumps({"city": city})}
    answer = [{"type": "output_text", "text": f"It is {weather} in {city}."}]
    return [
        message(f"What is the weather in {city}?"),
        {"type": "function_call", "data": call},
        {"type": "function_call_output", "data": {"call_id": city, "output": weather}},
        {"type": "message", "data": {"role": "assistant", "content": answer}},
    ]


def test_a_turn_with_a_tool_call(api, llama_url, wire):
    auth = {"type": "api_key", "api_key": "unused", "base_url": llama_url}
    agent = {
        "name": "forecaster",
        "prompt": "Be brief.",
        "async": False,
        "executor": {**WIRES[wire], "model": "smol", "auth": auth, "extra": {"max_tokens": 60}},
        "tools": {"get_weather": function("get_weather")},
    }
    examples = [*worked_example("Rome", "sunny"), *worked_example("Oslo", "snowing")]
    session = api.create(agent_id=api.start(agent).get()["agent_id"], initial_items=examples)

    with session.stream() as stream:
        session.send("What is the weather in Paris?")
        until(lambda: stream.of("response.completed") or stream.of("response.failed"), timeout=900)

    session.settled()
    answer = session.texts("assistant")[-1]
    assert json.loads(session.items("function_call")[2]["arguments"]) == {"city": "Paris"}
    assert "raining" in answer
    assert stream.text == answer
    used = session.get()["usage_by_model"]["smol"]
    assert used["input_tokens"] > used["cache_read_input_tokens"] > 0


def test_a_history_beyond_the_window_is_recognised(llama_url, wire):
    with pytest.raises(ModelError) as caught:
        ask(executor(wire, llama_url), user("many words " * 5000))
    assert caught.value.code == "context_length_exceeded"


@pytest.fixture
def doctor(wire, tmp_path):
    """Runs `doctor --agent` on an agent whose model is at `url`."""

    def run(url):
        auth = {"type": "api_key", "api_key": "unused", "base_url": url}
        settings = {**WIRES[wire], "model": "smol", "auth": auth, "extra": {"max_tokens": 200}}
        agent = {"name": "forecaster", "prompt": "Be brief.", "executor": settings}
        (path := tmp_path / "agent.yaml").write_text(yaml.safe_dump(agent))
        call_command("doctor", "--agent", str(path))

    return run


@pytest.mark.django_db
def test_doctor_reports_what_the_model_can_do(llama_url, doctor, capsys):
    """With no example to imitate, this model answers in text where it should call a tool."""
    with pytest.raises(CommandError, match="tool call of smol"):
        doctor(llama_url)

    printed = capsys.readouterr().out
    assert "ok   streaming" in printed
    assert "ok   usage" in printed
    assert "trained to call tools" in printed.partition("FAIL tool call: it answered in text")[2]
    assert "tool result: it" in printed


@pytest.mark.django_db
def test_doctor_passes_a_model_that_can_call_tools(larger_llama_url, doctor, capsys):
    doctor(larger_llama_url)

    printed = capsys.readouterr().out
    assert "ok   tool call" in printed
    assert "ok   tool result" in printed
