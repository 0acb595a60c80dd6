"""Parses the `executor` and `llm` blocks: harness, model, credentials and script."""

import re
import shlex
from typing import Any
from urllib.parse import urlsplit

from sessions_app.agents.document import Node
from sessions_app.agents.section import Section
from sessions_app.agents.spec import (
    SHARING_MODELS,
    Executor,
    Price,
    Retry,
    ScriptedCall,
    ScriptedStep,
)

DEFAULT = "default"  # As a harness, and then as a model: whatever the server's default is.
MODEL_LOOPS = ("openai-agents", "open-responses", "anthropic", DEFAULT)
RUNNABLE = (*MODEL_LOOPS, "claude-sdk", "codex", "acp", "scripted")

_TERMINALS = (
    *("claude", "codex", "cursor", "pi", "antigravity", "devin"),
    *("goose", "hermes", "kimi", "kiro", "opencode", "qwen"),
)
_HARNESSES = {
    *RUNNABLE,
    *("cursor", "pi", "antigravity", "copilot", "kimi", "hermes"),
    *("goose", "qwen", "grok", "jcode", "devin", "devin-acp"),
    *(f"{vendor}-native" for vendor in _TERMINALS),
}
_ALIASES = {
    "openai-agents-sdk": "openai-agents",
    "claude": "claude-sdk",
    "agy": "antigravity",
    "google-antigravity": "antigravity",
    "github-copilot": "copilot",
    "kimi-code": "kimi",
    "qwen-code": "qwen",
    "grok-build": "grok",
    "opencode": "opencode-native",
    "agy-native": "antigravity-native",
    "native-agy": "antigravity-native",
    **{f"native-{vendor}": f"{vendor}-native" for vendor in _TERMINALS},
}
_TYPES = {"claude_sdk": "claude-sdk", "agents_sdk": "openai-agents"}
_MODEL_PREFIXES = {
    "openai-agents": ("gpt-", "openai/gpt-", "databricks-gpt-", "xai/grok-"),
    "claude-sdk": ("anthropic/claude-", "databricks-claude-"),
}
_SETTINGS = ("model", "reasoning_effort", "context_window", "fallback_models", "use_responses")


def read_executor(agent: Section, parent: Executor | None, *, bundle: bool) -> Executor:
    """Parses an agent's executor. `parent` is its parent's, with any inherited model filled in."""
    if isinstance(agent.peek("executor"), str):
        empty = Section(agent.source, agent.file, Node(None), (*agent.path, "executor"))
        return _with_defaults(empty, {"model": agent.get("executor")}, parent, bundle)
    block = agent.section("executor")
    if bundle:
        kind = block.choice("type", ("omnigent", *_TYPES), "omnigent")
        values = _llm(agent.section("llm")) if agent.has("llm") else {}
        values |= {"harness": _TYPES[kind]} if kind in _TYPES else {}
        places = [block, block.section("config")]
    else:
        for key in ("type", "config"):
            if block.has(key):
                raise block.refusal(key, "belongs in a bundle; here, write executor.harness")
        values, places = {}, [block]
    for place in places:
        values |= _settings(place, values) | _program(place)
        place.warn_if_set("profile", "timeout")
    return _with_defaults(block, values, parent, bundle)


