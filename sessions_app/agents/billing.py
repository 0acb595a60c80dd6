"""The keys of an executor that decide what a call costs, or how it is counted."""

from typing import Any

from sessions_app.agents.spec import Executor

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
