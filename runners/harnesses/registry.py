"""Which module drives which harness. Each has a `run` that is a `Harness`."""

from importlib import import_module
from importlib.util import find_spec

from runners.harnesses.base import Harness, ModelError
from sessions_app import prices
from sessions_app.agents.spec import Executor

MODULES = {
    "openai-agents": "responses",
    "open-responses": "responses",
    "anthropic": "messages",
    "scripted": "scripted",
    "claude-sdk": "programs.claude",
    "codex": "programs.codex",
    "acp": "programs.acp",
}
# The module that a harness needs, and the package that brings it.
EXTRAS = {
    "claude-sdk": ("claude_agent_sdk", "claude-agent-sdk"),
    "codex": ("codex_cli_bin", "openai-codex"),
}


def harness_for(executor: Executor) -> Harness:
    module = _module(executor)
    if module is None:
        raise ModelError(
            "harness_not_configured",
            f"This server cannot run the harness {executor.harness!r}. "
            f"Set executor.harness to one of: {', '.join(available())}.",
        )
    if not _installed(executor.harness):
        raise ModelError(
            "harness_not_configured",
            f"The harness {executor.harness!r} is not installed. With the server's own pip, run: "
            f"pip install {EXTRAS[executor.harness][1]}",
        )
    if module == "responses" and not executor.use_responses:
        module = "chat"
    return import_module(f"runners.harnesses.{module}").run


def available() -> list[str]:
    return list(filter(_installed, MODULES))


def runs_program(executor: Executor) -> bool:
    return (_module(executor) or "").startswith("programs.")


def preload() -> None:
    """Do ahead of the first turn the slow imports that most turns need."""
    from runners.harnesses import wire

    executor = Executor(harness="openai-agents")
    harness_for(executor)
    wire.preload()
    prices.has_price(executor, "gpt-5")


def _module(executor: Executor) -> str | None:
    return MODULES.get(executor.harness.partition(":")[0])  # `acp:goose` is `acp` with a label.


def _installed(harness: str) -> bool:
    return harness not in EXTRAS or find_spec(EXTRAS[harness][0]) is not None
