"""Any stored history, with any tools, is accepted by each family of servers."""

import json
from dataclasses import replace
from random import Random
from typing import get_args

import pytest

from omnigent.core.abort import Abort
from runners.harnesses.base import Attachment, Message, Request, ToolCall, ToolSchema
from runners.harnesses.registry import request_body
from runners.prompting import history
from runners.turn_context import TurnContext
from sessions_app.agents.spec import Effort, Executor
from sessions_app.lifecycle import leases
from sessions_app.models import Item
from tests.support.asking import ask, executor, user
from tests.support.model import Reply, call
from tests.support.model_profiles import PROFILES
from tests.support.model_requests import Asked
from tests.support.stepping import ROOT, Team

# The family, its API, its model, and its provider's name. A local server has none.
SERVERS = [
    ("openai", "responses", "gpt-5.4", "openai"),
    ("openai", "chat", "gpt-5.4", "openai"),
    ("anthropic", "anthropic", "claude-sonnet-4-6", "anthropic"),
    ("gemini", "chat", "gemini-3.5-flash", None),
    ("deepseek", "chat", "deepseek-reasoner", "deepseek"),
    ("mistral", "chat", "mistral-medium-latest", "mistral"),
    ("openrouter", "chat", "anthropic/claude-sonnet-4.6", "openrouter"),
    ("ollama", "chat", "qwen3", None),
    ("vllm", "chat", "google/gemma-3-27b-it", None),
    ("llama.cpp", "chat", "local", None),
]
HISTORIES = 25
IDS = ["a", "a", "functions.read:0", "call_" + "x" * 70, "é \n", "", "null", "abcDEF123"]
NAMES = ["read", "browser.tabs.open", "x" * 200, "", "9 lives", "工具", "<|channel|>read"]
ARGUMENTS = ["{}", '{"a": 1}', '{"a": ', "", "[1]", "null", '{"a": NaN}']
TEXTS = ["Hello.", "Hello.", "", " \n", "é" * 300]
TEXT = {"type": "string"}
SCHEMAS = [
    {},
    {"type": "object"},
    {"type": "string"},
    {"oneOf": [{"properties": {"a": TEXT}, "required": ["a"]}, {"properties": {"a": {}}}]},
    {
        "type": "object",
        "allOf": [{"$ref": "#/$defs/A"}],
        "$defs": {"A": {"properties": {"a": TEXT}}},
    },
    {"$ref": "#/$defs/A", "$defs": {"A": {"type": "object", "properties": {"a": {"$ref": "#"}}}}},
    {"properties": {"a": {"type": "array"}, "b": {"type": "array", "items": [TEXT, TEXT]}}},
    {"properties": {"a": {"type": "array", "prefixItems": [TEXT, {"type": "integer"}]}}},
    {"properties": {"a": {"type": "str", "required": True}, "b": None}, "required": ["a", "c"]},
    {"properties": {"a": {"type": "number", "exclusiveMinimum": True}}, "required": None},
    {"properties": {"$filter[a]": TEXT}, "enum": [{}], "not": {}},
    {"properties": {"a": {"$ref": "https://example.com/a.json"}, "b": {"anyOf": []}}},
]
FILES = [Attachment("a.pdf", "application/pdf", b"%PDF"), Attachment("b.png", "image/png", b"?")]


@pytest.fixture(params=SERVERS, ids=lambda server: "-".join(server[:2]))
def served(request, model, monkeypatch):
    """An executor whose model behaves as one family."""
    family, wire, name, provider = request.param
    model.behave_as(name, family)
    if provider is None:
        return executor(wire, model.url, model=name)
    monkeypatch.setenv(f"OMNIGENT_PROVIDER_{provider.upper()}_BASE_URL", model.url)
    return executor(wire, None, model=name, provider=provider)


