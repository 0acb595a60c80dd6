"""A tool asks a person; a child asks its parent."""

import json
import threading

import pytest

from tests.support.agents import calls, function, send, task
from tests.support.model import Reply, call
from tests.support.policies import fixed

ASKS = {"interview": function("interview")}
ASK_PARENT = call("sys_ask_parent", {"question": "Which colour?"})


def interview(*questions):
    return calls(call("interview", {"questions": questions}))


def repeat_output(asked):
    return asked.outputs[-1]


@pytest.mark.both_modes
def test_a_tool_runs_again_with_each_recorded_answer(api, actor):
    session = api.start(actor(tools=ASKS).says(interview("Name?", "Age?")).file)
    session.send("Go.")

    for question, answer in (("Name?", "Ada"), ("Age?", "36")):
        request = session.asked()
        assert request["params"]["message"] == question
        session.resolve(request, content={"answer": answer})
        session.resolve(request, content={"answer": "too late"})
    session.settled()

    assert session.outputs() == ['["Ada", "36"]']


def test_a_question_rises_from_any_depth_with_each_parents_own_task_id(api, actor):
    clerk = actor("clerk", call="task", tools=ASKS).says(interview("Sure?"), repeat_output)
    middle = actor("middle", call="task", tools={"clerk": clerk}).says(
        calls(task("clerk", "B")), repeat_output
    )
    session = api.start(
        actor("lead", tools={"middle": middle}).says(calls(task("middle", "A"))).file
    )

    with session.stream() as stream:
        session.send("Go.")
        request = session.asked()
        (child,) = session.children()
        assert request["params"]["task_id"] == stream.wait("session.task.started")[0]["task_id"]
        assert child.asked()["params"]["task_id"] == child.get("/tasks")["data"][0]["id"]
        assert request["params"]["target_session_id"] == child.children()[0].id
        session.resolve(request, content={"answer": "Yes."})
        stream.wait("session.status", status="idle")

    assert [each["params"]["message"] for each in stream.of("response.elicitation_request")] == [
        "Sure?"
    ]
    assert session.outputs() == ['["Yes."]']


@pytest.mark.parametrize(("own", "answer"), [("str.upper", "SURE?"), (None, "sure?")])
def test_the_nearest_responder_answers_and_no_person_is_asked(api, actor, own, answer):
    clerk = actor("clerk", call="task", tools=ASKS, responder=own and f"builtins.{own}")
    clerk.says(interview("Sure?"), repeat_output)
    lead = actor("lead", tools={"clerk": clerk}, responder="builtins.str.lower")
    session = api.start(lead.says(calls(task("clerk", "Ask."))).file)
    session.ask("Go.")

    assert json.loads(session.outputs()[0]) == [answer]


@pytest.mark.parametrize("how", ["timeout", "nobody"])
def test_an_unanswered_question_fails_the_child_and_the_parent_that_waits(api, actor, how):
    clerk = actor("clerk", call="task", tools=ASKS, ask_timeout=0.2 if how == "timeout" else 600)
    lead = actor("lead", tools={"clerk": clerk.says(interview("Sure?"))}).says(
        calls(task("clerk", "Ask."))
    )
    session = api.start(lead.file)

    with session.stream() as stream:
        session.send("Go.")
        if how == "nobody":
            session.resolve(session.asked(), "cancel")
        stream.wait("session.status", status="failed")

    assert session.get()["last_task_error"]["code"] == "question_unanswered"
    assert stream.of("session.task.failed")[0]["usage"]["total_tokens"] == 15
    assert len(lead.requests) == 1
    assert session.ask("Carry on.") == "Mock LLM response"


def test_declining_to_answer_is_an_error_output(api, actor):
    session = api.start(actor(tools=ASKS).says(interview("Name?")).file)
    session.send("Go.")
    session.resolve(session.asked(), "decline")
    session.settled()

    assert session.outputs() == ["Error: the user declined to answer."]


