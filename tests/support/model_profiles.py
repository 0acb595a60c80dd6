"""What each family of servers refuses, beyond what `Asked.fault` refuses for all of them.

Each check is a generator of reasons. They are written from the providers' side, and share no code
or table with the harnesses.
"""

import json
import re
from itertools import pairwise
from typing import NamedTuple

from jsonschema import Draft202012Validator, SchemaError


def _functions(asked):
    tools = [tool.get("function", tool) for tool in asked.body.get("tools", [])]
    return [(t["name"], t.get("parameters", t.get("input_schema"))) for t in tools if "name" in t]


def _nodes(schema):
    if isinstance(schema, dict):
        yield schema
        below = [schema.get("items"), *schema.get("anyOf", []), *schema.get("oneOf", [])]
        for key in ("properties", "$defs"):
            below += (schema.get(key) or {}).values()
        for each in below:
            yield from _nodes(each)


def _messages(asked):
    return asked.body.get("messages") or asked.body["input"]


def _part_types(asked):
    contents = [message.get("content") for message in _messages(asked)]
    return {part["type"] for each in contents if isinstance(each, list) for part in each}


def call_ids(pattern):
    def check(asked):
        for piece in asked.pieces:
            if piece.kind == "call" and not re.fullmatch(pattern, piece.call_id):
                yield f"the call id {piece.call_id} does not match {pattern}"

    return check


def short_names(asked):
    called = [piece.name for piece in asked.pieces if piece.kind == "call"]
    yield from (f"{name} is too long" for name in (*asked.tools, *called) if len(name) > 64)


def no_parts(*types, says):
    def check(asked):
        if _part_types(asked) & set(types):
            yield says

    return check


def no_fields(*names):
    return lambda asked: (f"unknown field {name}" for name in names if name in asked.body)


def efforts(*levels):
    def check(asked):
        body = asked.body
        nested = body.get("reasoning") or body.get("output_config") or {}
        if (effort := body.get("reasoning_effort") or nested.get("effort")) not in (None, *levels):
            yield f"the effort {effort} is not supported"

    return check


def object_schemas(asked):
    for name, schema in _functions(asked):
        if schema.get("type") != "object" or "properties" not in schema:
            yield f"the schema of {name} is not an object with properties"
        if schema.keys() & {"oneOf", "anyOf", "allOf", "enum", "const", "not"}:
            yield f"the schema of {name} has a union at the top level"
        try:
            Draft202012Validator.check_schema(schema)
        except SchemaError:
            yield f"the schema of {name} is invalid"


def arrays_have_items(asked):
    for name, schema in _functions(asked):
        if any(node.get("type") == "array" and "items" not in node for node in _nodes(schema)):
            yield f"an array in the schema of {name} has no items"


def at_most_128_tools(asked):
    if len(asked.tools) > 128:
        yield "there are more than 128 tools"


def starts_with_user(asked):
    if next(piece.kind for piece in asked.pieces if piece.kind != "system") != "user":
        yield "the conversation must start with a user message"


def roles_alternate(asked):
    for before, after in pairwise(message["role"] for message in _messages(asked)):
        if (before, after) in (("tool", "user"), ("user", "user"), ("assistant", "assistant")):
            yield f"unexpected role {after} after role {before}"


def openai_items(asked):
    if asked.wire == "chat" and "max_tokens" in asked.body:
        yield "max_tokens is not supported with this model"
    for item, following in pairwise([*asked.body.get("input", []), {"role": "user"}]):
        if item["type"] == "web_search_call" and "id" in item:
            yield f"the item {item['id']} was not found"
        is_last = following.get("role") == "user" or "output" in following
        if item["type"] == "reasoning" and is_last:
            yield "an item was provided without its required following item"


def claude_rules(asked):
    for name, schema in _functions(asked):
        if not all(re.fullmatch(r"[\w.-]{1,64}", key, re.ASCII) for key in schema["properties"]):
            yield f"a property key of {name} is invalid"
    for piece in asked.pieces:
        if piece.kind in ("user", "assistant") and piece.text.isspace():
            yield "text blocks must contain more than whitespace"
    if json.dumps(asked.body).count('"cache_control": {') > 4:
        yield "there are more than 4 cache marks"


