"""Switching, claiming, renaming and stopping."""

import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import Session, ok
from tests.support.coordination import Place, refused

pytestmark = pytest.mark.both_modes


def test_a_held_environment_refuses_a_switch_and_names_its_holder(place, start):
    first, second = start(), start()
    assert place.holder is None

    assert place.post("switch", first).status_code == 200

    why = refused(place.post("switch", second))
    assert first.id in why
    assert "claim" in why
    assert place.holder == place.do("switch", first)["holder"] == first.id


def test_an_evicted_session_is_on_hold_until_it_is_bound_again(api, place, start):
    first, second = start(), start()
    place.do("switch", first)
    place.todo(session=first)
    assert "reason" in refused(place.post("claim", second, reason=" "), 400)

    assert place.do("claim", second, reason="the terminal was closed")["holder"] == second.id

    why = refused(place.post("todos", first, title="More"))
    for part in (place.name, second.id, "the terminal was closed", "Switch", "claim it back"):
        assert part in why
    assert len(place.list("todos", session_id=first.id)) == 1
    record = first.get("/presence")
    assert record["environment"] is None
    assert record["hold"]["claimant"] == second.id
    assert record["hold"]["environment"] == place.name
    assert record["hold"]["created_at"] >= place.get()["created_at"]
    assert second.id in record["offline_reason"]
    assert "the terminal was closed" in record["offline_reason"]
    assert "Nothing reports" in start().get("/presence")["offline_reason"]

    place.do("claim", first, reason="it was mine")
    place.todo(session=first)
    refused(place.post("facts", second, title="Mine"))
    elsewhere = Place(api)
    elsewhere.do("switch", second)
    elsewhere.todo(session=second)
    assert place.get()["holds"] == []


def test_a_session_never_evicts_itself(place, start):
    session = start()
    for _ in range(2):
        assert place.do("claim", session, reason="mine")["holder"] == session.id
    assert session.get("/presence")["hold"] is None
    place.todo(session=session)


def test_switching_back_returns_to_the_last_environment_if_it_is_free(api, place, start):
    session, other, away = start(), start(), Place(api)

    def back():
        return api.post("/v1/environments:back", json={"session_id": session.id})

    place.do("switch", session)
    assert "not switched" in refused(back())
    away.do("switch", session)
    assert place.holder is None
    assert away.holder == session.id

    assert ok(back())["name"] == place.name

    away.do("switch", other)
    assert other.id in refused(back())
    assert place.holder == session.id


@pytest.mark.parametrize(
    "end",
    [
        lambda session: session.event("stop_session"),
        lambda session: ok(session.patch(archived=True)),
        lambda session: ok(session.api.delete(session.path)),
    ],
    ids=["stopped", "archived", "deleted"],
)
def test_a_session_that_ended_holds_nothing_and_its_work_is_free(place, start, end):
    first, second = start(), start()
    place.do("switch", first)
    todo = place.todo(session=first)
    place.do(f"{todo}/start", first)
    first.ask("Hello.")
    first.event("interrupt")
    assert place.holder == first.id

    end(first)

    assert place.holder is None
    assert place.do("switch", second)["holder"] == second.id
    assert place.do(f"{todo}/start", second)["session_id"] == second.id
    assert place.get(todo)["session_id"] == first.id


def test_a_stopped_session_has_its_seat_again_with_its_next_message(place, start):
    session = start()
    assert "No agent holds" in refused(place.post("stop"))
    place.do("switch", session)
    assert "Only a person" in refused(place.post("stop", session), 403)

    assert place.do("stop")["holder"] is None

    assert session.get("/presence")["status"] == "stopped"
    assert "No agent holds" in refused(place.post("stop"))
    session.ask("Go on.")
    assert place.holder == session.id


def test_a_child_can_be_bound_and_then_acts_for_itself(place, start):
    child = start(parent_session_id=start().id)
    assert place.do("switch", child)["holder"] == child.id
    assert place.do("facts", child, title="Mine")["agent"] is None


