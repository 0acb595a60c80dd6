import re
import threading

import pytest

from tests.support.agents import calls, send
from tests.support.api import Session, ok
from tests.support.coordination import Place
from tests.support.model import Reply
from tests.support.people import PLAIN, READ, Visitor, share
from tests.support.waiting import until

TURNS = "/admin/sessions_app/turn/"
SESSIONS = "/admin/sessions_app/session/"


@pytest.fixture
def console(server):
    return Visitor(server)


def listed(console, path, **query):
    return re.findall(
        r'name="_selected_action" value="(\w+)"', console.get(path, params=query).text
    )


def act(console, path, action, *keys):
    """Runs an admin action, and returns the messages that it leaves."""
    console.submit(path, action=action, _selected_action=keys)
    return " ".join(re.findall(r'<li class="(?:success|warning)">(.*?)<', console.get(path).text))


@pytest.mark.both_modes
def test_a_failed_turn_is_listed_and_retried_once(api, actor, console):
    agent = actor().says(Reply("No credit.", status=402), "Now it works.")
    session = api.start(agent.file)
    session.send("Hello.")
    session.settled("failed")
    (turn,) = listed(console, TURNS, need="failed", session=session.id)
    assert "No credit." in console.get(TURNS, params={"session": session.id}).text

    assert act(console, TURNS, "retry", turn) == "Retried: 1."
    session.settled()
    assert session.texts("user") == ["Hello."]
    assert session.texts("assistant") == ["Now it works."]
    assert listed(console, TURNS, need="failed", session=session.id) == []
    assert "gone on since" in act(console, TURNS, "retry", turn)


def test_a_retried_childs_result_reaches_its_parent_once(api, actor, console):
    child = actor("clerk").says(Reply("Bad key", status=401), "The report.")
    session = api.start(actor(tools={"clerk": child}).says(calls(send("clerk", "Go."))).file)
    session.ask("Work.")
    (clerk,) = session.children()
    assert listed(console, SESSIONS, outcome="failed", parent=session.id) == [clerk.id]
    (turn,) = listed(console, TURNS, need="failed", session=clerk.id)

    assert act(console, TURNS, "retry", turn) == "Retried: 1."
    session.settled()
    assert "gone on since" in act(console, TURNS, "retry", turn)

    _, retried = session.notices()
    assert "This is a retry" in retried
    assert "The report." in retried
    tasks = console.get("/admin/sessions_app/dispatch/", params={"parent": session.id}).text
    rows = re.findall(r'field-outcome">(\w+)<.*?field-attempt">(\w+)<', tasks)
    assert sorted(rows) == [("Completed", "Retry"), ("Failed", "First")]


def test_pending_input_is_listed_until_a_turn_takes_it(api, actor, console):
    first = threading.Event()
    session = api.start(actor().says(Reply("One.", hold=first)).file)
    session.send("Hello.")
    session.send("<b>Next</b>")
    path = f"/admin/sessions_app/pendinginput/?session={session.id}"

    page = console.get(path).text
    assert re.findall(r'field-text">(.*?)<', page) == ["&lt;b&gt;Next&lt;/b&gt;"]
    assert "_selected_action" not in page
    first.set()
    session.settled()
    assert "field-text" not in console.get(path).text


def test_a_hung_turn_is_retried_and_cancelled(api, actor, console):
    never = threading.Event()
    agent = actor().always(Reply("Late.", hold=never))
    session = api.start(agent.file)
    session.send("Hello.")
    agent.wait(1)
    (turn,) = listed(console, TURNS, need="working", session=session.id)

    assert act(console, TURNS, "retry", turn) == "Retried: 1."
    agent.wait(2)
    assert act(console, TURNS, "cancel", turn) == "Cancelled: 1."
    assert session.get()["status"] == "idle"
    until(lambda: all(request.dropped for request in agent.requests))
    assert "already cancelled" in act(console, TURNS, "cancel", turn)
    assert session.texts("assistant") == []


def test_the_tree_is_seen_from_a_child_and_stopped_and_no_key_is_shown(api, actor, console):
    worker = actor(name="worker").always(Reply("Late.", hold=threading.Event()))
    lead = actor(tools={"worker": worker})
    lead.says(calls(send("worker", "Dig.", "a"), send("worker", "Dig.", "b")), "Sent.")
    session = api.start(lead.file, title="<i>Root</i>")
    session.send("Go.")
    child, _ = session.children(2)
    worker.wait(2)

    tree = console.get(f"/admin/sessions_app/session/{child.id}/change/").text
    assert re.search(r'class="tree".*&lt;i&gt;Root.*worker:a.*worker:b', tree, re.DOTALL)
    agent = console.get(f"/admin/sessions_app/agent/{session.get()['agent_id']}/change/")
    assert agent.status_code == 200
    assert "key-of" not in tree + agent.text
    assert act(console, SESSIONS, "stop", session.id) == "Stopped: 1."
    assert [each.get()["status"] for each in (session, child)] == ["idle", "idle"]


@pytest.mark.both_modes
def test_deleting_a_user_takes_what_is_theirs_once_no_fork_needs_it(api, person, console):
    bob, carol = person(), person()
    session, place = bob.start(PLAIN), Place(bob)
    ok(session.attach("notes.txt", b"Mine."))
    bob.start(PLAIN | {"executor": {"harness": "scripted"}}).ask("Hi.")
    place.do("switch", session)
    fork = Session(carol, ok(share(session, carol, READ).post("/fork", {}))["id"])
    (key,) = listed(console, "/admin/auth/user/", q=bob.name)
    path = f"/admin/auth/user/{key}/delete/"

    assert fork.id in console.submit(path, post="yes").text
    ok(carol.delete(fork.path))
    assert "Sessions: 2" in console.get(path).text
    assert console.submit(path, post="yes").status_code == 302
    assert listed(console, "/admin/auth/user/", q=bob.name) == []
    assert carol.get(session.path).status_code == 404
    assert bob.name in api.get("/v1/usage.csv?everyone=true").text  # The ledger keeps his call.
    Place(carol, place.name)  # Its name is free again.
    (admin,) = listed(console, "/admin/auth/user/", username="local")
    assert console.submit(f"/admin/auth/user/{admin}/delete/", post="yes").status_code == 403


def test_a_user_is_made_an_admin_and_deactivated(person, console):
    bob = person()
    ok(bob.get("/v1/me"))
    (key,) = listed(console, "/admin/auth/user/", q=bob.name)
    path = f"/admin/auth/user/{key}/change/"

    console.submit(path, is_active="on", is_superuser="on")
    assert bob.get("/v1/me").json()["is_admin"]
    assert bob.get("/admin/").status_code == 200
    link = console.submit("/admin/auth/user/", action="login_links", _selected_action=key).text
    assert re.fullmatch(rf"{bob.name} http://\S+/login/omni_\S+\n", link)
    console.submit(path)
    assert bob.get("/v1/me").status_code == 401


def test_a_user_is_added_and_the_log_says_by_whom(console):
    def add(name):
        return console.submit("/admin/auth/user/add/", username=name)

    assert "stands for everyone" in add("__public__").text
    assert "None yet" in console.get(add("newcomer").headers["location"]).text
    log = console.get("/admin/admin/logentry/", params={"q": "newcomer"}).text
    assert re.search(r">local<.*>Added\.<.*>newcomer<", log)
