import pytest

from tests.support.agents import calls, task
from tests.support.api import Session, message, ok
from tests.support.model import call
from tests.support.people import EDIT, MANAGE, PLAIN, READ, grant, share
from tests.support.policies import fixed
from tests.support.waiting import until

pytestmark = pytest.mark.both_modes


def listed(client, **query):
    return ok(client.get("/v1/sessions", params=query))["data"]


def test_a_grant_is_listed_changed_and_revoked(api, person):
    session, bob = api.start(PLAIN), person()
    assert ok(grant(session, bob.name, READ)) == {
        "user_id": bob.name,
        "conversation_id": session.id,
        "level": READ,
    }
    seen = share(session, bob, MANAGE)
    assert seen.get()["permission_level"] == MANAGE
    assert seen.get("/owner") == {"owner": "local"}
    levels = [(each["user_id"], each["level"]) for each in seen.get("/permissions")["permissions"]]
    assert levels == [("local", 4), (bob.name, MANAGE)]
    for _ in range(2):
        assert api.delete(f"{session.path}/permissions/{bob.name}").status_code == 204
    assert bob.get(session.path).status_code == 404


def test_grants_that_are_refused(api, person):
    session, bob = api.start(PLAIN), person()
    seen = share(session, bob, MANAGE)
    child = api.create(agent_id=session.get()["agent_id"], parent_session_id=session.id)
    assert grant(seen, bob.name, READ).status_code == 403
    assert grant(seen, "local", READ).status_code == 403
    assert bob.delete(f"{session.path}/permissions/local").status_code == 403
    assert grant(session, "__public__", EDIT).status_code == 400
    assert grant(session, "no spaces", READ).status_code == 400
    assert [grant(session, "carol", level).status_code for level in (0, 4)] == [422, 422]
    assert session.id in grant(child, "carol", READ).json()["error"]["message"]


def test_a_public_session_is_read_by_address_and_not_listed(api, person):
    session, bob = api.start(PLAIN), person()
    ok(grant(session, "__public__", READ))
    ok(grant(session, "__public__", READ))
    assert Session(bob, session.id).get()["permission_level"] == READ
    assert listed(bob) == []
    assert share(session, bob, EDIT).get()["permission_level"] == EDIT
    ok(api.delete(f"{session.path}/permissions/__public__"))
    assert person().get(session.path).status_code == 404
    assert bob.get(session.path).status_code == 200


def test_the_list_merges_own_and_shared_sessions_across_pages(api, person):
    bob = person()
    made = [share(api.start(PLAIN), bob, EDIT) if n % 2 else bob.start(PLAIN) for n in range(6)]
    ids = [session.id for session in reversed(made)]
    first = listed(bob, limit=3)
    rows = first + listed(bob, limit=5, after=first[-1]["id"])
    assert [row["id"] for row in rows] == ids
    assert [(row["owner"], row["permission_level"]) for row in rows[:2]] == [
        ("local", EDIT),
        (bob.name, 4),
    ]
    assert [row["id"] for row in listed(bob, visibility="shared")] == ids[::2]
    assert [row["id"] for row in listed(bob, visibility="mine")] == ids[1::2]


def test_a_child_follows_its_root(api, person):
    session, bob = api.start(PLAIN), person()
    child = api.create(agent_id=session.get()["agent_id"], parent_session_id=session.id)
    assert bob.get(child.path).status_code == 404
    share(session, bob, READ)
    assert Session(bob, child.id).get()["permission_level"] == READ
    assert [row["id"] for row in listed(bob, kind="sub_agent")] == [child.id]


def test_revoking_ends_that_users_stream_only(api, person):
    session, bob = api.start(PLAIN), person()
    with share(session, bob, READ).stream() as his, session.stream() as mine:
        ok(api.delete(f"{session.path}/permissions/{bob.name}"))
        until(lambda: his.ended, timeout=30)  # Sooner than the check at every fourth heartbeat.
        ok(session.patch(title="After"))
        mine.wait("session.title")
    assert his.types[-1] == "[DONE]"
    assert "session.title" not in his.types


def test_an_editor_renames_and_only_the_owner_archives(api, person):
    seen = share(api.start(PLAIN), person(), EDIT)
    assert ok(seen.patch(title="Ours"))["title"] == "Ours"
    assert seen.patch(archived=True).status_code == 403
    assert seen.patch(external_session_id="x").status_code == 403


def test_an_editor_cannot_add_an_agent_to_the_tree(api, person):
    session, bob = api.start(PLAIN), person()
    share(session, bob, EDIT)

    def child_with(other):
        body = {"agent_id": other.get()["agent_id"], "parent_session_id": session.id}
        return bob.post("/v1/sessions", json=body)

    assert ok(child_with(session))["permission_level"] == EDIT
    assert child_with(bob.start(PLAIN)).status_code == 403
    assert child_with(api.start(PLAIN | {"name": "private"})).status_code == 404
    assert bob.upload(PLAIN, parent_session_id=session.id).status_code == 403