def read_url(section: Section, key: str) -> str | None:
    """Parses an HTTP URL. One that starts with an unexpanded variable is returned as written."""
    url = section.get(key)
    if url is None or url.startswith("$"):
        return url
    try:
        parts = urlsplit(url := url.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or re.search(r"[\s\\]", url):
        raise section.refusal(key, "must be an http:// or https:// address")
    return url


def _with_defaults(block: Section, values: dict, parent: Executor | None, bundle: bool) -> Executor:
    """Fills in the default harness, and checks that a harness which needs a model has one."""
    if "harness" not in values and parent:
        values = {"harness": parent.harness, "command": parent.command} | values
    for harness, prefixes in _MODEL_PREFIXES.items():
        if not bundle and values.get("model", "").startswith(prefixes):
            values.setdefault("harness", harness)
    if "harness" not in values:
        key = ("config", "harness") if bundle else ("harness",)
        raise block.refusal(key, f"is missing; name one, such as {', '.join(MODEL_LOOPS)}")
    harness = values["harness"]
    if harness == DEFAULT:
        _use_default_model(block, values, parent)
    if harness == "scripted":
        values.setdefault("model", "scripted")
    elif values.pop("script", None):
        block.warn("script", "has no effect unless the harness is scripted")
    if harness in MODEL_LOOPS and "model" not in values and not _inherits_model(parent, harness):
        raise block.refusal("model", "is missing")
    return Executor(**values)


def _use_default_model(block: Section, values: dict, parent: Executor | None) -> None:
    if values.get("api_key") or values.get("base_url"):
        raise block.refusal("harness", "cannot be default if the agent has its own key or address")
    if not _inherits_model(parent, DEFAULT):
        values.setdefault("model", DEFAULT)


def _inherits_model(parent: Executor | None, harness: str) -> bool:
    if parent is None or parent.model is None:
        return False
    return any({parent.harness, harness} <= family for family in SHARING_MODELS)


def _llm(llm: Section) -> dict[str, Any]:
    """Parses a bundle's older `llm` block. Its unknown keys are passed to the model as options."""
    values = _settings(llm, {})
    if timeout := llm.fields(Retry, timeout_per_request_s="request_timeout"):
        values["retry"] = values.get("retry", Retry()).model_copy(update=timeout)
    llm.warn_if_set("profile")
    return values | {"options": llm.rest() | values.get("options", {})}


def _settings(block: Section, earlier: dict[str, Any]) -> dict[str, Any]:
    values = block.fields(Executor, *_SETTINGS) | _credentials(block)
    if block.has("extra"):
        extra = block.section("extra")
        values = extra.fields(Executor, "reasoning_effort") | values
        values["options"] = earlier.get("options", {}) | extra.rest()
    if block.has("price"):
        values["price"] = block.section("price").build(Price)
    if block.has("retry"):
        values["retry"] = block.section("retry").build(Retry)
    return values


def _credentials(block: Section) -> dict[str, Any]:
    """All three fields come from one block, so that a key is never sent to another block's URL."""
    unset = {"api_key": None, "base_url": None, "provider": None}
    if block.has("auth"):
        block.warn_if_set("connection", remark="is ignored, because auth is given")
        auth = block.section("auth")
        kind = auth.choice("type", ("api_key", "provider", "databricks"), "api_key")
        if kind != "api_key":
            return unset | {"provider": auth.require("name" if kind == "provider" else "profile")}
        auth.require("api_key")
    elif block.has("connection"):
        auth = block.section("connection")
    else:
        return {}
    key = auth.get("api_key", str, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise auth.refusal("api_key", "must be one line of ASCII text")
    return unset | {"api_key": key or None, "base_url": read_url(auth, "base_url")}


def _program(block: Section) -> dict[str, Any]:
    values = block.fields(Executor, "max_iterations", "max_repeated_errors")
    if block.has("harness"):
        values["harness"] = _harness(block, "harness", block.get("harness"))
    if names := block.strings("allowed_harnesses"):
        values["allowed_harnesses"] = [_harness(block, "allowed_harnesses", n) for n in names]
    if isinstance(block.peek("command"), str):
        try:
            values["command"] = shlex.split(block.get("command"))
        except ValueError:
            raise block.refusal("command", "has a quote that is not closed") from None
    else:
        values |= block.fields(Executor, "command")
    if steps := block.items("script"):
        values["script"] = [
            _step(block.section("script", index)) if step.text is None else {"say": step.text}
            for index, step in enumerate(steps)
        ]
    return values


def harness_name(written: str) -> str:
    name = written.strip().lower()
    return _ALIASES.get(name, name)


def _harness(block: Section, key: str, written: str) -> str:
    name = harness_name(written)
    if name in RUNNABLE or re.fullmatch(r"acp:[a-z0-9_.-]{1,60}", name):
        return name
    advice = f"try one of {', '.join(RUNNABLE)}"
    if name not in _HARNESSES:
        raise block.refusal(key, f"names the unknown harness {written[:60]!r}; {advice}")
    block.warn(key, f"names {name}, which this server cannot run, so its turns fail; {advice}")
    return name


def _step(step: Section) -> ScriptedStep:
    count = len(step.items("calls"))
    calls = [step.section("calls", index).build(ScriptedCall) for index in range(count)]
    return step.build(ScriptedStep, calls=calls)
