"""`call: background`: the parent gets a receipt at once, and the outcome later."""

import re
import threading

import pytest

from tests.support.agents import calls
from tests.support.model import Reply, call

START = call("background_task_miner", {"objective": "Dig."})


@pytest.mark.parametrize(
    ("ending", "outcome"), [({}, "completed:\nGold."), ({"status": 400}, "failed:\n")]
)
def test_the_outcome_wakes_a_parent_whose_turn_has_ended(api, actor, ending, outcome):
    release = threading.Event()
    miner = actor("miner", call="background").says(Reply("Gold.", hold=release, **ending))
    lead = actor("lead", tools={"miner": miner}).says(calls(START), "Started.", "Heard.")
    session = api.start(lead.file)

    with session.stream() as stream:
        session.send("Go.")
        stream.wait("session.status", status="waiting")
        release.set()
        session.settled()

    task_id = re.fullmatch("Background task started: ([0-9a-f]{32})", session.outputs()[0])[1]
    assert stream.of("session.task.started")[0]["task_id"] == task_id
    assert f"Background task {task_id} (Dig.) {outcome}" in lead.requests[2].user_texts[-1]
    assert session.texts("assistant") == ["Started.", "Heard."]


def test_outcomes_that_come_during_a_turn_share_one_more_request(api, actor):
    release = threading.Event()
    lead = actor("lead", tools={"miner": actor("miner", call="background").always("Gold.")})
    lead.says(calls(START, call(START.name, START.arguments)), Reply("Started.", hold=release))
    session = api.start(lead.file)
    session.send("Go.")
    session.wait(lambda _: len(session.notices()) == 2)

    release.set()
    session.settled()

    assert ["".join(asked.user_texts).count("Gold.") for asked in lead.requests] == [0, 0, 2]


def test_the_model_cancels_one_by_its_task_id(api, actor):
    miner = actor("miner", call="background").says(Reply("Gold.", hold=threading.Event()))
    lead = actor("lead", tools={"miner": miner})
    lead.says(
        calls(START),
        lambda asked: calls(call("sys_cancel_task", {"task_id": asked.outputs[0][-32:]})),
    )
    session = api.start(lead.file)
    session.ask("Go.")

    assert '"cancelled": true' in session.outputs()[1]
    assert "(Dig.) cancelled" in session.notices()[0]


def test_one_sub_agent_is_offered_in_all_three_forms(api, actor):
    lead = actor("lead", tools={"miner": actor("miner", call=["send", "task", "background"])})
    api.start(lead.file).ask("Hello.")

    assert {"sys_session_send", "task_miner", "background_task_miner"} <= set(
        lead.requests[0].tools
    )


def test_a_parent_that_has_no_inbox_is_given_the_result_itself(api, actor):
    miner = actor("miner", call="background", delivery="inbox").says("Gold.")
    lead = actor("lead", tools={"miner": miner}, async_enabled=False).says(calls(START))
    api.start(lead.file).ask("Go.")

    assert "Gold." in lead.requests[-1].user_texts[-1]


def test_cancelling_by_the_childs_id_finds_its_open_task(api, actor):
    painter = actor("painter", call="background", history="persistent")
    painter.says(Reply("Too late.", hold=threading.Event()))
    paint = [call("background_task_painter", {"objective": wall}) for wall in ("North", "South")]
    lead = actor("lead", tools={"painter": painter}).says(calls(*paint), "Started.")
    session = api.start(lead.file)
    session.send("Go.")
    session.wait(lambda _: session.texts("assistant"))
    (child,) = session.children()

    lead.says(calls(*(call("sys_cancel_task", {"task_id": child.id}) for _ in paint)))
    session.send("Stop both.")
    session.wait(lambda _: len(session.outputs()) == 4)

    assert [task["status"] for task in session.get("/tasks")["data"]] == ["cancelled"] * 2
