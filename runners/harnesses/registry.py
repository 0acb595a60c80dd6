"""Which module drives which harness. Each has a `run` that is a `Harness`."""

from importlib import import_module

from runners.harnesses.base import Harness, ModelError
from sessions_app import prices
from sessions_app.agents.spec import Executor

MODULES = {
    "openai-agents": "responses",
    "open-responses": "responses",
    "anthropic": "messages",
    "scripted": "scripted",
}


def harness_for(executor: Executor) -> Harness:
    module = MODULES.get(executor.harness)
    if module is None:
        raise ModelError(
            "harness_not_configured",
            f"This server cannot run the harness {executor.harness!r}. "
            f"Set executor.harness to one of: {', '.join(available())}.",
        )
    if module == "responses" and not executor.use_responses:
        module = "chat"
    return import_module(f"runners.harnesses.{module}").run


def available() -> list[str]:
    return list(MODULES)


def preload() -> None:
    """Do ahead of the first turn the slow imports that most turns need."""
    from runners.harnesses import wire

    executor = Executor(harness="openai-agents")
    harness_for(executor)
    wire.preload()
    prices.has_price(executor, "gpt-5")
