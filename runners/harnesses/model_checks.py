"""Makes a few small real calls to a model, to find out whether an agent can rely on it."""

import secrets
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from django.utils import timezone

from omnigent.core.abort import Abort
from omnigent.core.text import cut
from runners.harnesses import retry
from runners.harnesses.base import (
    PARSER_HINT,
    TOKEN_LIMIT_OPTIONS,
    Answer,
    Entry,
    Listener,
    Message,
    ModelError,
    Request,
    SilentListener,
    ToolCall,
    ToolOutput,
    ToolSchema,
    parse_arguments,
)
from runners.harnesses.metering import Meter
from sessions_app.agents.executors import DEFAULT, MODEL_LOOPS
from sessions_app.agents.spec import AgentSpec, Executor, Retry

RETRY = Retry(max_retries=1, backoff_base_s=0.5, timeout_per_request_s=120)
MAX_TOKENS = 2048  # Enough for a reasoning model to think first, unless the agent sets a limit.
CALL_SETTINGS = {
    "harness",
    "model",
    "api_key",
    "base_url",
    "provider",
    "use_responses",
    "options",
    "reasoning_effort",
}
WEATHER = ToolSchema(
    "get_temperature",
    "Get the current temperature in a city.",
    {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
)
QUESTION = Message("user", ["What is the temperature in Oslo now? Use the tool."])
TOOLS_HINT = "Use a model that was trained to call tools, with a chat template that supports them."


class Finding(NamedTuple):
    check: str
    detail: str
    hint: str = ""  # Set if the check failed.


class _Counter(SilentListener):
    pieces = 0

    def text(self, delta: str) -> None:
        self.pieces += 1

    reasoning = text


def models_of(team: AgentSpec) -> list[tuple[Executor, list[str]]]:
    """Returns each way in which a team calls a model, with the agents that use it."""
    found: dict[str, tuple[Executor, list[str]]] = {}
    for name, executor in _executors(team, team.executor):
        for model in (executor.model, *executor.fallback_models):
            called = executor.model_copy(update={"model": model})
            _, names = found.setdefault(called.model_dump_json(include=CALL_SETTINGS), (called, []))
            names += [name] if name not in names else []
    return list(found.values())


def _executors(agent: AgentSpec, parent: Executor) -> Iterator[tuple[str, Executor]]:
    def inherited(own: Executor, above: Executor) -> Executor:
        model = own.model or (above.model if own.shares_models_with(above) else None)
        return own.with_endpoint_of(above).model_copy(update={"model": model})

    yield agent.name, (executor := inherited(agent.executor, parent))
    if agent.subtasks and agent.subtasks.executor:
        yield f"subtasks of {agent.name}", inherited(agent.subtasks.executor, executor)
    for below in agent.sub_agents:
        yield from _executors(below, executor)


def can_check(executor: Executor) -> bool:
    if executor.harness == DEFAULT:
        return True
    return bool(executor.model) and executor.harness in (*MODEL_LOOPS, "claude-sdk", "codex")


def check_model(executor: Executor, meter: Meter | None) -> Iterator[Finding]:
    """Yields a finding for streaming, usage, a tool call and a tool result, as each is made."""
    has_limit = any(name in executor.options for name in TOKEN_LIMIT_OPTIONS)
    options = executor.options if has_limit else executor.options | {"max_tokens": MAX_TOKENS}
    quick = executor.model_copy(update={"retry": RETRY, "fallback_models": (), "options": options})
    history: list[Entry] = [Message("user", ["Count from 1 to 5."])]
    request = Request(quick, "Be brief.", history, trusted=True, meter=meter)
    counter = _Counter()
    try:
        answer = _ask(request, counter)
    except ModelError as error:
        yield Finding("streaming", error.message, "The other checks need this one to pass.")
        return
    yield _streaming(answer, counter.pieces)
    yield _usage(answer)
    check = "tool call"
    try:
        request = replace(request, history=[QUESTION], tools=[WEATHER])
        answer = _ask(request, SilentListener())
        yield (called := _tool_call(answer))
        check = "tool result"
        stand_in = ToolCall("call_1", WEATHER.name, '{"city": "Oslo"}')
        yield _tool_result(request, [stand_in] if called.hint else list(answer.output))
    except ModelError as error:
        yield Finding(check, error.message, f"{TOOLS_HINT} {PARSER_HINT}")


def _ask(request: Request, listener: Listener) -> Answer:
    started_at = timezone.now()
    answer = retry.answer(request, listener, Abort())
    if request.meter:
        request.meter.charge([answer.usage], started_at)
    return answer


def _streaming(answer: Answer, pieces: int) -> Finding:
    if answer.ending != "whole" or not _text(answer):
        hint = "If the answer was cut off or empty, raise max_tokens in executor.extra."
        return Finding("streaming", f"the answer was {_text(answer)!r}", hint)
    if not pieces:
        hint = "Answers will appear only when finished. Turn on streaming in the server or gateway."
        return Finding("streaming", "the answer came with no deltas", hint)
    return Finding("streaming", f"deltas: {pieces}")


def _usage(answer: Answer) -> Finding:
    usage = answer.usage
    detail = f"{usage.input_tokens} tokens in, {usage.output_tokens} out"
    if usage.estimated or not (usage.input_tokens and usage.output_tokens):
        hint = (
            "Budgets cannot count this model exactly. "
            "The server must honor stream_options.include_usage."
        )
        return Finding("usage", "the tokens were not reported in full", hint)
    if usage.cost_usd is None:
        return Finding("usage", f"{detail}; no price, so a cost limit needs executor.price")
    return Finding("usage", f"{detail}, ${usage.cost_usd:.6f}")


def _tool_call(answer: Answer) -> Finding:
    call = next((item for item in answer.output if isinstance(item, ToolCall)), None)
    if call is None:
        hint = PARSER_HINT if answer.ending == "unparsed_call" else TOOLS_HINT
        return Finding("tool call", f"it answered in text: {_text(answer)!r}", hint)
    detail = cut(repr(f"{call.name} {call.arguments}"), 200)
    try:
        is_right = call.name == WEATHER.name and "city" in parse_arguments(call.arguments)
    except ValueError:
        is_right = False
    return Finding("tool call", detail, "" if is_right else f"That call is wrong. {TOOLS_HINT}")


def _tool_result(request: Request, made: list[Entry]) -> Finding:
    degrees = str(11 + secrets.randbelow(28))  # Something that the model has to read.
    calls = [item for item in made if isinstance(item, ToolCall)]
    outputs = [ToolOutput(call.call_id, f"{degrees} degrees") for call in calls]
    request = replace(request, history=[QUESTION, *made, *outputs])
    answer = _ask(request, SilentListener())
    if any(isinstance(item, Message) and degrees in item.text for item in answer.output):
        return Finding("tool result", "it used the result")
    hint = "Check that the chat template passes tool results on, or use a larger model."
    return Finding("tool result", f"it was told {degrees} and said {_text(answer)!r}", hint)


def _text(answer: Answer) -> str:
    return cut("".join(item.text for item in answer.output if isinstance(item, Message)), 200)
