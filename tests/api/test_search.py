"""Finding sessions by their words, on both databases."""

import random

import pytest

from tests.support.api import Session, message, ok
from tests.support.database import rows

pytestmark = pytest.mark.both_modes


def scripted(*script):
    return {"prompt": "Work.", "executor": {"harness": "scripted", "script": list(script)}}


@pytest.fixture
def me(person):
    return person()


@pytest.fixture
def having(me):
    """Makes a session with these earlier messages."""
    agent_id = me.start({"name": "agent", **scripted()}).get()["agent_id"]

    def make(*texts, **fields):
        items = [message(text) if isinstance(text, str) else text for text in texts]
        answer = {"role": "assistant", "content": [{"type": "output_text", "text": "-"}]}
        items.append({"type": "message", "data": answer})  # So that no turn starts.
        return me.create(agent_id=agent_id, initial_items=items, **fields)

    return make


def search(api, text, **query):
    return ok(api.get("/v1/sessions", params={"search_query": text, **query}))["data"]


def found(api, text, **query):
    return [row["id"] for row in search(api, text, **query)]


def test_case_accents_and_the_order_of_words_do_not_matter(me, having):
    texts = "Поезд в МОСКВУ", "Die Straße von Zoë", "ΟΔΟΣ ırmak", "東京都の天気", "50% a_b \\d"
    session, other = having(*texts, title="İzmir notes"), having("Поезд в Тверь, 50 ab")

    for text in (
        *("москву", "москву ПОЕЗД", "STRASSE zoe", "οδος", "IRMAK", "京都", "の天気", "50%", "a_b"),
        *("\\d", "izmir", "NOTES straße", '"Straße von"', "оскв", "zoë?"),
    ):
        assert found(me, text) == [session.id], text
    assert found(me, "поезд") == [other.id, session.id]
    for text in ("москву тверь", "a%b", '"', "NOT москву*", "{x}:", "'; --"):
        assert found(me, text) == [], text


def test_any_part_of_a_message_finds_it_whether_its_words_are_rare_or_common(me, having):
    dice, letters = random.Random(1), "abAB яЯ é東\"'%_\\*.(\n😀"
    texts = ["".join(dice.choices(letters, k=40)) for _ in range(12)]
    sessions = [having(*[text] * dice.choice([1, 1, 600])) for text in texts]

    for text, session in zip(texts, sessions, strict=True):
        for length in (1, 2, 3, 6, 20):
            start = dice.randrange(len(text) - length)
            part = text[start : start + length].swapcase()
            assert session.id in found(me, part), repr(part)
        assert found(me, text) == [session.id]


def test_a_childs_text_finds_its_root_and_leads_to_the_match(me, person):
    padding = "Straße und Fluß. " * 20
    scout = {"type": "agent", **scripted({"say": f"{padding}Ein Reiher steht dort. {padding}"})}
    send = {"tool": "sys_session_send", "args": {"agent": "scout", "args": "Count eels"}}
    lead = scripted({"calls": [send]}, {"after_results": 1, "say": "Done."})
    session = me.start({"name": "lead", "tools": {"scout": scout}, **lead})
    session.ask("Look around")
    (child,) = session.children()

    (row,) = search(me, "REIHER")
    assert row["id"] == session.id
    assert row["search_match"]["session_id"] == child.id
    assert row["search_match"]["item_id"] == child.items("message")[-1]["id"]
    assert "Ein Reiher steht" in row["search_match"]["snippet"][30:70]
    assert found(me, "eels around") == [session.id]
    assert found(me, "eels", kind="any") == [child.id, session.id]
    assert found(me, "around", kind="sub_agent") == []
    assert "inbox" in session.notices()[0]
    assert found(me, "inbox") == found(person(), "reiher") == []

    ok(me.delete(child.path))
    assert found(me, "eels") == []
    assert search(me, "reiher")[0]["search_match"]["session_id"] == session.id  # Its result.


def test_the_index_follows_renames_forks_imports_and_deletion(server, me, having):
    hidden = message("Kingfisher")
    hidden["data"]["is_meta"] = True
    session = having("A heron", hidden, title="Lapwing")
    ok(session.patch(title="Curlew"))
    fork = Session(me, ok(session.post("/fork", {"title": "Dunlin"}))["id"])
    items = [message("A heron abroad") | {"response_id": "r"}]
    body = {"source": "claude", "external_session_id": "one", "items": items}
    imported = ok(me.post("/v1/imports", json=body))["session_id"]

    assert found(me, "lapwing") == found(me, "kingfisher") == []
    assert found(me, "curlew") == [session.id]
    assert "search_match" not in search(me, "curlew")[0]
    assert found(me, "dunlin heron") == [fork.id]
    assert found(me, "heron") == [imported, fork.id, session.id]

    ok(me.delete(session.path))
    assert found(me, "heron") == [imported, fork.id]
    assert (
        rows(server, f"SELECT id FROM sessions_app_searchtext WHERE session_id = '{session.id}'")
        == []
    )
