"""A summary takes the place of a history's older part, and no stored item changes."""

import json
import re
import threading

import pytest

from tests.support.agents import calls, function, send, task
from tests.support.api import Session, ok
from tests.support.coordination import Place
from tests.support.model import Reply, call

TOO_LONG = Reply("Too long.", status=400, code="context_length_exceeded")
WIRES = [{}, {"use_responses": False}, {"harness": "anthropic"}]
TOOLS = {"count_to": function("count_to")}


def is_summary(asked):
    return asked.instructions.startswith("You write a summary")


def provider(tokens, answer=lambda asked: Reply("Noted.")):
    """Counts three characters as a token, and refuses a request of more than `tokens`."""

    def reply(asked):
        size = sum(len(piece.text or "") for piece in asked.pieces) // 3
        if size > tokens:
            return TOO_LONG
        made = Reply("THE GIST") if is_summary(asked) else answer(asked)
        made.usage = (size, 5)
        return made

    return reply


def talk(session, turns, filler=0):
    for number in range(turns):
        session.ask(f"Topic {number}." + "x" * filler)


def compact(session):
    session.event("compact")
    session.settled()


@pytest.mark.parametrize("wire", WIRES)
def test_it_compacts_ahead_of_the_window(api, actor, wire):
    agent = actor(executor=wire | {"context_window": 10_000}, compaction={"recent_window": 2})
    agent.says("One.", "Two.", "Three.", Reply("Four.", usage=(8000, 5)))
    agent.says(Reply("THE GIST", usage=(700, 30)), "Five.")
    session = api.start(agent.file)

    with session.stream() as stream:
        talk(session, 6)
        stream.wait("response.completed", 6)

    summary, after, later = agent.requests[4:]
    assert summary.body["stream"] is True
    assert summary.tools == []
    assert "Topic 1." in summary.user_texts[0]
    assert "Topic 2." not in summary.user_texts[0]
    assert "THE GIST" in after.user_texts[0]
    assert re.findall(r"Topic (\d)", "".join(after.user_texts)) == ["2", "3", "4"]
    assert later.pieces[: len(after.pieces)] == after.pieces
    assert session.texts("user") == [f"Topic {number}." for number in range(6)]
    (mark,) = session.items("compaction")
    assert mark["summary"] == "THE GIST"
    assert mark["last_item_id"] == session.items()[3]["id"]
    assert "GIST" not in stream.text
    assert session.get()["usage_by_model"][agent.model_name]["input_tokens"] == 8750


@pytest.mark.both_modes
def test_a_long_turn_is_compacted_inside_and_keeps_its_request(api, actor):
    steps = iter([calls(call("count_to", {"last": 200})) for _ in range(20)])
    agent = actor(executor={"context_window": 4000}, tools=TOOLS)
    agent.always(provider(4000, lambda asked: next(steps, Reply("Counted."))))
    session = api.start(agent.file)

    assert session.ask("Count for long.") == "Counted."

    work = [asked for asked in agent.requests if not is_summary(asked)]
    assert len(work) == 21  # None was refused.
    assert all("Count for long." in asked.user_texts for asked in work)
    assert all(asked.outputs for asked in work[1:])
    assert len(session.outputs()) == 20
    assert 2 <= len(session.items("compaction")) <= 7
    assert "THE GIST" in [asked for asked in agent.requests if is_summary(asked)][-1].user_texts[0]


@pytest.mark.parametrize("wire", WIRES)
def test_the_providers_refusal_compacts_with_a_summary_that_fits(api, actor, wire):
    agent = actor(executor=wire).always(provider(20_000))
    session = api.start(agent.file)

    talk(session, 7, filler=9000)

    assert len(session.items("compaction")) == 1
    assert "THE GIST" in agent.requests[-1].user_texts[0]
    assert agent.requests[-1].user_texts[-2].startswith("Topic 5.")
    assert session.items("error") == []


def test_a_message_larger_than_the_window_fails_only_its_own_turn(api, actor):
    agent = actor().always(provider(1500))
    session = api.start(agent.file)

    session.send("x" * 100_000)

    assert session.settled("failed")["last_task_error"]["code"] == "context_length_exceeded"
    assert session.ask("Never mind.") == "Noted."


