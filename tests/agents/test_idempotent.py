"""The `idempotent` key of a tool's entry."""

import pytest

from sessions_app.agents.load import load
from tests.agents.writing import refused, single

MCP = {"type": "mcp", "command": "server"}
CLIENT = {"runtime": "client", "parameters": {"type": "object"}}


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"callable": "a.b", "idempotent": ["b"]}, "must be true or false"),
        (MCP | {"idempotent": "search"}, "must be true, false or a list of the server's tools"),
    ],
)
def test_a_wrong_value_is_refused(entry, cause):
    assert f"tools.t.idempotent {cause}" in refused(single(tools={"t": entry})).message


@pytest.mark.parametrize(
    ("entry", "remark"),
    [
        (CLIENT | {"idempotent": True}, "has no effect with runtime: client"),
        (MCP | {"tools": ["get"], "idempotent": ["got"]}, "names 'got', which is not in tools"),
    ],
)
def test_a_value_with_no_effect_gets_a_warning(entry, remark):
    (warning,) = load(single(tools={"t": entry})).warnings
    assert warning.endswith(f"tools.t.idempotent {remark}")