def _steps_of_this_turn(asked):
    for message in reversed(_messages(asked)):
        if message["role"] == "user":
            return
        if message.get("tool_calls"):
            yield message


def gemini_rules(asked):
    for message in _steps_of_this_turn(asked):
        if "thought_signature" not in message["tool_calls"][0].get("extra_content", {}).get(
            "google", {}
        ):
            yield "a function call is missing a thought_signature"
    for _, schema in _functions(asked):
        for node in _nodes(schema):
            if set(node.get("required", ())) - set(
                node.get("properties", node.get("required", ()))
            ):
                yield "a required property is not defined"


def deepseek_rules(asked):
    if any("reasoning_content" not in message for message in _steps_of_this_turn(asked)):
        yield "reasoning_content must be passed back in thinking mode"


def mistral_fields(asked):
    for message in _messages(asked):
        if message.keys() - {"role", "content", "tool_calls", "tool_call_id", "name"}:
            yield "extra inputs are not permitted"
        if any(call.keys() - {"id", "type", "function"} for call in message.get("tool_calls", [])):
            yield "extra inputs are not permitted"


def grammar_rules(asked):
    """llama.cpp compiles every schema to a grammar."""
    for _, schema in _functions(asked):
        for node in _nodes(schema):
            if not re.fullmatch(r"\^.*\$", node.get("pattern", "^$")):
                yield "JSON schema conversion failed: a pattern must be anchored"


class Profile(NamedTuple):
    checks: tuple
    status: int = 400
    crashes: tuple = ()  # Checks that it answers with a 500.

    def refusal(self, asked):
        """The reason or None, and the status."""
        for checks, status in ((self.checks, self.status), (self.crashes, 500)):
            if reason := next((reason for check in checks for reason in check(asked)), None):
                return reason, status
        return None, 200


EVERY_HOSTED = (short_names, object_schemas)
CLAUDE = (*EVERY_HOSTED, starts_with_user, claude_rules, call_ids(r"[A-Za-z0-9_-]+"))
PROFILES = {
    "openai": Profile(  # As for gpt-5.4.
        (
            *EVERY_HOSTED,
            arrays_have_items,
            at_most_128_tools,
            openai_items,
            call_ids(r".{1,40}"),
            efforts("none", "low", "medium", "high", "xhigh"),
        )
    ),
    "anthropic": Profile((*CLAUDE, efforts("low", "medium", "high", "max"))),  # claude-sonnet-4-6.
    "gemini": Profile(
        (
            *EVERY_HOSTED,
            arrays_have_items,
            starts_with_user,
            gemini_rules,
            no_fields("store", "prompt_cache_key"),
            no_parts("file", says="request contains an invalid argument"),
            efforts("minimal", "low", "medium", "high"),
        )
    ),
    "deepseek": Profile(
        (
            *EVERY_HOSTED,
            at_most_128_tools,
            deepseek_rules,
            no_parts("image_url", "file", says="failed to deserialize the JSON body"),
        )
    ),
    "mistral": Profile(
        (
            *EVERY_HOSTED,
            starts_with_user,
            roles_alternate,
            mistral_fields,
            call_ids(r"[A-Za-z0-9]{9}"),
            no_fields("stream_options", "max_completion_tokens", "store"),
            no_parts("file", says="input should be a valid string"),
            efforts("none", "high"),
        ),
        status=422,
    ),
    "openrouter": Profile(CLAUDE),  # In front of Claude, whose refusals it passes on.
    "ollama": Profile((no_parts("file", says="invalid message format"),)),
    "vllm": Profile(
        (starts_with_user, roles_alternate, no_parts("file", says="unknown part type"))
    ),
    "llama.cpp": Profile(
        (grammar_rules, no_parts("file", says="unsupported content[].type")),
        crashes=(
            starts_with_user,
            roles_alternate,
            no_parts("image_url", says="image input is not supported"),
        ),
    ),
}
