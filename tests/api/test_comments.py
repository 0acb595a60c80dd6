"""People leave review comments on a session's files, and hand them to its agent."""

import json

import pytest

from tests.support.agents import calls
from tests.support.api import Session, ok
from tests.support.model import call

pytestmark = pytest.mark.both_modes

NOTE = {"path": "app.py", "body": "Name it.", "start_index": 4, "end_index": 9}


def comment(session, **fields):
    return ok(session.post("/comments", NOTE | fields))


def test_a_comment_is_listed_changed_and_deleted(api, actor):
    session = api.start(actor().file)
    first, second = comment(session), comment(session, path="b.py", end_index=4)
    route = f"{session.path}/comments/{first['id']}"

    assert first.items() >= (NOTE | {"status": "draft", "anchor_content": None}).items()
    assert session.get("/comments") == [first, second]
    assert session.get("/comments", path="b.py") == [second]
    changed = ok(api.patch(route, json={"status": "addressed", "body": "Rename it."}))
    assert (changed["status"], changed["body"]) == ("addressed", "Rename it.")
    assert api.patch(route, json={"status": "done", "body": "Lost?"}).status_code == 400
    assert session.get("/comments")[0] == changed
    assert ok(api.delete(route)) == {"deleted": True}
    assert session.get("/comments") == [second]


@pytest.mark.parametrize(
    "fields", [{"start_index": -1}, {"end_index": 3}, {"end_index": 10**30}, {"body": None}]
)
def test_a_bad_comment_is_refused(api, actor, fields):
    session = api.start(actor().file)

    assert session.post("/comments", NOTE | fields).status_code == 422
    assert session.get("/comments") == []


def test_another_sessions_comment_is_not_found_whatever_the_body(api, actor):
    mine, other = api.start(actor().file), api.start(actor().file)
    route = f"{mine.path}/comments/{comment(other)['id']}"

    assert api.patch(route, json={"body": 7}).status_code == 404
    assert api.delete(route).status_code == 404


def test_readers_list_editors_resolve_and_only_the_author_edits(server, api, actor):
    session = api.start(actor().file)
    route = f"{session.path}/comments/{comment(session)['id']}"
    for user, level in (("reader@example.com", 1), ("editor@example.com", 2)):
        ok(api.put(f"{session.path}/permissions", json={"user_id": user, "level": level}))

    with server.api("reader@example.com") as reader, server.api("editor@example.com") as editor:
        assert len(Session(reader, session.id).get("/comments")) == 1
        assert Session(reader, session.id).post("/comments", NOTE).status_code == 403
        assert reader.patch(route, json={"status": "addressed"}).status_code == 403
        assert editor.patch(route, json={"status": "addressed"}).status_code == 200
        assert editor.patch(route, json={"body": "Mine now."}).status_code == 403
        assert editor.delete(route).status_code == 403


def test_sending_takes_all_or_none_and_starts_no_turn(api, actor):
    session = api.start(actor().file)
    ids = [comment(session, anchor_content="x = 1")["id"]]

    assert session.post("/comments/send", {"comment_ids": [*ids, "nope"]}).status_code == 404
    assert session.get("/comments")[0]["status"] == "draft"
    sent = ok(session.post("/comments/send", {"comment_ids": ids, "instruction": "Be brief."}))

    assert sent["sent_comment_ids"] == ids
    for part in ("Please address", "Be brief.", "app.py", "x = 1", "Name it."):
        assert part in sent["formatted_message"]
    assert session.get("/comments")[0]["status"] == "addressed"
    assert session.items() == []


def test_an_agent_gets_the_tools_once_there_are_comments(api, actor):
    coder = actor("coder")
    session = api.start(coder.file)
    session.ask("Hello.")
    made = comment(session)
    coder.says(
        calls(call("list_comments", {"status": "draft"})),
        calls(call("update_comment", {"comment_id": made["id"], "status": "addressed"})),
    )

    session.ask("See my review.")

    assert ["list_comments" in asked.tools for asked in coder.requests[:2]] == [False, True]
    assert json.loads(session.outputs()[0]) == {"comments": [made]}
    assert session.get("/comments")[0]["status"] == "addressed"