def random_item(dice, own_output):
    kind = dice.choice(["user", "assistant", "call", "call", "output", "output", "own", "error"])
    if kind == "call":
        data = {"call_id": IDS, "name": NAMES, "arguments": ARGUMENTS}
        return "function_call", {key: dice.choice(values) for key, values in data.items()}, None
    if kind == "output":
        data = {"call_id": dice.choice(IDS), "output": dice.choice(TEXTS)}
        return "function_call_output", data, None
    if kind == "own" and own_output:
        native = dice.choice(own_output)
        return native["kind"], {}, native | dice.choice([{}, {}, {"origin": "elsewhere"}])
    if kind in ("own", "error"):
        return "error", {"code": "timeout", "message": "Slow."}, None
    texts = dice.choices(TEXTS, k=dice.randint(1, 2))
    return "message", {"role": kind, "content": [{"text": text} for text in texts]}, None


def own_reasoning(model, served):
    """Reasoning and a search as this server would have written them."""
    if served.provider == "mistral" or served.model.startswith("gemini"):
        return []
    model.script(served.model, Reply("Hm.", reasoning="Hm."))
    first = ask(served).output[0]
    found = [{"kind": first.kind, "origin": first.origin, "payload": first.payload}]
    if "/responses" in first.origin:
        search = {"type": "web_search_call", "id": "ws_1", "status": "completed"}
        found.append({"kind": "native_tool", "origin": first.origin, "payload": search})
    return found


@pytest.mark.django_db(transaction=True)
def test_any_stored_history_is_accepted(model, served, monkeypatch):
    team = Team(monkeypatch)
    ctx = TurnContext(leases.claim(team.root_id, team.queued(ROOT).id, "runner")[0], Abort())
    own_output, dice = own_reasoning(model, served), Random(served.model)
    for number in range(HISTORIES):
        stored = [random_item(dice, own_output) for _ in range(dice.randint(0, 14))]
        stored.append(("message", {"role": "user", "content": [{"text": "Go."}]}, None))
        if dice.random() < 0.5:  # In the middle of a turn.
            stored.append(("function_call", {"call_id": "z", "name": "f", "arguments": "{}"}, None))
        Item.objects.all().delete()
        Item.objects.bulk_create(
            Item(session=ctx.session, round=0, type=type_, data=data, private=private)
            for type_, data, private in stored
        )
        entries = history.load(ctx).entries()
        tools = [
            ToolSchema(name, "A tool.", dice.choice(SCHEMAS))
            for name in dice.sample(NAMES, dice.randint(0, 3))
        ]
        options = {"reasoning_effort": dice.choice(get_args(Effort)), "options": {"max_tokens": 9}}
        has_files = number % 5 == 0
        if has_files:
            at = max(at for at, entry in enumerate(entries) if getattr(entry, "role", "") == "user")
            entries[at] = replace(entries[at], parts=["See.", *dice.choices(FILES, k=2)])
        model.rejected.clear()

        answer = ask(served.model_copy(update=options), *entries, tools=tools, cache_key="key")

        assert answer.output == [Message("assistant", ["Mock LLM response"])]
        if not has_files:  # Which files a server reads is found out by trying.
            assert model.rejected == []


def test_a_tool_with_a_name_that_no_provider_takes_can_be_called(model, served):
    model.script(served.model, lambda asked: Reply(calls=[call(asked.tools[0], {}, "one")]))
    answer = ask(served, tools=[ToolSchema("files.read/" + "x" * 70, "Reads.", {})])
    assert answer.output == [ToolCall("one", "files.read/" + "x" * 70, "{}")]


def test_tools_beyond_the_providers_limit_are_left_out_and_named(model, monkeypatch):
    monkeypatch.setenv("OMNIGENT_PROVIDER_OPENAI_BASE_URL", model.url)
    model.behave_as("m", "openai")
    tools = [ToolSchema(f"t{number}", "", {}) for number in range(128)]
    tools.append(ToolSchema("ours", "", {}, built_in=True))

    answer = ask(executor("chat", None, provider="openai"), tools=tools)

    [asked] = model.requests("m")
    assert asked.tools[-2:] == ["t126", "ours"]
    assert "t127 was left out" in asked.instructions
    assert [each.kind for each in answer.omitted] == ["tool"]


