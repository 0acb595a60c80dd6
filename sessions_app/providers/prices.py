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
DEFAULT_SEARCH_USD = 0.01  # What OpenAI and Anthropic charge for one web search.


def priced(
    executor: Executor, spend: TokenUsage, *, cache_write_1h: int = 0, web_searches: int = 0
) -> TokenUsage:
    """`spend` with its cost in US dollars, which stays None for a model with no price."""
    cost, estimated = _token_cost(executor, spend, cache_write_1h), spend.estimated
    has_tokens = spend.input_tokens or spend.output_tokens
    if web_searches and (cost is not None or not has_tokens):
        each = _listed_search_cost(executor, spend.model)
        cost = (cost or 0) + web_searches * (each or DEFAULT_SEARCH_USD)
        estimated = estimated or not each
    return replace(spend, cost_usd=cost, estimated=estimated, server_pays=server_pays(executor))


def _token_cost(executor: Executor, spend: TokenUsage, cache_write_1h: int) -> float | None:
    if price := given_price(executor, spend.model):
        return _at(price, spend)
    if executor.harness == "scripted":
        return 0.0
    return _listed_cost(
        executor,
        spend.model,
        input_tokens=max(spend.input_tokens, spend.cache_read_tokens + spend.cache_write_tokens),
        output_tokens=spend.output_tokens,
        cache_read_tokens=spend.cache_read_tokens,
        cache_write_tokens=spend.cache_write_tokens,
        cache_write_1h_tokens=min(cache_write_1h, spend.cache_write_tokens),
    )


def _listed_search_cost(executor: Executor, model: str) -> float:
    """Of one search, without any fee for the request. Zero if the list has no such price."""
    none, one = (_listed_cost(executor, model, web_searches=count) or 0 for count in (0, 1))
    return one - none


def _listed_cost(executor: Executor, model: str, **counts: int) -> float | None:
    if not (listed := _listed(model, executor.provider, _address(executor))):
        return None
    from genai_prices import Usage

    provider, entry = listed
    return float(entry.calc_price(Usage(**counts), provider).total_price)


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
