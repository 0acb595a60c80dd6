"""The price in an installed agent covers the models that its file names, wherever they run."""

import pytest

from sessions_app import catalog
from sessions_app.accounts import users
from sessions_app.lifecycle import sessions
from sessions_app.models.usage import TokenUsage
from sessions_app.policies.checker import PolicyChecker
from sessions_app.providers import editing, prices, resolution
from tests.agents.writing import child, single

pytestmark = pytest.mark.django_db

PRICE = {"input": 7, "output": 7}


@pytest.fixture(autouse=True)
def _providers():
    editing.create(users.admin(), "openai-lab", api="responses", api_key="k", default_model="usual")


def installed(executor, **keys):
    auth = {"auth": {"type": "provider", "name": "openai-lab"}}
    return catalog.install(single(executor=auth | {"price": PRICE} | executor, **keys))


def resolved(agent, executor):
    return resolution.resolve(executor, agent, users.user_named("ann").pk)


def cost(executor, model):
    return prices.priced(executor, TokenUsage("", model, 10**6)).cost_usd


def test_it_covers_a_sub_agent_that_inherits_the_model_and_not_its_siblings_model():
    dear = child(executor={"model": "dear", "price": {"input": 70, "output": 70}})
    agent = installed({"harness": "openai-agents", "model": "own"}, tools={"a": child(), "b": dear})
    spec = agent.definition().spec
    inheriting = resolved(agent, spec.sub_agent("a").executor.with_endpoint_of(spec.executor))

    assert cost(inheriting.with_model("own"), "own") == 7
    assert cost(inheriting.with_model("dear"), "dear") is None


@pytest.mark.parametrize(("chosen", "expected"), [("default", 7), ("usual", 7), ("dear", None)])
def test_with_the_default_harness_it_covers_only_the_default_model(chosen, expected):
    agent = installed({"harness": "default"})

    executor = resolved(
        agent, agent.definition().spec.executor.model_copy(update={"model": chosen})
    )

    assert cost(executor, executor.model) == expected


def test_it_does_not_cover_another_model_that_a_program_asks_for():
    agent = installed({"harness": "codex", "model": "own"})

    executor = resolved(agent, agent.definition().spec.executor)

    assert cost(executor, "own") == 7
    assert cost(executor.model_copy(update={"model": "dear"}), "dear") is None


def test_with_no_model_it_covers_the_programs_choice_and_not_the_users():
    agent = installed({"harness": "codex"})

    executor = resolved(agent, agent.definition().spec.executor)

    assert cost(executor, "own") == 7
    assert cost(executor.with_model("dear"), "dear") is None


def test_a_cost_policy_reads_the_price_at_the_provider_of_the_chosen_model():
    editing.create(users.admin(), "other", api="responses", api_key="k", prices={"rare": PRICE})
    budget = {
        "handler": "omnigent.policies.builtins.cost.cost_budget",
        "factory_params": {"max_cost_usd": 1},
    }
    agent = catalog.install(single(executor={"harness": "default"}, policies={"budget": budget}))
    checker = PolicyChecker.of(sessions.create(users.user_named("ann"), agent))

    assert checker.cost_denial("rare") is None
    assert "needs the price of odd" in checker.cost_denial("odd")
