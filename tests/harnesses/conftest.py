import os

import pytest

from tests.support.asking import WIRES
from tests.support.model import ScriptedModel


@pytest.fixture(autouse=True)
def _no_credentials(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "OMNIGENT_PROVIDER_")):
            monkeypatch.delenv(name)


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture(params=WIRES)
def wire(request):
    return request.param
