"""Policies of an operator's own, and a session in miniature to run policies in."""

import asyncio

from sessions_app.agents.spec import PolicySpec
from sessions_app.policies.evaluation import Rule, evaluate
from sessions_app.policies.payloads import parsed
from sessions_app.policies.verdict import updated

BUILTINS = "omnigent.policies.builtins."
FIXED = "omnigent.policies.function.make_fixed_action_callable"
OWN = "tests.support.policies."


def answer(event, config):
    return config["verdict"]


def echo(event):
    return {"result": "deny", "reason": repr(event["data"])}


async def slow_refusal(event):
    await asyncio.sleep(0)
    return {"result": "Deny", "reason": "later"}


def refuser(reason="by default"):
    return lambda event: {"result": "DENY", "reason": reason}


def crash(event):
    raise RuntimeError("boom")


def meddle(event):
    event["data"]["arguments"]["command"] = "changed"


def redact(event):
    """Replaces the word `secret` in whatever passes."""
    data = event["data"]
    match event["type"]:
        case "request":
            data = data["user_content"].replace("secret", "***")
        case "tool_call":
            data = {key: "***" if v == "secret" else v for key, v in data["arguments"].items()}
        case "tool_result":
            data = data["result"].replace("secret", "***")
        case "response":
            data = data.replace("secret", "***")
        case _:
            return None
    return {"result": "ALLOW", "data": data}


def redact_results(event):
    return redact(event) if event["type"] == "tool_result" else None


def deny_echo_calls(event):
    if event["type"] == "tool_call" and event["data"]["name"] == "echo":
        return {"result": "DENY", "reason": "no echo"}
    return None


def deny_echo_results(event):
    if event["type"] == "tool_result" and event["data"]["result"].startswith("Error: is how"):
        return {"result": "DENY", "reason": "no echo"}
    return None


def builtin(handler, **params):
    return PolicySpec(name=handler.rpartition(".")[2], handler=BUILTINS + handler, params=params)


class Bench:
    """Keeps the labels and state that a series of events leaves behind."""

    def __init__(self, *policies, label_values=None, judge=None, **context):
        self.rules = [Rule(policy, f"agent/{policy.name}") for policy in policies]
        self.label_values, self.judge, self.state, self.labels = label_values or {}, judge, {}, {}
        self.context = {
            "actor": {"run_as": "ann"},
            "model": "big-model",
            "model_priced": True,
            "response_id": "resp_1",
            **context,
        }

    def send(self, phase, data, target=None):
        event = {
            "type": phase,
            "data": parsed(phase, data),
            "target": target,
            "session_state": self.state,
            "llm_client": self.judge,
            "context": {**self.context, "labels": self.labels},
        }
        self.last = evaluate(self.rules, event, self.label_values)
        self._write(self.last.writes)
        return self.last

    def call(self, tool, **arguments):
        return self.send("tool_call", {"name": tool, "arguments": arguments}, tool)

    def shell(self, command):
        return self.call("sys_os_shell", command=command)

    def approve(self):
        self._write(self.last.held)

    def _write(self, writes):
        self.labels = self.labels | writes.labels
        self.state = updated(self.state, writes.state)


def fixed(action, *phases, tools=None, reason="Sure?", labels=None, **keys):
    """A policy of an agent file that gives one verdict at these phases."""
    arguments = {"action": action, "reason": reason, "on_phases": phases, "on_tools": tools}
    return {"function": {"path": FIXED, "arguments": arguments | {"set_labels": labels}}, **keys}


def declared(handler, **params):
    """A built-in, for an agent file."""
    return {"handler": BUILTINS + handler, "factory_params": params}


def posted(handler, name="guard", **params):
    """A built-in, for the API."""
    return {"name": name, "type": "python", **declared(handler, **params)}


def cel(condition, verdict='{"result": "DENY", "reason": "Not that"}', name="guard"):
    return posted("cel.cel_policy", name, expression=f"{condition} ? {verdict} : null")


def denying(word):
    """A policy of an agent file that denies each message with this word."""
    policy = cel(f'event.type == "request" && event.data.user_content.contains("{word}")')
    return {key: policy[key] for key in ("handler", "factory_params")}
