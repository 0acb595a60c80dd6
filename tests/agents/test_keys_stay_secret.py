"""An agent's keys are in no download, error or log, and are not lost on the way back."""

import json
import sys
from pathlib import Path

from sessions_app.agents.archive import unpack
from tests.support.api import ok
from tests.support.model import call
from tests.support.people import PLAIN
from tests.support.using import use

KEY = "s3cr3t-0123456789"
MCP_SERVER = str(Path(__file__).parents[1] / "support/mcp_server.py")


def download(session):
    return session.api.get(f"{session.path}/agent/contents").content


def test_keys_in_command_lines_are_masked_and_kept(api):
    arguments = ["-e", f"GITHUB_TOKEN={KEY}", "--header", f"Authorization: Bearer {KEY}"]
    agent = PLAIN | {
        "executor": {"harness": "acp", "command": f"env API_KEY={KEY} absent --token '{KEY}' -v"},
        "tools": {"hub": {"type": "mcp", "command": "absent", "args": arguments}},
    }
    session = api.start(agent)
    text = unpack(download(session))["plain.yaml"].decode()
    assert KEY not in text
    assert "absent --token" in text
    ok(api.put(f"{session.path}/agent", files={"bundle": download(session)}))


def test_a_program_that_is_missing_is_named_without_its_arguments(api):
    command = ["absent", "--api-key", KEY]
    session = api.start(PLAIN | {"executor": {"harness": "acp", "command": command}})
    session.send("Go.")
    snapshot = json.dumps(session.settled("failed"))
    assert "absent" in snapshot
    assert KEY not in snapshot


def test_a_key_that_an_mcp_server_complains_of_is_kept_out(api, actor):
    tools = {
        "dead": {"type": "mcp", "command": "sh", "args": ["-c", "echo $0 >&2", f"--token={KEY}"]},
        "live": {
            "type": "mcp",
            "command": sys.executable,
            "args": [MCP_SERVER],
            "env": {"AUTH": f"Bearer {KEY}"},
        },
    }
    agent = actor(tools=tools)
    session = api.start(agent.file)
    [output] = use(session, agent, call("live__refuse", {"reason": f"{KEY} has expired"}))
    assert "has expired" in output
    assert "--token=" in json.dumps(session.items("error"))
    assert KEY not in output + json.dumps(session.items("error"))


def test_a_mask_is_never_stored_as_a_key(api, actor):
    masked = download(api.start(actor().file))
    refused = api.post("/v1/agents", files={"bundle": masked})
    assert refused.status_code == 400
    assert "executor.auth.api_key is masked" in refused.json()["error"]["message"]


def test_installing_a_download_keeps_the_key_and_no_log_has_one(own_server, actor, model, tmp_path):
    server = own_server(env={"OMNIGENT_LOG_LEVEL": "debug"}).start()
    wiki = {"type": "mcp", "url": f"{server.url}/health?access_token={KEY}"}
    agent = actor(tools={"wiki": wiki}).says("Hello.")
    (tmp_path / "agent.yaml").write_text(json.dumps(agent.file))
    assert server.manage("install", tmp_path / "agent.yaml").returncode == 0
    with server.api() as api:
        listed = ok(api.get("/v1/agents"))["data"]
        session = api.create(agent_id=next(a["id"] for a in listed if a["name"] == "agent"))
        (tmp_path / "agent.tar.gz").write_bytes(download(session))
        assert server.manage("install", tmp_path / "agent.tar.gz").returncode == 0
        assert session.ask("Hi.") == "Hello."
        assert KEY not in json.dumps(session.items())
    assert [key for key in (KEY, "key-of-") if key in server.output] == []
    assert agent.requests[0].headers["authorization"] == f"Bearer key-of-{agent.model_name}"
