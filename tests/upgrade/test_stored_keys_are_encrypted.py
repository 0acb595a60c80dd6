"""The keys in agent files that the release stored are encrypted by the first start."""

import json
from contextlib import closing

import pytest

from sessions_app.agents import archive
from tests.support.api import ok
from tests.support.at_rest import stored_bytes
from tests.support.database import connect, rows
from tests.support.providers import key_of
from tests.upgrade import stored

KEY = "sk-stored-by-the-release"


def give_a_key(server, name):
    """The recorded agents have no keys, so write one where the release would have."""
    query = "SELECT v.id, spec, bundle, agent_id FROM sessions_app_agentversion v"
    found = next(row for row in rows(server, query) if json.loads(row.spec)["name"] == name)
    spec, path = json.loads(found.spec), server.data / "files" / found.bundle
    spec["executor"]["api_key"] = KEY
    file = {"name": name, "prompt": "Hi.", "executor": {"model": "gpt-5", "auth": {"api_key": KEY}}}
    path.write_bytes(archive.pack({"agent.yaml": json.dumps(file).encode()}))
    slot = "%s" if server.postgres else "?"
    with closing(connect(server)) as database:
        update = f"UPDATE sessions_app_agentversion SET spec = {slot} WHERE id = {slot}"
        database.execute(update, [json.dumps(spec), found.id])
    return found.agent_id


@pytest.mark.both_modes
def test_a_stored_key_is_encrypted_and_still_works(own_server, model, mode):
    server = own_server(env=stored.settings(model))
    stored.unpack(server, "postgres" if mode == "postgres" else "sqlite")
    agent_id = give_a_key(server, "chat_with_child")
    assert KEY.encode() in stored_bytes(server.data)

    with server.start().api() as api:
        assert KEY.encode() not in stored_bytes(server.data)
        assert KEY not in str(rows(server, "SELECT spec FROM sessions_app_agentversion"))
        session = api.create(agent_id=ok(api.get(f"/v1/agents/{agent_id}"))["id"])
        session.ask("Go.")
        assert KEY in map(key_of, model.requests("chat_with_child"))
        assert api.get(f"{session.path}/agent/contents").is_success
