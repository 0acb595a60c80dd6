"""An executor whose provider has been looked up, which is what a model call needs."""

from sessions_app.agents.spec import Executor, Price


class ResolvedExecutor(Executor):
    provider_name: str | None = None  # None if the agent file has its own key or address.
    provider_id: str | None = None  # None also for a provider from the environment with no row.
    key_owner_id: int | None = None  # Whose key pays. None means the server's.
    prices: dict[str, Price] = {}  # The provider's own, by model or "*".
    is_rate_limited: bool = False
    # For a stored provider, whose `base_url` and `api_key` owe nothing to the environment.
    is_stored: bool = False
    may_be_private: bool = False  # Its address was set by an admin.
    has_web_search: bool = True
    price_is_for_named_models: bool = False  # An admin's price, in a session that is not theirs.

    def with_model(self, model: str | None) -> "ResolvedExecutor":
        """For a model that a session or a message chooses."""
        is_named = model in (self.model, *self.fallback_models)
        price = None if self.price_is_for_named_models and not is_named else self.price
        return self.model_copy(update={"model": model, "price": price})
