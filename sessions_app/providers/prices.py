"""What a model costs and how much it can read, from the agent file or the bundled price list."""

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

from sessions_app.agents.spec import Executor, Price
from sessions_app.models.usage import TokenUsage
from sessions_app.providers import environment
from sessions_app.providers.resolved import ResolvedExecutor

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

DEFAULT_CONTEXT_WINDOW = 128_000


def priced(
    executor: Executor, spend: TokenUsage, *, cache_write_1h: int = 0, web_searches: int = 0
) -> TokenUsage:
    """`spend` with its cost in US dollars, which stays None for a model with no price."""
    spend = replace(spend, server_pays=server_pays(executor))
    if price := given_price(executor, spend.model):
        return replace(spend, cost_usd=_at(price, spend))
    if executor.harness == "scripted":
        return replace(spend, cost_usd=0.0)
    if listed := _listed(spend.model, executor.provider, _address(executor)):
        from genai_prices import Usage

        provider, model = listed
        usage = Usage(
            input_tokens=max(
                spend.input_tokens, spend.cache_read_tokens + spend.cache_write_tokens
            ),
            output_tokens=spend.output_tokens,
            cache_read_tokens=spend.cache_read_tokens,
            cache_write_tokens=spend.cache_write_tokens,
            cache_write_1h_tokens=min(cache_write_1h, spend.cache_write_tokens),
            web_searches=web_searches,
        )
        return replace(spend, cost_usd=float(model.calc_price(usage, provider).total_price))
    return spend


def given_price(executor: Executor, model: str) -> Price | None:
    """The price that comes before the bundled list, if there is one."""
    return executor.price_of(model) if isinstance(executor, ResolvedExecutor) else executor.price


def server_pays(executor: Executor) -> bool:
    """False for a user's own key, and for what calls no model here, such as an import."""
    if not isinstance(executor, ResolvedExecutor) or executor.harness == "scripted":
        return False
    return executor.key_owner_id is None


def has_price(executor: Executor, model: str) -> bool:
    return priced(executor, TokenUsage("", model)).cost_usd is not None


def context_window(executor: Executor, model: str) -> int:
    if executor.context_window:
        return executor.context_window
    listed = _listed(model, executor.provider, _address(executor))
    return (listed and listed[1].context_window) or DEFAULT_CONTEXT_WINDOW


def _address(executor: Executor) -> str | None:
    """The address that the model is called at, unless that is its vendor's own."""
    variables = environment.of_executor(executor, environment.vendor_of(executor) or "openai")
    return executor.base_url or variables.base_url or None


def _at(price: Price, spend: TokenUsage) -> float:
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