CALLS = {"id": "call_1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
MID_TURN = [
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": None, "tool_calls": [CALLS]},
    {"role": "tool", "tool_call_id": "call_1", "content": "3"},
]
INTERRUPTED = {"messages": [*MID_TURN, {"role": "user", "content": "Stop."}]}
UNION = {"tools": [{"function": {"name": "f", "parameters": SCHEMAS[3]}}]}


@pytest.mark.parametrize(
    ("family", "body"),
    [
        *((family, UNION) for family in ("openai", "anthropic", "openrouter")),
        *((family, {}) for family in ("gemini", "deepseek", "mistral")),
        *((family, INTERRUPTED) for family in ("vllm", "llama.cpp")),
        ("ollama", {"messages": [{"role": "user", "content": [{"type": "file"}]}]}),
    ],
)
def test_each_profile_refuses_a_request_that_was_not_adapted(family, body):
    asked = Asked("chat", {"model": "m", "messages": MID_TURN} | body, {})
    assert asked.fault() is None
    assert PROFILES[family].refusal(asked)[0]


def body_for(url, model, *history, **fields):
    settings = {"use_responses": False, "api_key": "key", "base_url": url} | fields
    chosen = Executor(**{"harness": "openai-agents", "model": model} | settings)
    return request_body(Request(chosen, "Be brief.", history or [user("Hi")], cache_key="key"))


def test_a_provider_is_recognized_by_its_host():
    assert "stream_options" not in body_for("https://api.mistral.ai/v1", "m")
    assert "stream_options" in body_for("https://api.mistral.ai.example.com/v1", "m")
    assert "prompt_cache_key" in body_for("https://eu.api.openai.com/v1", "m")


def test_claude_through_openrouter_is_asked_to_cache():
    turns = [user("a"), Message("assistant", ["b"])] * 3

    def marked(name):
        body = body_for("https://openrouter.ai/api/v1", name, *turns, user("c"))
        return [
            at for at, each in enumerate(body["messages"]) if "cache_control" in json.dumps(each)
        ]

    assert marked("anthropic/claude-sonnet-4.6") == [0, 5, 7]
    assert marked("qwen/qwen3") == []


@pytest.mark.parametrize(("name", "in_input"), [("gpt-6.1-sol", False), ("gpt-6.3-astra", True)])
def test_instructions_go_where_the_model_caches_them(name, in_input):
    body = body_for(None, name, use_responses=True)
    assert Asked("responses", body, {}).instructions == "Be brief."
    assert ("instructions" not in body) is in_input


@pytest.mark.parametrize(
    ("name", "wanted", "sent"),
    [
        ("gpt-5.4", "minimal", "low"),
        ("gpt-5.4-mini", "ultra", "xhigh"),
        ("gpt-5.4-pro", "none", "medium"),
        ("gpt-5.6", "ultra", "max"),
        ("gpt-6.2-sol", "none", "low"),
        ("gpt-4o", "high", None),
        ("gemini-3.5-flash", "max", "high"),
        ("home-made", "minimal", "minimal"),
    ],
)
def test_the_nearest_reasoning_effort_is_used(name, wanted, sent):
    assert body_for(None, name, reasoning_effort=wanted).get("reasoning_effort") == sent


@pytest.mark.parametrize(
    ("name", "wanted", "sent", "max_tokens"),
    [
        ("claude-sonnet-4-6", "xhigh", "max", 64_000),
        ("claude-opus-5-6", "xhigh", "xhigh", 64_000),
        ("claude-opus-5-6", "minimal", "low", 32_000),
    ],
)
def test_claude_gets_room_for_its_top_efforts(name, wanted, sent, max_tokens):
    body = body_for(None, name, harness="anthropic", reasoning_effort=wanted)
    assert body["output_config"] == {"effort": sent}
    assert body["max_tokens"] == max_tokens
