"""Short chaos runs, and proof that the checker notices when a safeguard is taken out."""

from threading import Event

import pytest

from tests.chaos.checker import Checker
from tests.chaos.mutants import MUTANTS
from tests.chaos.run import run_in
from tests.support.agents import calls, function, send
from tests.support.api import message, ok
from tests.support.database import execute
from tests.support.model import Reply, call
from tests.support.waiting import until

pytestmark = pytest.mark.timeout(900)


@pytest.mark.parametrize(("mode", "faults"), [("default", 6), ("postgres", 12)])
def test_no_guarantee_breaks(tmp_path, mode, faults):
    violations, figures = run_in(tmp_path / "run", mode, seed=1, faults=faults, users=8)

    assert violations == []
    assert figures["turns"]["completed"] > 0
    assert figures["due times"]["succeeded"] > 0
    assert figures["webhooks received"] > figures["trigger deliveries"] > 0


@pytest.mark.parametrize("safeguard", MUTANTS)
@pytest.mark.long
def test_the_checker_notices_the_lack_of(tmp_path, safeguard):
    """The bug needs its moment, so a run that does not meet it is followed by a longer one."""
    mutant = MUTANTS[safeguard]
    runs = (
        run_in(tmp_path / str(seed), mutant.mode, seed, 2 * seed, users=24, without=safeguard)
        for seed in range(1, 6)
    )

    assert any(mutant.check in dict(violations) for violations, _ in runs)


def test_the_error_of_a_steered_turn_answers_its_first_message_too(own_server, actor):
    steered = Event()
    agent = actor(tools={"add": function("add")})
    agent.says(Reply(calls=[call("add", {"a": 1})], hold=steered), Reply("No.", status=400))
    server = own_server().start()
    with server.api() as api:
        session = api.start(agent.file)
        session.send("<first>")
        agent.wait()
        steer = message("<second>") | {"steer": True}
        ok(api.post(f"/v1/sessions/{session.id}/events", json=steer))
        steered.set()
        session.settled("failed")

    def unanswered():
        return list(Checker(server, {}, [], [], []).messages_answered())

    assert unanswered() == []
    execute(server, "DELETE FROM sessions_app_item WHERE type = 'error'")
    assert len(unanswered()) == 2


def test_a_tool_that_keeps_killing_its_runner_fails_its_turn_and_the_parent_is_told(
    own_server, actor
):
    tools = {"kill_runner": function("kill_runner"), "add": function("add")}
    child = actor("child", tools=tools)
    # Between its tries it finishes a step, as a model does that checks what happened.
    child.always(
        lambda asked: calls(
            call("add", {"a": 1}) if len(asked.outputs) % 2 else call("kill_runner")
        )
    )
    lead = actor("lead", tools={"child": child}).says(calls(send("child", "Try.")))
    # A restart of the default mode waits for no lease.
    server = own_server(env={"OMNIGENT_LEASE_SECONDS": "3600"}).start()
    with server.api() as api:
        session = api.start(lead.file)
        session.send("Go.")

        for _ in range(3):
            until(lambda: not server.web.alive)
            server.start()

        session.wait(lambda now: now["status"] == "idle")
        (notice,) = session.notices()
    assert "(failed)" in notice
    assert "lost 3 times while a tool ran, the last time kill_runner" in notice
