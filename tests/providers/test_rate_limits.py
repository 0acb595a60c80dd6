"""A provider's limits hold across runners, and calls wait their turn without failing."""

import random
import threading
from collections import Counter
from datetime import timedelta

import pytest
from django.utils import timezone

from sessions_app.models import Provider, RateLimitTicket
from sessions_app.providers import rate_limits
from tests.support.agents import calls, send
from tests.support.api import ok
from tests.support.model import Reply
from tests.support.providers import add_provider, through
from tests.support.waiting import until


def waits(session):
    return session.wait(lambda now: now["waiting_for"])["waiting_for"]


@pytest.mark.both_modes
def test_users_take_turns_at_one_slot(api, person, model, actor):
    name, hold, order = add_provider(api, model, max_concurrency=1), threading.Event(), []
    worker = actor("worker", executor=through(name))
    worker.says(Reply("First.", hold=hold)).always(lambda _: order.append("team") or "Dug.")
    lead = actor("lead", tools={"worker": worker})
    team = api.start(lead.says(calls(*(send("worker", "Dig.") for _ in range(6)))).file)
    team.send("Go.")
    children = team.children(6)
    until(lambda: sum(bool(child.get()["waiting_for"]) for child in children) == 5)
    late = actor(executor=through(name)).says(lambda _: order.append("guest") or "Here.")
    guest = person().start(late.file)
    guest.send("Hello.")

    assert waits(guest) == f"the rate limit of {name} (1 call at once)"
    assert len(worker.requests) == 1
    hold.set()
    team.settled()
    assert guest.settled()["waiting_for"] is None
    assert order == ["guest", *["team"] * 5]
    assert len(team.notices()) == 6


def test_a_429_pauses_everyone_and_a_new_key_ends_the_pause(api, person, model, actor):
    name = add_provider(api, model)
    refusal = Reply("Slow down", status=429, headers={"Retry-After": "500"})
    first = api.start(actor(executor=through(name)).says(refusal).file)
    first.send("Go.")
    until(lambda: ok(api.get(f"/v1/providers/{name}"))["paused_until"])
    agent = actor(executor=through(name))
    second = person().start(agent.file)
    second.send("Go.")

    assert "asked for a pause" in waits(second)
    assert agent.requests == []
    ok(api.patch(f"/v1/providers/{name}", json={"api_key": "another"}))
    second.settled()
    first.event("interrupt")


def test_each_retry_counts_and_the_retries_still_end(api, model, actor):
    name = add_provider(api, model, requests_per_minute=2)
    agent = actor(executor=through(name)).always(Reply("Down", status=500))
    session = api.start(agent.file)
    with session.stream() as stream:
        session.send("Go.")

        stream.wait("response.rate_limit", waiting_for=name)
        assert "2 requests a minute" in waits(session)
        assert len(agent.requests) == 2
        ok(api.patch(f"/v1/providers/{name}", json={"requests_per_minute": 100}))
        stream.wait("response.rate_limit", waiting_for=None)
    assert session.settled("failed")["last_task_error"]["code"] == "provider_error"
    assert len(agent.requests) == 3


def test_reported_tokens_count_and_a_removed_provider_strands_nobody(api, model, actor):
    name = add_provider(api, model, tokens_per_minute=50_000)
    agent = actor(executor=through(name)).says(Reply("Long.", usage=(10, 49_900)))
    api.start(agent.file).ask("Go.")
    session = api.start(agent.file)
    session.send("Go.")

    assert "50,000 tokens a minute" in waits(session)
    ok(api.delete(f"/v1/providers/{name}"))
    assert session.settled("failed")["last_task_error"]["code"] == "harness_not_configured"


def test_an_interrupt_frees_a_slot_and_a_place_in_the_queue(api, model, actor):
    name = add_provider(api, model, max_concurrency=1)
    agent = actor(executor=through(name)).says(Reply(hold=threading.Event()), "Third.")
    first, second, third = (api.start(agent.file) for _ in range(3))
    first.send("Go.")
    agent.wait()
    for session in (second, third):
        session.send("Go.")
        waits(session)
    second.event("interrupt")
    first.event("interrupt")

    third.settled()
    assert third.texts("assistant") == ["Third."]


@pytest.mark.parametrize("mode", ["redis"])
def test_waiting_holds_no_thread_and_a_crashed_runners_slot_comes_back(own_server, model, actor):
    server = own_server(env={"OMNIGENT_RUNNER_THREADS": "2", "OMNIGENT_LEASE_SECONDS": "3"}).start()
    api = server.api()
    name = add_provider(api, model, max_concurrency=1)
    agent = actor(executor=through(name)).says(Reply(hold=threading.Event()))
    sessions = [api.start(agent.file) for _ in range(4)]
    for session in sessions:
        session.send("Go.")
        agent.wait()
    assert all(map(waits, sessions[1:]))
    assert api.start(actor().says("Not limited.").file).ask("Go.") == "Not limited."

    server.runner.stop()
    server.add_runner()
    for session in sessions:
        session.settled()
    assert len(agent.requests) == 5


@pytest.mark.django_db
@pytest.mark.parametrize("seed", range(4))
def test_no_order_of_calls_passes_a_limit_and_every_call_is_served(seed, monkeypatch):
    chance, clock = random.Random(seed), [timezone.now()]
    monkeypatch.setattr(timezone, "now", lambda: clock[0])
    monkeypatch.setattr(rate_limits, "TIMEOUT_WITHOUT_TURN", timedelta(hours=1))
    limits = dict(
        zip(
            Provider.LIMITS,
            [(2, 99, 9999), (9, 5, 9999), (9, 99, 900), (3, 8, 1500)][seed],
            strict=True,
        )
    )
    provider = Provider.objects.create(name="lab", slug="lab", **limits)
    unasked, waiting, running, arrivals, peak = 25, [], [], [], Counter()
    while unasked or waiting or running:
        clock[0] += timedelta(seconds=chance.choice([0, 0.5, 4]))
        rate_limits.sweep()
        while unasked and len(waiting) < 3 and chance.random() < 0.8:
            tokens, unasked = chance.randint(100, 400), unasked - 1
            waiting.append(rate_limits.enter(provider.id, tokens, None, holds_thread=True))
        for ticket in list(filter(rate_limits.try_start, waiting)):
            waiting.remove(ticket)
            running.append(ticket)
            arrivals.append((clock[0], ticket.tokens))
        recent = [tokens for at, tokens in arrivals if at > clock[0] - timedelta(minutes=1)]
        peak |= dict(zip(limits, (len(running), len(recent), sum(recent)), strict=True))
        assert all(peak[name] <= limit for name, limit in limits.items()), peak
        assert all(map(rate_limits.stored_state, waiting)), "a call waited for an hour"
        if running and chance.random() < 0.7:
            rate_limits.finish(running.pop(0))

    assert any(peak[name] > 0.7 * limit for name, limit in limits.items())
    clock[0] += timedelta(minutes=2)
    rate_limits.sweep()
    assert not RateLimitTicket.objects.exists()
