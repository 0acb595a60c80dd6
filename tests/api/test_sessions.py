"""Making, listing, changing and deleting sessions, with no turn run."""

import secrets
import threading

import pytest

from tests.support.api import Session, message, ok, text_of
from tests.support.model import Reply

pytestmark = pytest.mark.both_modes

UNRUNNABLE = {
    "config.yaml": {
        "spec_version": 1,
        "name": "quiet",
        "llm": {"model": "none", "connection": {"api_key": "unused"}},
        "executor": {"config": {"harness": "claude-sdk"}},
    }
}


@pytest.fixture
def agent_id(api):
    return api.start(UNRUNNABLE).get("/agent")["id"]


@pytest.fixture
def newcomer(server):
    """A user who has no sessions, and the demo's id."""
    with server.api(user=f"{secrets.token_hex(4)}@example.com") as api:
        yield api, next(a["id"] for a in ok(api.get("/v1/agents"))["data"] if a["name"] == "demo")


def test_a_new_session_is_idle_and_unbound(api, agent_id):
    answer = api.post("/v1/sessions", json={"agent_id": agent_id, "labels": {"team": "a"}})

    snapshot = answer.json()
    assert answer.status_code == 201
    expected = {
        "status": "idle",
        "runner_id": None,
        "parent_session_id": None,
        "items": [],
        "kind": "default",
        "root_conversation_id": snapshot["id"],
        "labels": {"team": "a"},
        "permission_level": 4,
        "context_window": 128000,
    }
    assert {key: snapshot[key] for key in expected} == expected


@pytest.mark.parametrize("bound", [True, False])
def test_a_child_has_its_parents_runner_or_none(api, agent_id, bound):
    parent = api.create(agent_id=agent_id)
    runner_id = ok(api.get("/v1/runners"))["data"][0]["runner_id"] if bound else None
    ok(parent.patch(runner_id=runner_id or ""))

    child = api.create(agent_id=agent_id, parent_session_id=parent.id).get()

    assert (child["runner_id"], child["parent_session_id"]) == (runner_id, parent.id)
    assert (child["kind"], child["root_conversation_id"], child["items"]) == (
        "sub_agent",
        parent.id,
        [],
    )


def test_a_seed_stays_in_its_own_session(api, agent_id):
    parent = api.create(agent_id=agent_id, initial_items=[message("for the parent")])
    under = {"agent_id": agent_id, "parent_session_id": parent.id}
    left, right = (
        api.create(**under, initial_items=[message(f"for {side}")]) for side in ("left", "right")
    )

    assert api.create(**under).items() == []
    for session, text in ((parent, "for the parent"), (left, "for left"), (right, "for right")):
        assert [(text_of(item), item["response_id"]) for item in session.items()] == [
            (text, "seed")
        ]
        assert session.get()["status"] == "idle"


def test_child_sessions_are_the_direct_children_and_can_be_filtered(api, agent_id):
    root = api.create(agent_id=agent_id)
    child = api.create(agent_id=agent_id, parent_session_id=root.id, title="worker:a:b")
    grandchild = api.create(agent_id=agent_id, parent_session_id=child.id, title="worker:deep")

    (row,) = root.child_rows()
    assert (row["id"], row["tool"], row["session_name"]) == (child.id, "worker", "a:b")
    assert (row["busy"], row["current_task_status"]) == (False, None)
    assert [row["id"] for row in child.child_rows()] == [grandchild.id]
    assert root.get("/child_sessions", tool="worker", session_name="a:b")["first_id"] == child.id
    assert root.get("/child_sessions", tool="Worker")["data"] == []


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        ({"agent_id": "nobody"}, 404, "nobody"),
        ({"agent_id": None}, 422, "agent_id"),
        ({"parent_session_id": "nowhere"}, 404, "nowhere"),
        ({"sub_agent_name": "ghost"}, 404, "ghost"),
        ({"title": "x" * 201}, 422, "title"),
        ({"labels": {"n": 1}}, 422, "labels"),
        ({"labels": {"omnigent.closed": "true"}}, 400, "omnigent.closed"),
        ({"reasoning_effort": "heroic"}, 400, "reasoning_effort"),
        (
            {"initial_items": [message("fine"), {"type": "message", "data": {}}]},
            400,
            "initial_items.1.data.role",
        ),
    ],
)
def test_a_bad_request_names_its_cause_and_stores_nothing(newcomer, body, status, named):
    api, demo = newcomer
    answer = api.post("/v1/sessions", json={"agent_id": demo} | body)

    assert answer.status_code == status
    assert named in answer.text
    assert ok(api.get("/v1/sessions"))["data"] == []


def test_two_open_children_cannot_share_a_title(api, agent_id):
    body = {"agent_id": agent_id, "parent_session_id": api.create(agent_id=agent_id).id}
    api.create(**body, title="one")

    assert api.post("/v1/sessions", json=body | {"title": "one"}).status_code == 409
    assert api.create(**body, title="two").patch(title="one").status_code == 409


