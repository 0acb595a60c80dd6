"""A session's event stream."""

import threading

import pytest

from tests.support.agents import calls, function, send
from tests.support.model import Reply, call

pytestmark = pytest.mark.both_modes


def numbered(stream):
    return [event for event in stream.events if event["id"] is not None]


def test_the_order_of_a_turn(api, actor):
    agent = actor(tools={"add": function("add")}).says(
        calls(call("add", {"a": 1})), Reply("Two.", deltas=False)
    )
    session = api.start(agent.file, title="Sum")

    with session.stream() as stream:
        session.send("Add.")
        stream.wait("session.status", status="idle")

    done = "response.output_item.done"
    assert [type_ for type_ in stream.types if type_ != "session.usage"] == [
        "session.heartbeat",
        "session.input.consumed",
        "session.status",
        "response.in_progress",
        done,
        done,
        done,
        "response.output_text.delta",
        done,
        "response.completed",
        "session.status",
    ]
    assert [event["item"]["status"] for event in stream.of(done)[:2]] == [
        "in_progress",
        "completed",
    ]
    assert stream.types[-3] == "session.usage"
    assert stream.of("response.completed")[0]["response"]["usage"]["total_tokens"] == 30


def test_a_stream_resumes_after_any_id_with_no_gap_or_repeat(api, actor):
    lead = actor("lead", tools={"scout": actor("scout")}).says(calls(send("scout", "Go.")))
    session = api.start(lead.file)
    with session.stream(tree=True) as live:
        session.send("Go.")
        live.wait("session.status", status="idle", conversation_id=session.id)
    events = numbered(live)

    assert [event["id"] for event in events] == list(range(1, len(events) + 1))
    for after in (0, 7, len(events) - 1):
        with session.stream(after, tree=True) as resumed:
            resumed.wait("session.status", id=len(events))
        assert numbered(resumed) == events[after:]


def test_a_parents_own_stream_has_nothing_of_its_childs_answer(api, actor):
    release = threading.Event()
    lead = actor("lead", tools={"scout": actor("scout").says(Reply("Childish.", hold=release))})
    session = api.start(lead.says(calls(send("scout", "Go.")), "Sent.", "Done.").file)

    with session.stream() as stream:
        session.send("Go.")
        stream.wait("session.status", status="waiting")
        assert session.get()["status"] == "running"
        release.set()
        stream.wait("session.status", status="idle")

    assert stream.text == "Sent.Done."
    assert len(stream.of("response.completed")) == 2
    assert stream.of("session.created")[0]["child_session_id"] == session.children()[0].id
    rows = [event["child"] for event in stream.of("session.child_session.updated")]
    assert [row["current_task_status"] for row in rows] == ["launching", "in_progress", "completed"]
    assert (rows[-1]["busy"], rows[-1]["last_message_preview"]) == (False, "Childish.")


def test_an_id_that_cannot_be_replayed_gets_a_reset(api, actor):
    session = api.start(actor().file)

    with session.stream(999) as stream:
        stream.wait("session.reset")
        session.send("Go.")
        stream.wait("response.completed")

    assert api.get(f"{session.path}/stream", headers={"Last-Event-ID": "x"}).status_code == 400


def test_deleting_a_session_ends_its_stream(api, actor):
    session = api.start(actor().file)

    with session.stream() as stream:
        api.delete(session.path)
        assert stream.wait("[DONE]")
