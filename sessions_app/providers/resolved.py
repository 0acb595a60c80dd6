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
    # Set if `price` is an admin's, in a session that is not theirs: the models that it covers.
    # With None among them, it covers whatever a program picks by itself.
    priced_models: frozenset[str | None] | None = None

    def price_of(self, model: str) -> Price | None:
        """The price that the provider's settings give, or else the agent file."""
        is_covered = self.priced_models is None or self.priced_models & {model, None}
        return (
            self.prices.get(model) or self.prices.get("*") or (self.price if is_covered else None)
        )

    def with_model(self, model: str | None) -> "ResolvedExecutor":
        """For a model that a session or a message chooses."""
        covered = (
            self.priced_models - {None} if model and self.priced_models else self.priced_models
        )
        return self.model_copy(update={"model": model, "priced_models": covered})
