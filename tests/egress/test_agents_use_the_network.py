"""Agents on a server: whose rules count, where secrets come from, and who is told of a refusal."""

import secrets

import pytest

from tests.support.agents import calls
from tests.support.api import ok
from tests.support.model import call
from tests.support.origin import AUTHORITY, network
from tests.support.servers import Server
from tests.support.using import WORKSPACE, shell, use

STATUS = "curl -s -o /dev/null -w '%{http_code} '"
FETCH = '''
import urllib.error, urllib.request

def fetch(url: str) -> str:
    """Fetch a URL."""
    try:
        return str(urllib.request.urlopen(url).status)
    except urllib.error.HTTPError as error:
        return str(error.code)
'''
PYTHON_TOOL = f"from omnigent_client import tool\n{FETCH}\nfetch = tool(fetch)\n"
MCP_SERVER = f"""
from mcp.server.mcpserver import MCPServer
{FETCH}
server = MCPServer("web", log_level="ERROR")
server.tool()(fetch)
server.run()
"""


@pytest.fixture(scope="module")
def shared_servers(tmp_path_factory):
    """A server that trusts the tests' web servers, and has a credential in its environment."""
    folder = tmp_path_factory.mktemp("egress")
    (folder / "ca.pem").write_bytes(AUTHORITY.certificate)
    env = {"SSL_CERT_FILE": str(folder / "ca.pem"), "SERVERS_TOKEN": "from-the-environment"}
    server = Server(folder, env=env).start()
    yield lambda mode: server
    server.close()


def bearer(origin, **source):
    return {"type": "https_bearer", "target": f"{origin.host}/ignored", "source": source}


def scripted(os_env, command):
    """An agent that any user may upload, since it names no model's address."""
    script = [{"calls": [{"tool": "sys_os_shell", "args": {"command": command}}]}, "Done."]
    executor = {"harness": "scripted", "script": script}
    return {"name": "coder", "prompt": "Code.", "executor": executor, "os_env": os_env}


def test_a_user_reaches_a_host_only_while_it_is_listed_and_with_their_own_secret(
    server, api, person, origin
):
    user, listing = person(), f"/v1/allowed-hosts/{origin.host.upper()}"
    os_env = network(f"GET {origin.host}", credential_proxy=[bearer(origin, secret="TOKEN")])
    agent = scripted(os_env, f"curl -s {origin.url}")

    def output():
        session = user.create(agent_id=agent_id)
        session.ask("Go.")
        return session.outputs()[0]

    refused = user.upload(agent)
    assert refused.status_code == 403
    assert f"names {origin.host}, which an admin has not added" in refused.text
    assert ok(api.put(listing)) == ok(api.put(listing))
    assert origin.host in [row["host"] for row in ok(user.get("/v1/allowed-hosts"))["data"]]
    assert f"(only {origin.host})" in user.upload(scripted(network("GET localhost"), "")).text
    session = user.start(agent)
    agent_id = session.get()["agent_id"]

    ok(api.put("/v1/secrets/TOKEN", json={"value": "the-admins-token"}))
    assert "The secret TOKEN is not set" in output()
    ok(user.put("/v1/secrets/TOKEN", json={"value": "the-users-token", "hosts": ["a.invalid"]}))
    assert "may be sent only to a.invalid" in output()
    ok(user.put("/v1/secrets/TOKEN", json={"value": "the-users-token", "hosts": ["localhost"]}))
    assert "Bearer ***************" in output()
    by_hand = ok(session.post(f"{WORKSPACE}/shell", {"command": f"curl -sk {origin.url}"}))
    assert by_hand["exit_code"] == 7

    ok(api.delete(listing))
    assert f"An admin must add {origin.host} to the allowed hosts" in output()
    assert origin.authorizations == ["Bearer the-users-token"]
    assert "the-users-token" not in server.output
    assert api.delete(listing).status_code == 404
    assert "is not a host" in api.put("/v1/allowed-hosts/a_b").text


def test_an_admins_credentials_come_from_the_server(api, actor, serve, tmp_path):
    origins = by_env, by_file, by_command, broken = [serve() for _ in range(4)]
    (file := tmp_path / "token").write_bytes(b"\xef\xbb\xbffrom-a-file\r\n")
    credentials = [
        bearer(by_env, env="SERVERS_TOKEN"),
        bearer(by_file, file=str(file), refresh_interval_seconds=60),
        bearer(by_command, command=f"echo . >> {tmp_path}/runs; wc -l < {tmp_path}/runs"),
        bearer(broken, command=f"echo {(printed := secrets.token_hex())}; exit 3"),
    ]
    coder = actor(os_env=network("GET localhost", credential_proxy=credentials))
    session = api.start(coder.file)
    each = shell("; ".join(f"{STATUS} {origin.url}" for origin in [*origins, by_command]))

    (done,) = use(session, coder, each)
    file.write_text("rotated")
    use(session, coder, each)

    assert done["stdout"] == "200 200 200 403 200 "
    assert by_env.authorizations[0] == "Bearer from-the-environment"
    assert by_file.authorizations == ["Bearer from-a-file", "Bearer rotated"]
    assert by_command.authorizations == ["Bearer 1", "Bearer 1", "Bearer 2", "Bearer 2"]
    assert "source.command exited with status 3" in done["network_errors"][0]
    assert printed not in str(session.items())


def test_python_tools_and_mcp_servers_follow_the_rules(api, actor, origin):
    coder = actor()
    executor = {key: coder.executor[key] for key in ("model", "auth")}
    config = {
        "spec_version": 1,
        "name": "coder",
        "executor": executor | {"config": {"harness": "openai-agents"}},
        "os_env": network("GET localhost/open"),
        "tools": {"web": {"type": "mcp", "command": "python", "args": ["web.py"]}},
    }
    session = api.start(
        {"config.yaml": config, "tools/python/fetch.py": PYTHON_TOOL, "web.py": MCP_SERVER}
    )
    made = [
        call(tool, {"url": f"{origin.url}/{path}"})
        for tool in ("fetch", "web__fetch")
        for path in ("shut", "open")
    ]

    outputs = use(session, coder, *made)

    assert outputs[1::2] == ["200", "200"]
    for refused in (*outputs[::2], *(item["message"] for item in session.items("error"))):
        assert f'"GET {origin.host}/shut"' in refused
    assert len(session.items("error")) == 2
    assert origin.targets == ["GET /open"] * 2


def test_an_agent_that_a_model_wrote_gets_no_more_than_its_author(api, actor, origin):
    fetch = f"{STATUS} {origin.url}/a; {STATUS} {origin.url}/b"
    lead = actor(os_env=network("GET localhost/a"), spawn=True)
    session = api.start(lead.file)
    written = scripted(network(f"* {origin.host}"), fetch)
    ok(session.api.put(f"/v1/allowed-hosts/{origin.host}"))
    lead.says(
        calls(call("sys_os_write", {"path": "a.yaml", "content": str(written)})),
        calls(call("sys_session_create", {"config_path": "a.yaml", "message": "Go."})),
    )

    session.ask("Go.")

    assert "The parent agent's" in session.children(1)[0].outputs()[0]
    assert origin.targets == ["GET /a"]
