"""What one model call used."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Spend:
    """`input_tokens` includes the cached ones. `cost_usd` is None for a model with no price."""

    provider: str
    model: str
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float | None = None