def test_patch_merges_labels_and_clears_overrides(api, agent_id):
    session = api.create(agent_id=agent_id, labels={"a": "1"}, model_override="big", title="Kept")

    changed = ok(session.patch(labels={"b": "2"}, model_override="default", title=None))

    assert (changed["labels"], changed["model_override"], changed["title"]) == (
        {"a": "1", "b": "2"},
        None,
        "Kept",
    )
    assert session.patch(colour="red").json()["detail"][0]["loc"] == ["body", "colour"]
    assert session.patch(runner_id="unheard-of").status_code == 400


def test_the_list_hides_children_and_archived_sessions_unless_asked(newcomer):
    api, demo = newcomer
    old = api.create(agent_id=demo, title="Old", initial_items=[message("a rare Heron")])
    new, gone = api.create(agent_id=demo), api.create(agent_id=demo)
    child = api.create(agent_id=demo, parent_session_id=new.id)
    ok(gone.patch(archived=True))
    ok(old.patch(title="Touched"))

    def listed(**query):
        return [row["id"] for row in ok(api.get("/v1/sessions", params=query))["data"]]

    assert listed() == listed(agent_name="demo") == listed(agent_id=demo) == [new.id, old.id]
    assert listed(sort_by="updated_at") == listed(order="asc") == [old.id, new.id]
    assert listed(kind="sub_agent") == [child.id]
    assert listed(visibility="archived") == [gone.id]
    assert listed(kind="any", include_archived=True) == [child.id, gone.id, new.id, old.id]
    assert listed(search_query="heron") == listed(search_query="touch") == [old.id]
    assert listed(search_query="%") == listed(agent_name="other") == []
    assert listed(after=new.id) == [old.id]


def test_items_page_by_cursor_and_a_snapshot_has_the_latest_hundred(api, agent_id):
    session = api.create(agent_id=agent_id, initial_items=[message(str(n)) for n in range(120)])
    ids = [item["id"] for item in session.items()]

    def page(**query):
        found = session.get("/items", **query)
        return [int(text_of(item)) for item in found["data"]], found["has_more"]

    assert page() == (list(range(100)), True)
    assert page(before=ids[6], limit=2) == ([0, 1], True)
    assert page(after=ids[117]) == ([118, 119], False)
    assert page(order="desc", after=ids[5], before=ids[2]) == ([4, 3], False)
    assert [item["id"] for item in session.get()["items"]] == ids[20:]
    assert session.get(include_items=False)["items"] == []
    assert api.get(f"{session.path}/items?after=gone").json()["error"]["code"] == "stale_cursor"
    assert api.get(f"{session.path}/items?limit=0").status_code == 422


def test_deleting_takes_the_descendants_too(api, agent_id):
    root = api.create(agent_id=agent_id)
    child = api.create(agent_id=agent_id, parent_session_id=root.id)

    assert ok(api.delete(root.path)) == {
        "id": root.id,
        "object": "conversation.deleted",
        "deleted": True,
    }
    assert [api.get(each.path).status_code for each in (root, child)] == [404, 404]


def test_a_fork_copies_history_and_files_up_to_a_response(api, actor):
    agent = actor().says("First answer.", "Second answer.")
    session = api.start(agent.file, title="Plan")
    file_id = ok(session.attach("notes.txt", b"heron"))["id"]
    session.ask("One.", {"type": "input_file", "file_id": file_id})
    first = session.items()[-1]["response_id"]
    session.ask("Two.")

    snapshot = ok(session.post("/fork", {"up_to_response_id": first}))
    assert session.post("/fork", {"up_to_response_id": "resp_none"}).status_code == 400
    old_ids = {item["id"] for item in session.items()}
    ok(api.delete(session.path))
    fork = Session(api, snapshot["id"])
    fork.ask("Three.")

    assert (snapshot["title"], snapshot["runner_id"]) == ("Fork of Plan", None)
    assert not old_ids & {item["id"] for item in fork.items()}
    assert agent.requests[-1].assistant_texts == ["First answer."]
    assert "heron" in agent.requests[-1].user_texts[0]
    assert agent.requests[-1].user_texts[1:] == ["Three."]


def test_a_fork_leaves_out_a_message_that_its_last_response_did_not_see(api, actor):
    release = threading.Event()
    agent = actor().says(Reply("First answer.", hold=release), "Second answer.")
    session = api.start(agent.file)
    session.send("One.")
    session.send("Two.")
    release.set()
    session.settled()
    first = next(item for item in session.items("message") if item["role"] == "assistant")

    fork = ok(session.post("/fork", {"up_to_response_id": first["response_id"]}))

    assert list(map(text_of, Session(api, fork["id"]).items())) == ["One.", "First answer."]


def test_labels_stop_growing_at_their_limit(api, actor):
    first, second = ({f"{name}{n}": "x" * 4000 for n in range(15)} for name in "ab")
    session = api.start(actor().file, labels=first)

    grown = session.patch(labels=second, title="Lost")
    made = api.post(
        "/v1/sessions", json={"agent_id": session.get()["agent_id"], "labels": first | second}
    )

    for refused in (grown, made):
        assert refused.status_code == 400
        assert "labels: a session's may have 100,000 characters" in refused.text
    assert (session.get()["labels"], session.get()["title"]) == (first, None)
    assert len(ok(session.patch(labels=dict.fromkeys(first, "") | second))["labels"]) == 30
