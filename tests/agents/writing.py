"""Small agents, written as files for the tests to load."""

import json
from pathlib import Path

import pytest

from omnigent.core.errors import Invalid
from sessions_app.agents.load import load

REPOSITORY = Path(__file__).parents[2]
HEAD = "name: lead\nprompt: Lead.\nexecutor: {harness: openai-agents, model: m}\n"


def single(**keys):
    agent = {"name": "lead", "prompt": "Lead.", "executor": executor()} | keys
    return {"lead.yaml": json.dumps(agent).encode()}


def executor(**keys):
    return {"harness": "openai-agents", "model": "m"} | keys


def child(**keys):
    return {"type": "agent", "description": "Helps.", "prompt": "Help."} | keys


def config(name="lead", **keys):
    agent = {"spec_version": 1, "name": name} | keys
    agent.setdefault("executor", {"model": "m", "config": {"harness": "openai-agents"}})
    return json.dumps(agent).encode()


def written(text):
    return {"lead.yaml": (HEAD + text).encode()}


def spec_of(files):
    return load(files).spec


def refused(files):
    with pytest.raises(Invalid) as caught:
        load(files)
    return caught.value
