"""Agent files whose models are scripted."""

import secrets

from tests.support.model import Reply, call


class Actor:
    """An agent, and the script of a model that is its own.

    Keyword arguments are keys of the agent file. An `Actor` under `tools` is a sub-agent.
    """

    def __init__(self, model, name="agent", executor=None, **keys):
        self.model, self.name = model, name
        self.model_name = f"{name}-{secrets.token_hex(4)}"
        auth = {"type": "api_key", "api_key": f"key-of-{self.model_name}", "base_url": model.url}
        self.executor = {
            "harness": "openai-agents",
            "model": self.model_name,
            "auth": auth,
            "retry": {"backoff_base_s": 0.01, "max_retries": 2},
            **(executor or {}),
        }
        self.keys = {"prompt": f"You are the {name}.", "description": f"The {name}.", **keys}

    def _body(self):
        tools = {
            name: {"type": "agent", **tool._body()} if isinstance(tool, Actor) else tool
            for name, tool in self.keys.get("tools", {}).items()
        }
        return {**self.keys, "executor": self.executor, **({"tools": tools} if tools else {})}

    @property
    def file(self):
        return {"name": self.name, **self._body()}

    def says(self, *replies):
        self.model.script(self.model_name, *replies)
        return self

    def always(self, reply):
        self.model.always(self.model_name, reply)
        return self

    @property
    def requests(self):
        return self.model.requests(self.model_name)

    def wait(self, number=1):
        return self.model.wait(self.model_name, number)


def send(agent, args, title=None):
    """A call of sys_session_send."""
    return call("sys_session_send", {"agent": agent, "title": title, "args": args})


def calls(*made):
    """A reply that only calls tools."""
    return Reply(calls=list(made))


def function(name):
    """A tool whose code is in `tests.support.functions`."""
    return {"type": "function", "callable": f"tests.support.functions.{name}"}


def task(agent, objective, **more):
    """A call of a sub-agent's blocking tool."""
    return call(f"task_{agent}", {"objective": objective, **more})
