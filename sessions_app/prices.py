"""What a model costs and how much it can read, from the agent file or the bundled price list."""

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

from sessions_app.agents.spec import Executor, Price
from sessions_app.spend import Spend

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

DEFAULT_CONTEXT_WINDOW = 128_000


def priced(executor: Executor, spend: Spend) -> Spend:
    """`spend` with its cost in US dollars, which stays None for a model with no price."""
    if executor.price:
        return replace(spend, cost_usd=_at(executor.price, spend))
    if executor.harness == "scripted":
        return replace(spend, cost_usd=0.0)
    if listed := _listed(spend.model, executor.provider, executor.base_url):
        from genai_prices import Usage

        provider, model = listed
        usage = Usage(
            input_tokens=max(
                spend.input_tokens, spend.cache_read_tokens + spend.cache_write_tokens
            ),
            output_tokens=spend.output_tokens,
            cache_read_tokens=spend.cache_read_tokens,
            cache_write_tokens=spend.cache_write_tokens,
        )
        return replace(spend, cost_usd=float(model.calc_price(usage, provider).total_price))
    return spend


def has_price(executor: Executor, model: str) -> bool:
    return priced(executor, Spend("", model)).cost_usd is not None


def context_window(executor: Executor, model: str) -> int:
    if executor.context_window:
        return executor.context_window
    listed = _listed(model, executor.provider, executor.base_url)
    return (listed and listed[1].context_window) or DEFAULT_CONTEXT_WINDOW


def _at(price: Price, spend: Spend) -> float:
    read, written = spend.cache_read_tokens, spend.cache_write_tokens
    return (
        max(spend.input_tokens - read - written, 0) * price.input
        + read * (price.input if price.cache_read is None else price.cache_read)
        + written * (price.input if price.cache_write is None else price.cache_write)
        + spend.output_tokens * price.output
    ) / 1e6


@lru_cache(maxsize=1024)
def _listed(
    model: str, provider: str | None, url: str | None
) -> "tuple[Provider, ModelInfo] | None":
    """The price of whoever serves the model, else that of its maker."""
    from genai_prices.data_snapshot import get_snapshot

    bare = model.rpartition("/")[2]
    for name, provider_id, api_url in (
        (model, None, url),
        (model, provider, None),
        (model, None, None),
        (bare, None, None),
    ):
        with suppress(LookupError):
            return get_snapshot().find_provider_model(name, None, provider_id, api_url)
    return None
