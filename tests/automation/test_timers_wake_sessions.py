"""A timer is a row that wakes its session once for each time that it is due."""

import json
import threading

import pytest

from tests.support.agents import calls
from tests.support.model import Reply, call
from tests.support.waiting import until


def timer(**arguments):
    return call("sys_timer_set", arguments)


def firings(session):
    return [text for text in session.texts("user") if text.startswith("[System: timer")]


def cancel_first(asked):
    return calls(call("sys_timer_cancel", {"timer_id": json.loads(asked.outputs[0])["timer_id"]}))


@pytest.mark.both_modes
def test_a_timer_fires_with_its_note_and_a_cancelled_one_does_not(api, actor):
    agent = actor(timers=True).says(
        calls(timer(seconds=1000), timer(seconds=0.1, note="Tea.")), cancel_first, cancel_first
    )
    session = api.start(agent.file)

    session.send("Remind me.")
    agent.wait(5)
    session.settled()

    _, tea, cancelled, again = map(json.loads, session.outputs())
    assert firings(session) == [f"[System: timer {tea['timer_id']} fired]\nnote: 'Tea.'"]
    assert cancelled["status"] == "cancelled"
    assert again["status"] == "not_found"
    assert sum(item.get("is_meta", False) for item in session.items()) == 1


def test_a_timer_survives_a_restart_and_fires_once(own_server, actor):
    server = own_server().start()
    agent = actor(timers=True).says(calls(timer(seconds=3, note="a"), timer(seconds=4, note="b")))
    with server.api() as api:
        session = api.start(agent.file)
        session.ask("Remind me.")

        server.restart()

        until(lambda: len(firings(session)) >= 2, "both timers")
        session.settled()
        assert [text[-2] for text in firings(session)] == ["a", "b"]


def test_a_repeating_timer_does_not_pile_up_and_ends_with_a_stop(api, actor):
    release = threading.Event()
    agent = actor(timers=True).says(calls(timer(seconds=0.01, repeat=True)), Reply(hold=release))
    session = api.start(agent.file)
    clock = actor(timers=True).says(calls(timer(seconds=1.5)))

    session.send("Poll.")
    agent.wait(2)
    api.start(clock.file).send("Let some sweeps pass.")
    clock.wait(3)
    assert len(firings(session)) == 1
    release.set()
    until(lambda: len(firings(session)) >= 3, "more beats")
    session.event("stop_session")

    agent.says(cancel_first)
    session.ask("Is it gone?")
    assert json.loads(session.outputs()[-1])["status"] == "not_found"


def test_timers_are_bounded(api, actor):
    bad = [timer(seconds=-1), timer(seconds=10**7), timer(seconds=0, repeat=True)]
    agent = actor(timers=True).says(calls(*bad, *(timer(seconds=9999) for _ in range(101))))
    session = api.start(agent.file)

    session.ask("Go.")

    refused = [output.startswith("Error: ") for output in session.outputs()]
    assert refused == [True] * 3 + [False] * 100 + [True]
