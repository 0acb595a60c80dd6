"""Parses an agent's policies, and the labels that they read and write."""

from typing import Any

from sessions_app.agents.section import Section
from sessions_app.agents.spec import AgentSpec, PolicySpec

PROMPT_POLICY = "omnigent.policies.builtins.prompt.prompt_policy"
# Webhooks, clients and policies take these as facts. Other `omnigent.` labels stay allowed,
# because a policy's condition may depend on one.
SERVER_LABELS = {
    f"omnigent.{name}" for name in ("closed", "instruction", "launch", "schedule_id", "trigger_id")
}


def read_guardrails(agent: Section, *, bundle: bool) -> dict[str, Any]:
    """Returns the spec's `policies`, `ask_timeout`, `labels` and `label_values`."""
    if bundle:
        agent.warn_if_set(
            "policies", "labels", "ask_timeout", remark="is ignored outside guardrails"
        )
        block = agent.section("guardrails")
    else:
        agent.warn_if_set(
            "guardrails", remark="is ignored in a single file; write policies instead"
        )
        block = agent
    policies = block.section("policies")
    return {
        "policies": [_policy(policies, name, bundle) for name in policies.keys],
        **block.fields(AgentSpec, "ask_timeout"),
        **_labels(block),
    }


def _policy(policies: Section, name: str, bundle: bool) -> PolicySpec:
    policy = policies.section(name)
    policy.warn_if_set("on", remark="has no effect: a policy sees every phase")
    if policy.choice("type", ("function", "prompt"), None if bundle else "function") == "prompt":
        handler, params = PROMPT_POLICY, {"prompt": policy.require("prompt")}
        if policy.has("reason"):
            params["reason"] = policy.get("reason")
    elif isinstance(policy.peek("function"), dict):
        function = policy.section("function")
        handler, params = function.import_path("path"), function.get("arguments", dict[str, Any])
    else:
        key = next(filter(policy.has, ("handler", "function", "callable")), "handler")
        handler, params = policy.import_path(key), policy.get("factory_params", dict[str, Any])
    condition = policy.section("condition")
    labels = {label: condition.strings(label) or ("",) for label in condition.keys}
    return policy.build(PolicySpec, name=name, handler=handler, params=params, condition=labels)


def _labels(block: Section) -> dict[str, Any]:
    labels, schema = block.section("labels"), block.section("label_schema")
    allowed = {label: schema.section(label).strings("values") for label in schema.keys}
    initial = {}
    for label in labels.keys:
        if isinstance(labels.peek(label), dict):
            value = labels.section(label).get("initial")
            allowed[label] = labels.section(label).strings("values")
        else:
            value = labels.get(label)
        if label in SERVER_LABELS:
            labels.warn((label,), "is ignored, because only the server sets it")
        elif value is not None:
            if allowed.get(label) and value not in allowed[label]:
                raise labels.refusal(label, "starts with a value that is not among its values")
            initial[label] = value
    return {"labels": initial, "label_values": {k: v for k, v in allowed.items() if v}}