@pytest.mark.parametrize("form", ["send", "background"])
def test_a_parent_answers_its_child_mid_task(api, actor, form):
    painter = actor("painter", call=form).says(
        calls(ASK_PARENT), lambda asked: f"Painted {asked.outputs[0]}"
    )
    lead = actor("lead", tools={"painter": painter})
    session = api.start(lead.file)

    def answer(asked):
        assert "Which colour?" in asked.user_texts[-1]
        child = {"session_id": session.children()[0].id}
        if form == "send":
            return calls(call("sys_session_send", child | {"args": "blue"}))
        return calls(call("sys_answer_child", child | {"answer": "blue"}))

    start = (
        send("painter", "Paint.")
        if form == "send"
        else call("background_task_painter", {"objective": "Paint."})
    )
    lead.says(calls(start), "Started.", answer)
    with session.stream() as stream:
        session.send("Go.")
        stream.wait("session.status", status="idle")

    assert "Painted blue" in session.notices()[-1]
    assert len(painter.requests) == 2
    assert stream.of("response.elicitation_request") == []


@pytest.mark.parametrize("start", [task("painter", "Paint."), send("painter", "Paint.")])
def test_the_person_is_asked_if_the_parent_is_blocked_or_does_not_answer(api, actor, start):
    painter = actor("painter", call=["task", "send"]).says(calls(ASK_PARENT))
    session = api.start(actor("lead", tools={"painter": painter}).says(calls(start)).file)
    session.send("Go.")

    request = session.asked()
    session.resolve(request, content={"answer": "red"})
    session.settled()

    assert request["params"]["message"] == "Which colour?"
    assert painter.requests[1].outputs == ["red"]


@pytest.mark.parametrize("asks_first", [True, False])
def test_the_person_is_asked_if_the_parent_has_a_task_queued_behind_the_asker(
    api, actor, asks_first
):
    first, second = threading.Event(), threading.Event()
    painter = actor("painter", call=["task", "background"], history="persistent")
    painter.says(Reply(calls=[ASK_PARENT], hold=first), repeat_output, "Dry.")
    lead = actor("lead", tools={"painter": painter}).says(
        calls(call("background_task_painter", {"objective": "Paint."})),
        Reply(calls=[task("painter", "Dry it.")], hold=second),
    )
    session = api.start(lead.file)
    session.send("Go.")

    if asks_first:
        first.set()
        session.wait(lambda _: session.notices())
    second.set()
    session.wait(lambda _: len(session.get("/tasks")["data"]) == 2)
    first.set()
    session.resolve(session.asked(), content={"answer": "red"})
    session.settled()

    assert [each["result"] for each in session.get("/tasks", order="asc")["data"]] == [
        "red",
        "Dry.",
    ]


def test_a_question_that_needed_approval_still_reaches_the_person(api, actor):
    gate = {"gate": fixed("ask", "tool_call", tools=["sys_ask_parent"])}
    painter = actor("painter", policies=gate).says(calls(ASK_PARENT), repeat_output)
    lead = actor("lead", tools={"painter": painter}).says(calls(send("painter", "Paint.")))
    session = api.start(lead.file)
    session.send("Go.")
    session.resolve(session.asked())

    request = session.asked()
    session.resolve(request, content={"answer": "red"})
    session.settled()

    assert request["params"]["message"] == "Which colour?"
    assert painter.requests[1].outputs == ["red"]


@pytest.mark.parametrize("by", ["parent", "person"])
def test_a_send_does_not_replace_an_answer_that_waits_for_approval(api, actor, by):
    gate = {"gate": fixed("ask", "tool_result", tools=["sys_ask_parent"])}
    asks = threading.Event()
    painter = actor("painter", policies=gate).says(Reply(calls=[ASK_PARENT], hold=asks))
    lead = actor("lead", tools={"painter": painter})
    session = api.start(lead.says(calls(send("painter", "Paint.", "wall")), "Sent.").file)
    session.send("Go.")
    session.wait(lambda _: session.texts("assistant"))
    if by == "parent":
        lead.says(calls(send("painter", "red", "wall")))
    asks.set()
    if by == "person":
        session.resolve(session.asked(), content={"answer": "red"})
    approval = session.asked()
    session.wait(lambda _: len(session.texts("assistant")) == 2)

    lead.says(calls(send("painter", "Two coats.", "wall")), "Told.")
    session.send("Tell it.")
    session.wait(lambda _: "Told." in session.texts("assistant"))
    session.resolve(approval)
    session.settled()

    assert painter.requests[1].outputs == ["red"]
    assert painter.requests[-1].user_texts[-1] == "Two coats."
