"""The keeper's sweeps, in this process and on a clock that the test moves."""

from datetime import datetime, timedelta

import httpx2
import pytest
from django.core.wsgi import get_wsgi_application
from django.db import connection
from django.utils import timezone

from sessions_app.coordination import sweeps
from sessions_app.models import Runner
from tests.support.api import Api
from tests.support.coordination import Terminal, refused

RUNNER = {"agent_id": "r1", "agent_type": "runner"}


@pytest.fixture
def api(transactional_db, settings):
    """Its runner is online, and never takes a turn."""
    settings.AUTH_REQUIRED = False
    Runner.objects.create(id="stuck", online_until=timezone.now() + timedelta(days=9))
    with Api("http://localhost", {}) as client:
        client._transport = httpx2.WSGITransport(get_wsgi_application())
        yield client


@pytest.fixture
def later(monkeypatch):
    """Lets minutes pass. The keeper then looks twice, since it must act only once."""

    class Clock(datetime):
        ahead = timedelta()

        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + cls.ahead

    def advance(minutes, look=True):
        Clock.ahead += timedelta(minutes=minutes)
        for _ in range(2 * look):
            sweeps.run()

    monkeypatch.setattr(timezone, "datetime", Clock)
    return advance


@pytest.fixture
def terminal(api, place):
    session = Terminal(api, place)
    session.hook("UserPromptSubmit", prompt="Go.")
    return session


def test_an_outside_session_is_alive_while_it_is_heard_and_stopped_after_quiet(
    place, terminal, later
):
    later(9)
    assert place.holder == terminal.id
    later(2)
    assert place.holder is None
    assert terminal.record["status"] == "idle"
    assert terminal.record["offline_reason"] == "Nothing reports for it."
    assert "No agent holds" in refused(place.post("stop"))
    terminal.hook("UserPromptSubmit", prompt="Back from lunch.")
    assert place.holder == terminal.id
    later(59)
    assert terminal.record["status"] == "idle"
    later(2)
    assert terminal.record["status"] == "stopped"


def test_a_living_session_is_not_stopped_however_silent(api, place, terminal, start, later):
    place.patch(quiet_minutes=1)
    later(5)
    assert terminal.record["status"] == "idle"
    ours = start()
    place.do("claim", ours, reason="mine")
    later(600)
    assert place.holder == ours.id
    assert terminal.record["status"] == "stopped"


def test_a_new_session_stops_the_dead_ones_at_once(api, place, terminal, later):
    todo = place.todo()
    place.do(f"{todo}/start", terminal)
    terminal.denial("Bash")
    place.do("stop_task", task_id="b1", description="the poll")
    later(31, look=False)
    assert terminal.record["status"] == "working"

    heir = Terminal(api, place)

    assert place.holder == heir.id
    assert place.get(todo)["worker"] is None
    assert (terminal.record["status"], terminal.record["commands"]) == ("stopped", [])
    assert place.list("nudges") == place.list("questions") == []


def test_a_restart_is_not_a_death(place, terminal, later):
    later(30)
    terminal.hook("SessionStart", source="resume")
    later(1)
    assert [(row["id"], row["status"]) for row in place.list("agents")] == [(terminal.id, "idle")]


@pytest.mark.parametrize(
    ("last", "minutes"),
    [("PostToolUse", 2), ("PreCompact", 2), ("PreToolUse", 30), ("PermissionRequest", 60)],
)
def test_working_is_not_shown_for_ever(place, terminal, later, last, minutes):
    terminal.hook(last, tool_name="Bash")
    later(minutes - 0.5)
    assert terminal.get()["status"] == "running"
    later(1)
    assert terminal.get()["status"] == "idle"
    assert terminal.record["status"] in ("idle", "stopped")
    assert place.list("nudges") == []


def test_the_time_for_which_the_server_was_down_is_no_silence(terminal, later, monkeypatch):
    later(5, look=False)
    monkeypatch.setattr(sweeps, "watching_since", timezone.now())
    later(1)
    assert terminal.record["status"] == "working"
    later(2)
    assert terminal.record["status"] == "idle"


def test_any_sign_of_life_keeps_a_to_do_and_silence_loses_it_once(place, terminal, later):
    todo = place.todo("Roof")
    place.do(f"{todo}/assign", terminal, to="r1")
    for _ in range(3):
        later(15)
        terminal.hook("PostToolUse", **RUNNER)
    later(19)
    assert place.get(todo)["assignee"] == "r1"

    later(2)

    assert (place.get(todo)["assignee"], place.get(todo)["lapsed"]) == (None, "r1")
    (nudge,) = place.list("nudges")
    assert f"r1 went silent on to-do {place.get(todo)['id']}" in nudge["title"]
    assert "21 minutes" in nudge["detail"]
    assert nudge["session_id"] == terminal.id


def test_a_busy_child_never_lapses_and_one_that_never_came_does(place, start, later):
    lead, kept, lost = start(), place.todo(), place.todo()
    place.do("switch", lead)
    start(parent_session_id=lead.id, title="busy").send("Work.")
    place.do(f"{kept}/assign", lead, to="busy")
    place.do(f"{lost}/assign", lead, to="absent")

    later(21)

    assert [place.get(todo)["assignee"] for todo in (kept, lost)] == ["busy", None]


@pytest.mark.parametrize("ours", [True, False])
def test_a_message_that_is_not_seen_raises_one_notice(api, place, start, later, ours):
    session, unbound = start() if ours else Terminal(api, place), start()
    place.do("switch", session)
    unbound.send("Nobody watches this one.")
    item_id = session.send("Are you getting these?")["item_id"]
    later(1.5)
    assert place.list("notices") == []

    later(1)
    later(5)

    (notice,) = place.list("notices")
    assert item_id in notice["title"]
    assert notice["detail"] == "Are you getting these?"
    place.do(f"notices/{notice['id']}/dismiss")
    later(5)
    assert place.list("notices", status="open") == []
    assert ours or "Are you getting these?" in session.context()


def test_a_message_that_was_seen_raises_none(place, terminal, later):
    terminal.send("Hello.")
    terminal.context()
    later(5)
    assert place.list("notices") == []


def test_compactions_apart_leave_a_mark_each_and_fifty_are_kept(terminal, later):
    for _ in range(52):
        terminal.hook("PostCompact")
        later(2.1, look=False)
    marks = terminal.record["compactions"]
    assert len(marks) == 50
    assert marks == sorted(marks)


def test_a_report_is_linked_by_id_or_else_to_the_sub_agent_that_ended_last(place, terminal, later):
    def dispatch(name, *events):
        for event in ("SubagentStart", *events):
            terminal.hook(event, agent_id=name, agent_type="auditor")
        return terminal.children()[-1].id

    def linked(**about):
        return place.do("reports", terminal, title="Findings", **about)["subagent_id"]

    old = dispatch("old", "SubagentStop")
    later(31, look=False)
    assert linked() is None
    dispatch("earlier", "SubagentStop")
    last = dispatch("last", "SubagentStop")
    dispatch("running")

    assert linked() == last
    assert linked() is None
    assert linked(about="old") == old


def test_a_session_in_no_environment_pays_nothing(place, start):
    session = start()
    queries = []

    def note(execute, sql, *rest):
        queries.append(sql)
        return execute(sql, *rest)

    with connection.execute_wrapper(note):
        session.send("Hello.")
        session.event("stop_session")

    assert any("sessions_app_turn" in sql for sql in queries)
    assert not any("agentrecord" in sql or "environment" in sql for sql in queries)