def test_the_event_compacts_once_and_a_fork_starts_from_the_summary(api, actor):
    agent = actor().always(provider(10_000))
    session = api.start(agent.file)
    compact(session)
    assert agent.requests == []
    talk(session, 4)

    compact(session)
    compact(session)
    Session(api, ok(session.post("/fork", {}))["id"]).ask("Go on.")
    session.ask("Go on.")

    assert list(map(is_summary, agent.requests[4:])) == [True, False, False]
    in_fork, in_source = agent.requests[5:]
    assert in_fork.pieces == in_source.pieces
    assert in_fork.user_texts[1:] == ["Topic 2.", "Topic 3.", "Go on."]


def test_a_message_sent_during_a_compacted_turn_is_not_lost(api, actor):
    release = threading.Event()
    step = [call("count_to", {"last": 1})]
    agent = actor(tools=TOOLS, executor={"context_window": 10_000})
    agent.says(Reply(calls=step, hold=release), Reply(calls=step), Reply(calls=step))
    agent.says(Reply(calls=step, usage=(9000, 5)), "THE GIST")
    session = api.start(agent.file)
    session.send("Count.")
    agent.wait()

    session.send("And another thing.")
    release.set()
    session.settled()

    assert "another thing" not in json.dumps([asked.body for asked in agent.requests[:-1]])
    assert agent.requests[-1].user_texts[1:] == ["And another thing."]
    assert len(agent.requests[-1].outputs) == 2


def test_open_children_are_kept_and_a_compacting_child_gives_its_result(api, actor):
    release = threading.Event()
    scout = actor("scout").says(Reply("The bridge is out.", hold=release), "SCOUT'S GIST")
    lead = actor("lead", tools={"scout": scout})
    lead.says(calls(send("scout", "Look north.", "north")), "Sent.", "One.", "THE GIST")
    session = api.start(lead.file)
    session.send("Which way?")
    (child,) = session.children(1)
    session.send("Well?")
    session.wait(lambda now: "One." in session.texts("assistant"))

    session.event("compact")
    session.wait(lambda now: session.items("compaction"))
    child.event("compact")
    release.set()
    session.settled()

    assert f"scout:north, task id {child.id}: Look north." in lead.requests[-1].user_texts[0]
    assert "The bridge is out." in session.notices()[0]
    child.settled()
    assert len(child.items("compaction")) == 1


@pytest.mark.parametrize("reply", [Reply(""), Reply("No.", status=400)])
def test_a_failed_summary_changes_nothing(api, actor, reply):
    agent = actor().says("One.", "Two.", reply)
    session = api.start(agent.file)
    talk(session, 2)

    compact(session)
    session.ask("Go on.")

    assert len(session.items("error")) == 1
    assert session.items("compaction") == []
    assert agent.requests[-1].user_texts == ["Topic 0.", "Topic 1.", "Go on."]


def test_an_interrupt_drops_the_summarys_request(api, actor):
    agent = actor().says("One.", Reply("THE GIST", hold=threading.Event()))
    session = api.start(agent.file)
    talk(session, 1)
    session.event("compact")
    asked = agent.wait(2)[1]

    session.event("interrupt")

    assert asked.dropped.wait(30)
    assert session.items("compaction") == []


def test_the_environments_facts_outlast_a_compaction(api, actor):
    place, agent = Place(api), actor(coordination=True).always(provider(100_000))
    place.do("facts", title="The gate sticks.")
    session = api.start(agent.file)
    place.do("switch", session)
    talk(session, 4)

    compact(session)
    session.ask("And now?")

    assert "THE GIST" in agent.requests[-1].user_texts[0]
    assert "- The gate sticks." in agent.requests[-1].instructions


def test_a_child_that_is_to_compact_is_still_held_to_its_schema(api, actor):
    release = threading.Event()
    scout = actor("scout", call="task", output_schema={"type": "object"})
    answers = iter([Reply("No JSON.", hold=release), '```json\n{"safe": false}\n```'])
    scout.always(lambda asked: "THE GIST" if is_summary(asked) else next(answers))
    lead = actor("lead", tools={"scout": scout}).says(calls(task("scout", "Look.")))
    session = api.start(lead.file)
    session.send("Which way?")
    scout.wait()

    session.children(1)[0].event("compact")
    release.set()
    session.settled()

    assert session.outputs() == ['{"safe": false}']
