"""Recorded cost is what the provider bills, as far as it reports that."""

import pytest

from runners.harnesses.base import ModelError
from tests.support.asking import ask, executor
from tests.support.model import Reply

PRICE = {"input": 1, "output": 10}


@pytest.mark.parametrize("wire", ["chat", "responses"])
@pytest.mark.parametrize(("total", "output"), [(9200, 8200), (1200, 200), (5, 200), ("x", 200)])
def test_what_only_the_total_has_is_output(model, wire, total, output):
    model.script("m", Reply("OK.", usage=(1000, 200), more_usage={"total_tokens": total}))
    usage = ask(executor(wire, model.url, price=PRICE)).usage
    assert usage.output_tokens == output
    assert usage.cost_usd == pytest.approx((1000 + output * 10) / 1e6)


@pytest.mark.parametrize(
    ("provider", "reported", "cost"),
    [
        ("openrouter", {"cost": 0.25}, 0.25),
        (
            "openrouter",
            {"cost": 0.5, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}},
            2.5,
        ),
        ("openrouter", {"cost": -1}, None),
        ("other", {"cost": 0.25}, None),
    ],
)
def test_openrouters_own_figure_is_used(model, monkeypatch, provider, reported, cost):
    monkeypatch.setenv(f"OMNIGENT_PROVIDER_{provider.upper()}_BASE_URL", model.url)
    model.script("m", Reply("OK.", more_usage=reported))
    assert ask(executor("chat", None, provider=provider)).usage.cost_usd == cost


def test_searches_and_the_hour_long_cache_are_paid_for(model):
    more = {
        "server_tool_use": {"web_search_requests": 3},
        "cache_creation_input_tokens": 1000,
        "cache_creation": {"ephemeral_1h_input_tokens": 1000},
    }
    model.script("claude-sonnet-4-6", Reply("OK.", usage=(0, 0), more_usage=more))
    usage = ask(executor("anthropic", model.url, model="claude-sonnet-4-6")).usage
    assert usage.cost_usd == pytest.approx(3 * 0.01 + 1000 * 6 / 1e6 + 15 / 1e6)


@pytest.mark.parametrize(("cut_attempts", "outcome"), [(1, "idle"), (3, "failed")])
def test_an_attempt_that_fails_after_reporting_usage_is_counted(api, actor, cut_attempts, outcome):
    agent = actor(executor={"harness": "anthropic"})
    agent.says(*[Reply("Half", usage=(1000, 5), cut=True)] * cut_attempts)
    session = api.start(agent.says(Reply("Whole.", usage=(7, 5))).file)

    session.send("Go.")

    used = session.settled(outcome)["usage_by_model"][agent.model_name]
    assert used["input_tokens"] == (1007 if outcome == "idle" else 3000)


def test_a_stream_that_breaks_is_billed_for_the_arguments_so_far(api, actor):
    opening = {"type": "message_start", "message": {"usage": {"input_tokens": 50}}}
    block = {"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use"}}
    piece = {"type": "content_block_delta", "index": 0, "delta": {"partial_json": "four" * 1000}}
    agent = actor(executor={"harness": "anthropic"})
    agent.says(Reply(events=[opening, block, piece], cut=True), Reply("Whole.", usage=(7, 5)))
    session = api.start(agent.file)

    session.ask("Go.")

    assert session.get()["usage_by_model"][agent.model_name]["output_tokens"] == 1005


def test_a_stream_that_breaks_is_billed_for_output_that_it_had_not_counted_yet(api, actor):
    agent = actor(executor={"harness": "anthropic"})
    agent.says(Reply("four" * 1000, usage=(50, 0), cut=True), Reply("Whole.", usage=(7, 5)))
    session = api.start(agent.file)

    session.ask("Go.")

    used = session.get()["usage_by_model"][agent.model_name]
    assert (used["input_tokens"], used["output_tokens"]) == (57, 1005)


@pytest.mark.parametrize(
    "reply",
    [
        Reply("Slow down.", status=429, details={"error_code": "enforced_spend_limit_reached"}),
        Reply("You have reached your specified API usage limits.", status=400),
        Reply("You have reached your specified workspace API usage limits.", status=400),
        Reply("No.", status=429, code="project_spend_limit_exceeded"),
        Reply("No.", status=429, code="credit_balance_exhausted"),
    ],
)
def test_a_spending_limit_is_not_retried(model, wire, reply):
    model.script("m", reply)
    with pytest.raises(ModelError) as caught:
        ask(executor(wire, model.url))
    assert caught.value.code == "insufficient_quota"
