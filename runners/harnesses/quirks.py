"""How providers and models differ from one another, as data.

A rule applies if the server's host or provider name, and the model's name, match its patterns.
Later rules override earlier ones. Local servers and gateways cannot be recognized, so the defaults
are what the strictest of them accept. docs/reference/models.md gives the source of each rule.
"""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple, get_args

from omnigent.core.text import Json
from sessions_app.agents.spec import Effort

EFFORTS: tuple[str, ...] = get_args(Effort)  # In ascending order.


@dataclass(frozen=True)
class Quirks:
    # Every API.
    call_id: str = r".+"  # An id that does not match this pattern is replaced in the request.
    argument_name: str = r"(?s).*"  # A tool with an argument that does not match is left out.
    max_tools: int | None = None
    efforts: tuple[str, ...] | None = None  # The levels of reasoning effort, if they are known.
    leaks_markup: bool = True  # Its text may hold reasoning or tool calls that were not parsed.
    reports_cost: bool = False  # `usage.cost` is the bill, in US dollars.
    # Chat Completions.
    token_limit: str = "max_tokens"
    stream_options: bool = True
    prompt_cache_key: bool = False
    cache_control: bool = False
    user_may_follow_tool: bool = False
    call_defaults: Json | None = None  # Required of the first call of an answer.
    caller_defaults: Json | None = None  # Required of an assistant message that has calls.
    # Responses.
    always_reasons: bool = False
    phases: bool = False  # It must be told which of its messages were final answers.
    instructions_as_input: bool = False  # Top-level `instructions` would never be cached.
    # Anthropic's Messages.
    default_max_tokens: int = 8192
    top_effort_max_tokens: int | None = None  # The default at `xhigh` and `max`.
    thinking_budget: bool = False  # It takes a budget of tokens, and no effort.

    def effort(self, wanted: str | None) -> str | None:
        """Returns the nearest level that the model has, preferring the higher of two."""
        if wanted is None:
            return None
        known = EFFORTS[:-1] if self.efforts is None else self.efforts  # No API has `ultra`.
        distance = {level: abs(EFFORTS.index(level) - EFFORTS.index(wanted)) for level in known}
        return min(reversed(known), key=distance.__getitem__, default=None)


class Rule(NamedTuple):
    server: str
    model: str
    quirks: dict[str, Any]


def _rule(server: str = "", model: str = "", **quirks: Any) -> Rule:
    return Rule(server, model, quirks)


def _levels(names: str) -> tuple[str, ...]:
    return tuple(names.split())


OPENAI = r"^openai$|(^|\.)api\.openai\.com$"
AZURE = r"^azure$|\.azure\.com$"
DEEPSEEK = r"^deepseek$|^api\.deepseek\.com$"
MISTRAL = r"^mistral$|\.mistral\.ai$"
OPENROUTER = r"^openrouter$|(^|\.)openrouter\.ai$"
ANTHROPIC_IDS = r"[A-Za-z0-9_-]+"
NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}

RULES = (
    # OpenAI.
    _rule(f"{OPENAI}|{AZURE}", token_limit="max_completion_tokens", user_may_follow_tool=True),
    _rule(f"{OPENAI}|{AZURE}", call_id=r".{1,40}", max_tools=128),
    _rule(OPENAI, prompt_cache_key=True),
    _rule(model=r"\b(o\d|gpt-\d)", call_id=r".{1,40}", leaks_markup=False),
    _rule(model=r"\bgpt-[34]", efforts=()),
    _rule(model=r"\b(o\d|gpt-[5-9])", always_reasons=True),
    _rule(model=r"\b(o\d|gpt-oss)", efforts=_levels("low medium high")),
    _rule(model=r"\bgpt-5", efforts=_levels("minimal low medium high")),
    _rule(model=r"\bgpt-5\.1", efforts=_levels("none low medium high")),
    _rule(model=r"\bgpt-5\.[2-5]", efforts=_levels("none low medium high xhigh")),
    _rule(model=r"\bgpt-[6-9]", efforts=_levels("low medium high xhigh max")),
    _rule(
        model=r"\bgpt-(5\.6|6-sol|6-luna|6\.1-terra)",
        efforts=_levels("none low medium high xhigh max"),
    ),
    _rule(model=r"\bgpt-5-pro", efforts=("high",)),
    _rule(model=r"\bgpt-5\.[2-5]-pro", efforts=_levels("medium high xhigh")),
    _rule(model=r"^gpt-(5\.[3-9]|[6-9])", phases=True),
    _rule(model=r"^gpt-(6\.[2-9]|[7-9])", instructions_as_input=True),
    # Anthropic.
    _rule(
        model="claude",
        call_id=ANTHROPIC_IDS,
        argument_name=r"[A-Za-z0-9_.-]{1,64}",
        efforts=_levels("none low medium high xhigh max"),
        leaks_markup=False,
    ),
    _rule(model=r"claude-[a-z]", default_max_tokens=32_000, top_effort_max_tokens=64_000),
    _rule(model=r"claude-[a-z]+-4[-.]6", efforts=_levels("none low medium high max")),
    _rule(
        model=r"claude-3|claude-[a-z]+-4(-[015])?(?![-.]?[6-9])",
        thinking_budget=True,
        top_effort_max_tokens=None,
    ),
    # Gemini's compatible endpoint.
    _rule(model=r"\bgemini-2", efforts=_levels("none minimal low medium high")),
    _rule(
        model=r"\bgemini-(?![12])",
        efforts=_levels("minimal low medium high"),
        call_defaults={"extra_content": NO_SIGNATURE},
    ),
    # DeepSeek. Other hosts of its open models refuse `reasoning_content`.
    _rule(DEEPSEEK, caller_defaults={"reasoning_content": ""}, max_tools=128),
    _rule(model=r"^deepseek-(chat|reasoner|flash|v4)", caller_defaults={"reasoning_content": ""}),
    # Mistral. The chat templates of its open models check ids too.
    _rule(MISTRAL, call_id=r"[A-Za-z0-9]{9}", stream_options=False, efforts=("none", "high")),
    _rule(model=r"(mis|mix|minis|magis|codes|devs|pix)tral", call_id=r"[A-Za-z0-9]{9}"),
    # OpenRouter, which maps efforts and supplies thought signatures itself.
    _rule(OPENROUTER, reports_cost=True, efforts=None, call_defaults=None),
    _rule(OPENROUTER, r"^~?anthropic/", cache_control=True),
)


@lru_cache(maxsize=1024)
def quirks_for(model: str | None, *server_names: str) -> Quirks:
    """`server_names` are the host that is called and the name of its provider."""
    quirks, names = Quirks(), server_names or ("",)
    for rule in RULES:
        is_server = any(re.search(rule.server, name, re.IGNORECASE) for name in names)
        if is_server and re.search(rule.model, model or "", re.IGNORECASE):
            quirks = replace(quirks, **rule.quirks)
    return quirks
