"""Who waits for whom on PostgreSQL. A trigger holds a request still while it has its locks."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import message, ok
from tests.support.coordination import Place, Terminal
from tests.support.database import holding_writes, waiting_for_locks
from tests.support.policies import declared
from tests.support.waiting import until

AT_ONCE = {"Prefer": "respond-async"}


@pytest.fixture
def mode():
    return "postgres"


@pytest.fixture
def pool():
    with ThreadPoolExecutor() as pool:
        yield pool


def test_a_held_record_blocks_its_members_and_nobody_else(server, person, place, start, pool):
    member, stranger = person(), person()
    place.do("members", user=member.name)
    theirs, worker = Place(member, place.name, create=False), start()
    place.do("switch", worker)

    with holding_writes(server, "todo", "NEW.title = 'Held'"):
        held = pool.submit(place.todo, "Held")
        until(lambda: waiting_for_locks(server) == 1)
        behind = pool.submit(theirs.todo, "Behind")
        until(lambda: waiting_for_locks(server) == 2)

        apart = Place(stranger)
        apart.todo()
        assert Terminal(stranger, apart).denial() is None
        other, own = Place(stranger), start(stranger)
        other.do("switch", own)
        other.do("nudges", title="Go on")
        other.do("members", user=person().name)
        assert not held.done()
        assert not behind.done()

    assert {held.result(), behind.result()} == {f"todos/{it['id']}" for it in place.list("todos")}


def test_a_user_who_becomes_a_member_while_waiting_locks_the_environment(
    server, person, place, pool
):
    member = person()
    theirs = Place(member, place.name, create=False)

    with holding_writes(server, "todo", "NEW.title = 'Held'"):
        with holding_writes(server, "membership", "NOT NEW.default"):
            added = pool.submit(place.do, "members", user=member.name)
            until(lambda: waiting_for_locks(server) == 1)
            held = pool.submit(theirs.todo, "Held")
            until(lambda: waiting_for_locks(server) == 2)
        added.result()
        until(lambda: waiting_for_locks(server, "INSERT") == 1)
        behind = pool.submit(place.todo, "Behind")
        until(lambda: waiting_for_locks(server) == 2 or behind.done())
        assert not behind.done()

    assert held.result() != behind.result()


def test_two_users_cannot_take_one_name(server, person, pool):
    body = {"name": "wanted-by-both"}

    with holding_writes(server, "environment", "NEW.name = 'wanted-by-both'"):
        tries = [pool.submit(person().post, "/v1/environments", json=body) for _ in range(2)]
        until(lambda: waiting_for_locks(server) == 2)

    assert sorted(each.result().status_code for each in tries) == [201, 409]


def test_an_approval_and_a_message_with_an_approval_do_not_deadlock(own_server, actor, pool):
    """Both write the user's policy state and the record, but in opposite orders."""
    server = own_server().start()  # Its admin has spent nothing yet.
    budget = declared("cost.user_daily_cost_budget", ask_thresholds_usd=[1])
    price = {"price": {"input": 0, "output": 200_000}}  # A dollar an answer.
    agent = actor(executor=price, policies={"budget": budget})
    api = server.api()  # Only an admin's agent may call a model on loopback.
    first, second = api.start(agent.file), api.start(agent.file)
    Place(api).do("switch", first)
    Place(api).do("switch", second)
    first.ask("One")
    asks = [
        ok(api.post(f"{each.path}/events", json=message("Two"), headers=AT_ONCE))
        for each in (first, second)
    ]
    approvals = [
        {"type": "approval", "data": {"elicitation_id": ask["elicitation_id"], "action": "accept"}}
        for ask in asks
    ]
    third = api.start(agent.file)  # Its approval lets further messages through.
    ok(api.post(f"{third.path}/events", json=message("Three"), headers=AT_ONCE))
    third.resolve(third.asked())
    third.settled()

    with holding_writes(server, "userpolicystate", "true"):
        alone = pool.submit(first.post, "/events", approvals[0])
        until(lambda: waiting_for_locks(server) >= 1)
        listed = pool.submit(second.post, "/events", [message("Four"), approvals[1]])
        until(lambda: waiting_for_locks(server) >= 2)

    assert [alone.result().status_code, listed.result().status_code] == [202, 202]
