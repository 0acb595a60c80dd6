"""Maps each harness name to its module, whose `run` function is a `Harness`."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from omnigent.core.text import Json
from runners.harnesses import recovery
from runners.harnesses.base import Harness, ModelError, Request
from sessions_app.agents.spec import Executor
from sessions_app.providers import prices

MODULES = {
    "openai-agents": "models.responses",
    "open-responses": "models.responses",
    "anthropic": "models.messages",
    "scripted": "scripted",
    "claude-sdk": "programs.claude",
    "codex": "programs.codex",
    "acp": "programs.acp",
}
# The module that a harness needs, and the package that provides it.
EXTRAS = {
    "claude-sdk": ("claude_agent_sdk", "claude-agent-sdk"),
    "codex": ("codex_cli_bin", "openai-codex"),
}


def harness_for(executor: Executor) -> Harness:
    return _load(executor).run


def request_body(request: Request) -> Json | None:
    """Returns the JSON that the harness would post, or None if it calls no model API itself."""
    build = getattr(_load(request.executor), "request_body", None)
    return build(recovery.without_refused(request)) if build else None


def _load(executor: Executor) -> ModuleType:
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
    if module == "models.responses" and not executor.use_responses:
        module = "models.chat"
    return import_module(f"runners.harnesses.{module}")


def available() -> list[str]:
    return list(filter(_installed, MODULES))


def runs_program(executor: Executor) -> bool:
    return (_module(executor) or "").startswith("programs.")


def preload() -> None:
    """Do the slow imports that most turns need, before the first turn."""
    from runners.harnesses.models import transport

    executor = Executor(harness="openai-agents")
    harness_for(executor)
    transport.http_client(False)
    prices.has_price(executor, "gpt-5.4")


def _module(executor: Executor) -> str | None:
    return MODULES.get(executor.harness.partition(":")[0])  # `acp:goose` is `acp` with a label.


def _installed(harness: str) -> bool:
    return harness not in EXTRAS or find_spec(EXTRAS[harness][0]) is not None