def test_only_a_vacant_environment_is_removed_or_renamed_by_another(api, place, start):
    session = start()
    place.do("switch", session)
    place.do("questions", session, title="Which roof?")
    for response in (api.delete(place.path), place.patch(name=f"{place.name}-new")):
        assert f"{place.path}/stop" in refused(response)

    place.do("stop")
    ok(api.delete(place.path))

    refused(api.get(place.path), 404)


def test_a_rename_carries_sessions_the_default_and_the_old_names(api, place, start):
    session, other = start(), Place(api)
    place.do("switch", session)
    second, third = f"{place.name} two", f"{place.name}.三"
    for name in (second, third):
        assert ok(place.patch(name=name, session_id=session.id))["name"] == name

    assert place.get()["name"] == Place(api, second, create=False).get()["name"] == third
    assert session.get("/presence")["environment"] == third
    assert "already" in refused(place.patch(name=other.name, session_id=session.id))
    assert Place(api, place.name).get()["name"] == place.name
    other.do("switch", session)
    assert ok(api.post("/v1/environments:join", json={"session_id": start().id}))["name"] == third


@pytest.mark.parametrize("name", ["", "a/b", "..", "x" * 101, 7, None, "a\nb"])
def test_a_bad_name_is_refused(api, name):
    assert "name" in refused(api.post("/v1/environments", json={"name": name}), 400)


def test_only_members_see_an_environment(server, api, place, start):
    name, mine = f"guest-{secrets.token_hex(4)}", start()
    with server.api(name) as guest:
        seen, theirs = Place(guest, place.name, create=False), start(guest)
        refused(guest.get(place.path), 404)
        refused(seen.post("switch", theirs), 404)
        assert ok(guest.get("/v1/environments"))["data"] == []

        assert name in place.do("members", user=name)["members"]

        place.do("switch", mine)
        refused(seen.post("todos", Session(guest, mine.id), title="As you"), 404)
        refused(seen.post("nudges", title="Hurry"), 404)
        for response in (
            seen.post("stop"),
            seen.post("rules", title="No"),
            guest.delete(seen.path),
        ):
            assert "Only the owner" in refused(response, 403)
        seen.do("claim", theirs, reason="my turn")

        assert ok(api.delete(f"{place.path}/members/{name}"))["holder"] is None

        refused(guest.get(place.path), 404)


def race(*attempts):
    with ThreadPoolExecutor(len(attempts)) as pool:
        return sorted(response.status_code for response in pool.map(lambda go: go(), attempts))


def test_of_any_number_racing_one_wins(api, place, start):
    sessions, todo = [start() for _ in range(8)], place.todo()

    def all_try(route, **body):
        return race(*(lambda s=s: place.post(route, s, **body) for s in sessions))

    assert all_try("switch") == [200] + [409] * 7
    assert all_try(f"{todo}/start") == [200] + [409] * 7
    assert all_try("claim", reason="mine") == [200] * 8
    assert all_try("todos", title="Only the holder is off hold") == [201] + [409] * 7
    create = [lambda: api.post("/v1/environments", json={"name": f"{place.name}-x"})] * 8
    assert race(*create) == [201] + [409] * 7


def test_crossed_claims_and_deletions_do_not_deadlock(api, start):
    places, sessions = [Place(api) for _ in range(3)], [start() for _ in range(6)]

    def churn(number):
        session = sessions[number]
        for step in range(6):
            place = places[(number + step * (number % 2 or -1)) % 3]
            assert place.post("claim", session, reason="mine").status_code == 200
            assert place.post("nudges", session, title="Hello").status_code in (201, 404, 409)
        return api.delete(session.path)

    assert race(*(lambda n=n: churn(n) for n in range(6))) == [200] * 6
    assert [place.holder for place in places] == [None] * 3