def test_a_fork_runs_the_owners_agent_only_while_its_user_may_edit(api, person, actor):
    agent = actor().always("Hi.")
    session, bob = api.start(agent.file), person()
    fork = Session(bob, ok(share(session, bob, READ).post("/fork", {}))["id"])
    assert fork.get("/owner") == {"owner": bob.name}
    assert api.get(fork.path).status_code == 404

    fork.send("Spend.")
    assert fork.settled("failed")["last_task_error"]["code"] == "forbidden"
    assert bob.get(f"{fork.path}/agent/contents").status_code == 403
    share(session, bob, EDIT)
    assert fork.ask("Now?") == "Hi."
    ok(api.delete(f"{session.path}/permissions/{bob.name}"))
    fork.send("Again.")
    fork.settled("failed")
    assert len(agent.requests) == 1


@pytest.mark.parametrize("how", ["shared", "forked"])
def test_tools_see_only_the_tree_once_another_user_is_involved(api, person, actor, how):
    bob, agent = person(), actor(spawn=True)
    session, other = api.start(agent.file), api.start(PLAIN | {"name": "private"})

    def outputs(session, other):
        history = call("sys_session_get_history", {"conversation_id": other.id})
        agent.says(calls(history), calls(call("sys_session_list", {"limit": 100})), "Done.")
        session.ask("Look around.")
        return session.outputs()[-2:]

    history, sessions = outputs(session, other)
    assert "session_not_found" not in history
    assert other.id in sessions
    seen = share(session, bob, EDIT)
    if how == "forked":
        seen, other = Session(bob, ok(seen.post("/fork", {}))["id"]), bob.start(PLAIN)
    history, sessions = outputs(seen, other)
    assert "session_not_found" in history
    assert other.id not in sessions
    agent.says(calls(call("sys_session_create", {"agent_id": other.get()["agent_id"]})), "Done.")
    seen.ask("Start it.")
    assert "agent_not_found" in seen.outputs()[-1]


def asked_to_share(agent, session, **arguments):
    agent.says(calls(call("sys_session_share", arguments)), "Done.")
    session.ask("Share it.")
    return session.outputs()[-1]


def test_an_agent_shares_as_far_as_its_file_allows(api, person, actor):
    bob, agent = person(), actor(agent_session_sharing="non-public")
    session, other = api.start(agent.file), api.start(PLAIN)
    asked_to_share(agent, session, user_id=bob.name, session_id=other.id)
    asked_to_share(agent, session, user_id=bob.name, level="edit")
    assert [row["permission_level"] for row in listed(bob)] == [READ, EDIT]
    assert "agent_session_sharing: public" in asked_to_share(agent, session, user_id="__public__")

    agent = actor(agent_session_sharing="public")
    session = api.start(agent.file)
    asked_to_share(agent, session, user_id="__public__")
    assert person().get(session.path).status_code == 200


@pytest.mark.parametrize("by", ["message", "initial_items"])
def test_an_editor_cannot_have_the_agent_share(api, person, actor, by):
    bob, agent = person(), actor(agent_session_sharing="public")
    session = api.start(agent.file)
    asker = seen = share(session, bob, EDIT)
    if by == "initial_items":
        agent_id, items = session.get()["agent_id"], [message("Make me a manager.")]
        child = bob.create(agent_id=agent_id, parent_session_id=session.id, initial_items=items)
        asker = Session(api, child.id)
    assert "may not share" in asked_to_share(agent, asker, user_id=bob.name, level="manage")
    assert seen.get()["permission_level"] == EDIT


def test_lists_count_the_open_requests_of_own_and_shared_trees(api, actor, person):
    careful = actor("careful", call="task", policies={"gate": fixed("ask", "llm_request")})
    lead = actor("lead", tools={"careful": careful}).says(calls(task("careful", "Go.")))
    session, quiet, bob = api.start(lead.file), api.start(PLAIN), person()
    share(session, bob, READ)
    session.send("Go.")
    request = session.asked()

    def counts(client, **query):
        return {row["id"]: row["pending_elicitations_count"] for row in listed(client, **query)}

    assert counts(api, limit=2) == {session.id: 1, quiet.id: 0}
    assert counts(api, limit=1, after=quiet.id) == counts(bob) == {session.id: 1}
    (child,) = session.get("/child_sessions")["data"]
    assert child["pending_elicitations_count"] == 1
    session.resolve(request)
    assert counts(bob) == {session.id: 0}
