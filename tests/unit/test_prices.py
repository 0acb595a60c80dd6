import pytest

from sessions_app.agents.spec import Executor, Price
from sessions_app.prices import context_window, has_price, priced
from sessions_app.spend import Spend

PLAIN = Executor(harness="openai-agents")


def cost(executor, model):
    return priced(executor, Spend("", model, 1000, 100, 500, 200)).cost_usd


@pytest.mark.parametrize("model", ["claude-haiku-4-5", "anthropic/claude-haiku-4-5-20251001"])
def test_each_kind_of_token_has_its_listed_price(model):
    assert cost(PLAIN, model) == pytest.approx((300 * 1 + 100 * 5 + 500 * 0.1 + 200 * 1.25) / 1e6)
    assert context_window(PLAIN, model) == 200_000


def test_the_agent_file_wins():
    price = Price(input=2, output=10, cache_read=0)
    executor = Executor(harness="anthropic", price=price, context_window=999)
    assert cost(executor, "claude-haiku-4-5") == pytest.approx((500 * 2 + 100 * 10) / 1e6)
    assert context_window(executor, "claude-haiku-4-5") == 999
    assert has_price(executor, "home-made")


def test_an_unknown_model_has_no_cost_rather_than_a_cost_of_zero():
    assert cost(PLAIN, "home-made") is None
    assert not has_price(PLAIN, "home-made")
    assert context_window(PLAIN, "home-made") == 128_000
