"""Keys are encrypted at rest, and survive a rotation and a restore."""

import shutil
from contextlib import closing

import pytest

from tests.support.agents import Actor
from tests.support.api import Session, ok
from tests.support.at_rest import stored_bytes
from tests.support.model import ScriptedModel
from tests.support.providers import add_provider, key_of, through
from tests.support.servers import Server


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A stopped server with a key of each kind, and its backups."""
    with ScriptedModel() as model, closing(Server(tmp_path_factory.mktemp("keys"))) as server:
        api = server.start().api()
        ok(api.put("/v1/secrets/KEY", json={"value": "key-of-secret"}))
        referring = {"auth": {"api_key": "${secrets.KEY}", "base_url": model.url}}
        executors = [None, referring, through(add_provider(api, model))]
        agents = [Actor(model, executor=executor) for executor in executors]
        server.agents = {api.start(agent.file).id: agent for agent in agents}
        hook = {"url": f"{model.url}/key-of-webhook", "events": ["schedule.paused"]}
        ok(api.post("/v1/webhooks", json=hook))
        trigger = {"name": "Issues", "agent_id": "demo", "prompt": "Go."}
        ok(api.post("/v1/triggers", json=trigger))
        assert "Stop the server" in server.manage("rotate_key").stderr
        server.stop()
        yield server


def assert_keys_work(server, agents):
    with server.start().api() as api:
        for session_id, agent in agents.items():
            Session(api, session_id).ask("Go.")
            assert key_of(agent.requests[-1]).startswith("key-of-")
            assert api.get(f"/v1/sessions/{session_id}/agent/contents").is_success
        assert ok(api.get("/v1/webhooks"))["data"][0]["url"].endswith("key-of-webhook")


def test_no_key_can_be_read_from_the_data_folder(original):
    assert b"You are the agent" in stored_bytes(original.data)  # Of those that hold no key.
    assert b"key-of-" not in stored_bytes(original.data)
    assert b"whsec_" not in stored_bytes(original.data)


def test_a_rotation_and_a_move_to_a_key_in_the_environment(original, own_server):
    server = own_server()
    shutil.copytree(original.data, server.data)
    key_file = server.data / "secret_key"
    first_key = key_file.read_text()

    assert "Rows rewritten: 5" in server.manage("rotate_key").stdout
    second_key = key_file.read_text()
    assert first_key not in second_key
    key_file.unlink()
    server.env["OMNIGENT_SECRET_KEY"] = first_key
    assert "encrypted with another key" in server.manage("token").stderr

    rotated = server.manage("rotate_key", env={"OMNIGENT_SECRET_KEY_FALLBACKS": second_key})
    assert "Rows rewritten: 5" in rotated.stdout
    assert_keys_work(server, original.agents)


@pytest.mark.parametrize("mode", ["postgres"])
@pytest.mark.long
def test_a_restore_moves_to_the_key_that_all_processes_share(original, own_server, tmp_path):
    original.manage("backup", tmp_path / "backup.tar.gz")
    shared = own_server(env={"OMNIGENT_SECRET_KEY": "what every process is given"})

    assert shared.manage("restore", tmp_path / "backup.tar.gz").returncode == 0
    (shared.data / "secret_key").unlink()  # As on another machine.
    assert_keys_work(shared, original.agents)


@pytest.mark.long
def test_a_lost_key_costs_only_what_it_encrypted(original, own_server, tmp_path):
    original.manage("backup", tmp_path / "backup.tar.gz", "--without-keys")
    lost = own_server()

    assert "one step is left" in lost.manage("restore", tmp_path / "backup.tar.gz").stderr
    assert lost.manage("rotate_key", "--discard-unreadable").stdout.count("Discarded") == 5
    session = Session(lost.start().api(), next(iter(original.agents)))
    assert "key that was lost" in session.ask("Go.")
    for route in ("/v1/triggers", "/v1/webhooks"):
        assert "key was lost" in ok(session.api.get(route))["data"][0]["paused_reason"]
