"""The keys of an executor that decide what a call costs, or how it is counted."""

from collections.abc import Iterator
from typing import Any

from sessions_app.agents.spec import AgentSpec, Executor, Price

# These choose a dearer rate, another model or a paid tool, or turn off the report of usage.
OPTIONS = (
    *("service_tier", "speed", "inference_geo", "models", "tools", "web_search_options"),
    *("stream_options", "background"),  # A background answer is finished even after an interrupt.
)


def admin_only_keys(executor: Executor) -> list[str]:
    """Those that it sets. On the server's keys, they count only in an admin's file."""
    options = [f"the model option {name}" for name in OPTIONS if name in executor.options]
    return ["executor.price", *options] if executor.price else options


def without_admin_only_keys(executor: Executor) -> dict[str, Any]:
    """Returns the changes for `model_copy`."""
    options = {name: value for name, value in executor.options.items() if name not in OPTIONS}
    return {"price": None, "options": options}


def models_priced_at(
    price: Price, agent: AgentSpec, parent: Executor | None = None
) -> Iterator[str | None]:
    """The models that a file gives this price. None is for a program that picks its own."""
    executors = [own := agent.executor.with_model_of(parent)]
    if agent.subtasks and agent.subtasks.executor:
        executors.append(agent.subtasks.executor.with_model_of(own))
    for executor in executors:
        if executor.price == price:
            for model in (executor.model, *executor.fallback_models):
                yield model
                yield model and model.removeprefix("anthropic/")  # As Claude Code sends it.
    for sub_agent in agent.sub_agents:
        yield from models_priced_at(price, sub_agent, own)
