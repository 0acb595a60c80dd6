import json
import threading

import pytest

from omnigent.core.abort import Abort, Aborted
from runners.harnesses.base import Message, ToolOutput, ToolSchema
from sessions_app.agents.spec import Executor
from tests.support.asking import Heard, ask, user

TOOLS = [ToolSchema("send", "", {}), ToolSchema("consult", "", {}, gives_result=True)]
LEAD = Executor(
    harness="scripted",
    script=[
        {
            "say": "Sending {input}.",
            "calls": [{"tool": "send", "args": {"to": ["{input}", 1]}}, {"tool": "consult"}],
        },
        {"say": "Got: {results}", "after_results": 3},
    ],
)


def notice(result):
    return Message("user", ["[System: a child finished]"], result=result)


def test_a_script_waits_for_results_and_restarts_at_the_next_message():
    history = [user("{results}")]

    def play(*entries):
        history.extend(entries)
        history.extend(output := ask(LEAD, *history, tools=TOOLS).output)
        return output

    said, send, consult = play()
    assert said.text == "Sending {results}."
    assert json.loads(send.arguments) == {"to": ["{results}", 1]}
    outputs = ToolOutput(send.call_id, "launched"), ToolOutput(consult.call_id, "A")
    assert play(*outputs)[0].text == "Waiting for 2 of 3 results."
    assert play(notice("B"))[0].text == "Waiting for 1 of 3 results."
    assert play(notice("C"))[0].text == "Got: A\n\nB\n\nC"
    assert play(notice("D"))[0].text == "The script has ended."
    assert play(user("again"))[0].text == "Sending again."


def test_no_script_echoes_word_by_word_for_free():
    answer = ask(Executor(harness="scripted"), user("one two three"), heard=(heard := Heard()))
    assert heard.texts == ["one ", "two ", "three"]
    assert (answer.usage.output_tokens, answer.usage.cost_usd) == (4, 0)


def test_a_delay_can_be_aborted():
    threading.Timer(0.05, (abort := Abort()).trigger).start()
    with pytest.raises(Aborted):
        ask(Executor(harness="scripted", script=[{"delay": 3600}]), abort=abort)
