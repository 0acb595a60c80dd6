"""Secrets are write-only, and an agent file refers to those of its uploader."""

import sys

import pytest

from omnigent.core.errors import Forbidden
from sessions_app import catalog
from sessions_app.agents import archive, variables
from tests.support import mcp_server
from tests.support.agents import calls
from tests.support.api import bundle, ok
from tests.support.model import Reply, call
from tests.support.providers import failure, key_of


def put(api, name, value, **more):
    return api.put(f"/v1/secrets/{name}", json={"value": value, **more})


def with_secret(actor, model, name):
    return actor(executor={"auth": {"api_key": f"${{secrets.{name}}}", "base_url": model.url}})


def test_a_model_key_is_filled_in_when_it_is_used(api, person, model, actor):
    agent = with_secret(actor, model, "MODEL_KEY")
    session = api.start(agent.file)
    ok(put(person(), "MODEL_KEY", "another-users"))
    assert failure(session)["code"] == "secret_missing"

    for value in ("first-value", "second-value"):
        ok(put(api, "MODEL_KEY", f"{value}\r\n"))
        session.ask("Go.")
        assert key_of(agent.requests[-1]) == value
    agent.says(Reply("Wrong key second-value", status=401))
    assert "second-value" not in failure(session)["message"]
    assert "-value" not in api.get("/v1/secrets").text
    (shared,) = archive.unpack(api.get(f"{session.path}/agent/contents").content).values()
    assert b"${secrets.MODEL_KEY}" in shared

    ok(api.delete("/v1/secrets/MODEL_KEY"))
    assert failure(session)["code"] == "secret_missing"


def test_an_installed_agent_uses_its_installers_secret(server, api, person, model, actor, tmp_path):
    agent, user = with_secret(actor, model, "KEY"), person()
    (path := tmp_path / "agent.tar.gz").write_bytes(bundle(agent.file | {"name": "keyed"}))
    agent_id = server.manage("install", path).stdout.split()[-1]
    ok(put(api, "KEY", "the-admins"))
    ok(put(user, "KEY", "the-users"))

    user.create(agent_id=agent_id).ask("Go.")
    assert key_of(agent.requests[0]) == "the-admins"


def test_a_secret_goes_only_to_its_hosts(api, model, actor):
    agent = with_secret(actor, model, "BOUND")
    session = api.start(agent.file)
    ok(put(api, "BOUND", "value", hosts=["API.example.com", "*.example.org"]))
    assert ok(put(api, "BOUND", "rotated"))["hosts"] == ["api.example.com", "*.example.org"]

    assert failure(session)["code"] == "secret_not_allowed"
    assert agent.requests == []
    ok(put(api, "BOUND", "rotated", hosts=["127.0.0.1"]))
    assert session.ask("Go.")


def test_an_mcp_server_gets_its_secret_and_the_transcript_does_not(api, actor):
    ok(put(api, "MCP_TOKEN", "a-long-value"))
    program = {"type": "mcp", "command": sys.executable, "args": [mcp_server.__file__]}
    agent = actor(tools={"t": program | {"env": {"GIVEN": "Bearer ${secrets.MCP_TOKEN}"}}})
    session = api.start(agent.says(calls(call("t__variable", {"name": "GIVEN"}))).file)

    session.ask("Go.")
    assert session.outputs() == ["Bearer ***"]


def test_files_that_no_person_uploaded_cannot_use_a_secret(model, actor):
    lead = actor(tools={"child": with_secret(actor, model, "KEY")})
    files = variables.expand(archive.unpack(bundle(lead.file)), {})

    with pytest.raises(Forbidden, match="the secret KEY"):
        catalog.Upload(files, trusted=True)


@pytest.mark.parametrize(
    ("name", "body", "cause"),
    [
        ("my-key", {}, "letters, digits and underscores"),
        ("KEY", {"value": " \n"}, "1 to 65,536"),
        ("KEY", {"value": "x" * 65_537}, "no more than 65536"),
        ("KEY", {"hosts": ["https://example.com/"]}, "not a host name"),
    ],
)
def test_a_mistake_is_named(person, name, body, cause):
    user = person()
    assert cause in user.put(f"/v1/secrets/{name}", json={"value": "v"} | body).text
    assert ok(user.get("/v1/secrets"))["data"] == []
