"""Starting runs and reading their results."""

import json

from tests.support.agents import calls, send
from tests.support.api import bundle, ok


def team(actor, report):
    scout = actor("scout").says(report)
    lead = actor("lead", tools={"scout": scout})
    return lead.says(calls(send("scout", "Look.")), "I am waiting for them.", "All done."), scout


def upload(api, actor):
    """Uploads the agent under a name that no other test uses, and returns that name."""
    ok(api.post("/v1/agents", files={"bundle": bundle(actor.file | {"name": actor.model_name})}))
    return actor.model_name


def start(api, actor, **fields):
    agent_id = ok(api.post("/v1/agents", files={"bundle": bundle(actor.file)}))["id"]
    return ok(api.post("/v1/runs", json={"agent": agent_id, "input": "Go."} | fields))


def finished(api, run):
    """The run, once it has ended, needs a person or is over its budget."""
    return ok(api.get(f"/v1/runs/{run['id']}", params={"wait": 50}))


def events_of(response):
    *lines, last = [line[6:] for line in response.text.splitlines() if line.startswith("data: ")]
    assert last == "[DONE]"
    return list(map(json.loads, lines))
