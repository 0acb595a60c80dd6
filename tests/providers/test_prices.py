import re
from pathlib import Path

import pytest

from sessions_app.agents.spec import Executor, Price
from sessions_app.models.usage import TokenUsage
from sessions_app.providers.prices import context_window, has_price, priced
from tests.support.processes import ROOT

PLAIN = Executor(harness="openai-agents")


def cost(executor, model):
    return priced(executor, TokenUsage("", model, 1000, 100, 500, 200)).cost_usd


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


@pytest.mark.parametrize(
    ("variable", "provider"),
    [("OPENAI_BASE_URL", None), ("OMNIGENT_PROVIDER_FAST_BASE_URL", "fast")],
)
def test_the_price_is_that_of_the_address_in_use(monkeypatch, variable, provider):
    groq, model = "https://api.groq.com/openai/v1", "openai/gpt-oss-120b"
    executor, makers = PLAIN.model_copy(update={"provider": provider}), cost(PLAIN, "gpt-5.4")

    monkeypatch.setenv(variable, groq)
    assert cost(executor, model) == cost(PLAIN.model_copy(update={"base_url": groq}), model) > 0

    monkeypatch.setenv(variable, "http://127.0.0.1:4000/v1")
    assert cost(executor, "gpt-5.4") == makers


def test_no_model_that_we_name_is_retired_or_unpriced():
    """Each vendor's SDK lists the models that have a shutdown date."""
    from anthropic.resources.messages import messages
    from openai.types.shared import chat_model

    notices = Path(chat_model.__file__).read_text().partition("Deprecated values")[2]
    retired = {*re.findall(r'"([\w.-]+)"', notices), *messages.DEPRECATED_MODELS}
    named = {"claude-opus-5-6"}  # Claude Code's default.
    for folder in ("docs", "examples", "omnigent", "sessions_app", "templates"):
        for path in (ROOT / "README.md", *(ROOT / folder).rglob("*")):
            if path.suffix in (".md", ".yaml", ".py", ".html"):
                named.update(
                    re.findall(r"models?: \[?((?:gpt|claude)-[\w.-]*\w)", path.read_text())
                )

    assert "gpt-5" in retired
    assert "gpt-5.4" in named
    assert named & retired == set()
    assert [model for model in named if not has_price(PLAIN, model)] == []


@pytest.mark.parametrize(
    ("model", "cost_usd", "estimated"),
    [
        ("gpt-5.4", 1.02, False),
        ("gemini-2.5-pro", 1.07, False),
        ("sonar-pro", 1.02, True),  # The list has only a fee for each request.
        ("unlisted", 1.02, True),
    ],
)
def test_searches_are_added_to_a_given_price(model, cost_usd, estimated):
    executor = Executor(harness="openai-agents", price={"input": 1, "output": 1})

    spend = priced(executor, TokenUsage("", model, 10**6), web_searches=2)

    assert (spend.cost_usd, spend.estimated) == (pytest.approx(cost_usd), estimated)


def test_a_search_does_not_make_unpriced_tokens_look_free():
    assert priced(PLAIN, TokenUsage("", "unlisted", 1000), web_searches=1).cost_usd is None
