"""Work that nobody can see stops: that of an archived tree, and that of a deactivated user."""

import threading

import pytest

from tests.support.agents import calls, function, send
from tests.support.api import message, ok
from tests.support.database import execute, rows
from tests.support.model import Reply, call
from tests.support.people import EDIT, MANAGE, PLAIN, Visitor, share
from tests.support.policies import fixed
from tests.support.waiting import until

SET_TIMER = call("sys_timer_set", {"seconds": 1000, "repeat": True})


@pytest.fixture
def release():
    event = threading.Event()
    yield event
    event.set()


@pytest.fixture
def team(actor, release):
    """Starts a lead that waits for its child's model call. Each of the two has a timer."""

    def start(api):
        child = actor("child", timers=True).says(calls(SET_TIMER), Reply("Found.", hold=release))
        lead = actor("lead", timers=True, tools={"child": child})
        session = api.start(lead.says(calls(SET_TIMER, send("child", "Look."))).file)
        session.send("Go.")
        child.wait(2)
        session.wait(lambda now: now["active_response_id"] is None)
        session.model_calls = lambda: (len(lead.requests), len(child.requests))
        return session

    return start


@pytest.fixture
def owner(server, person):
    """An admin, since only they may give an agent the test model's address."""
    client = person()
    ok(client.get("/v1/me"))
    set_user(server, client, "is_superuser = true")
    return client


def set_user(server, client, change):
    execute(server, f"UPDATE auth_user SET {change} WHERE username = '{client.name}'")


def deactivate_in_console(server, client):
    (user,) = rows(server, f"SELECT id FROM auth_user WHERE username = '{client.name}'")
    assert Visitor(server).submit(f"/admin/auth/user/{user.id}/change/").status_code == 302


def timers(server, session):
    members = f"SELECT id FROM sessions_app_session WHERE root_id = '{session.id}'"
    return len(rows(server, f"SELECT id FROM sessions_app_timer WHERE session_id IN ({members})"))


def assert_stopped(server, session):
    for member in (session, *session.children(1)):
        now = member.get()
        assert (now["status"], now["outcome"]) == ("idle", "cancelled")
    assert [task["outcome"] for task in session.get("/tasks")["data"]] == ["cancelled"]
    assert timers(server, session) == 0


@pytest.mark.both_modes
def test_archiving_a_root_stops_its_tree_and_its_timers(server, api, team, release):
    session = team(api)
    assert timers(server, session) == 2

    assert ok(session.patch(archived=True))["outcome"] == "cancelled"

    assert_stopped(server, session)
    release.set()
    ok(session.patch(archived=False))
    session.ask("Are you there?")
    assert session.model_calls() == (3, 2)
    assert session.notices() == []


def test_archiving_a_child_or_restoring_a_root_stops_nothing(server, api, team, release):
    session = team(api)

    ok(session.children()[0].patch(archived=True))
    ok(session.patch(archived=False))

    release.set()
    assert session.settled()["outcome"] == "completed"
    assert "Found." in session.notices()[0]
    assert timers(server, session) == 2
    session.event("stop_session")


def test_archiving_keeps_the_outcome_of_finished_work(api, actor):
    session = api.start(actor().file)
    session.ask("Hello.")
    before = session.items()

    assert ok(session.patch(archived=True))["outcome"] == "completed"
    assert session.items() == before


@pytest.mark.both_modes
def test_deactivating_a_user_in_the_console_stops_only_their_trees(
    server, api, owner, person, team
):
    theirs, others = share(team(owner), person(), EDIT), team(api)
    share(others, owner, EDIT)

    deactivate_in_console(server, owner)

    assert_stopped(server, theirs)
    assert others.get()["outcome"] is None
    assert timers(server, others) == 2
    others.event("stop_session")


@pytest.mark.both_modes
def test_a_runner_stops_each_kind_of_work_of_a_user_deactivated_by_sql(
    server, owner, person, actor, team
):
    def started(agent):
        session = owner.start(agent.file)
        headers = {"Prefer": "respond-async"}
        ok(owner.post(f"{session.path}/events", json=message("Go."), headers=headers))
        return share(session, guest, EDIT)

    guest, adds = person(), {"add": function("add")}
    gate = {"gate": fixed("ask", "tool_call", tools=["add"])}
    later = call("sys_call_async", {"tool": "add", "args": '{"a": 1}'})
    tree = share(team(owner), guest, EDIT)
    sleeping = started(actor(timers=True).says(calls(SET_TIMER)))
    asking = [
        started(actor(policies={"gate": fixed("ask", "request")})),
        started(actor(tools=adds, policies=gate).says(calls(call("add", {"a": 1})))),
        background := started(actor(tools=adds, policies=gate).says(calls(later))),
    ]
    for session in asking:
        session.asked()
    background.settled()
    sleeping.settled()
    assert timers(server, sleeping) == 1

    set_user(server, owner, "is_active = false")

    tree.wait(lambda now: now["outcome"])
    assert_stopped(server, tree)
    until(lambda: timers(server, sleeping) == 0, "the timer's end")
    for session in asking:
        assert session.wait(lambda now: not now["pending_elicitations"])["status"] == "idle"


def test_a_guest_cannot_start_work_for_a_deactivated_owner(server, person):
    owner = person()
    session = share(owner.start(PLAIN), person(), MANAGE)
    deactivate_in_console(server, owner)

    refused = session.post("/events", message("Go on."))

    assert refused.status_code == 403
    assert "owner was deactivated" in refused.text
    assert session.items() == []
    assert session.get("/permissions")
    set_user(server, owner, "is_active = true")
    assert ok(session.patch(title="Back"))["title"] == "Back"
