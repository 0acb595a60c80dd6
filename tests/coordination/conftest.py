"""Each test has a user of its own on the shared server, since rules and defaults are a user's."""

import pytest

from tests.support.coordination import Place


@pytest.fixture
def api(person):
    with person() as client:
        yield client


@pytest.fixture
def place(api):
    return Place(api)


@pytest.fixture
def start(api):
    """Makes one of our own sessions, which answers without a model."""
    agent = {"name": "worker", "prompt": "Work.", "executor": {"harness": "scripted"}}
    return lambda client=api, **metadata: client.start(agent, **metadata)
