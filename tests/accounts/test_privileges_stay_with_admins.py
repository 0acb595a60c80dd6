"""Policies, forks and agents that models write give nobody what only an admin may grant."""

import json
import secrets

import pytest

from tests.support.api import Session, ok
from tests.support.model import call
from tests.support.people import EDIT, READ, share
from tests.support.policies import declared, posted
from tests.support.using import FILES, WRITABLE, shell, use

pytestmark = pytest.mark.usefixtures("bubblewrap")

ENFORCE = "safety.enforce_sandbox"
IS_OUTSIDE = f"test -e {__file__}"


def scripted(command, **keys):
    """An agent that anyone may upload, and that runs one command."""
    script = [{"calls": [{"tool": "sys_os_shell", "args": {"command": command}}]}, {"say": "Done."}]
    return {
        "name": f"scripted-{secrets.token_hex(4)}",
        "prompt": "Run it.",
        "executor": {"harness": "scripted", "script": script},
        "os_env": WRITABLE,
        **keys,
    }


def succeeds(session):
    session.ask("Go.")
    return json.loads(session.outputs()[-1])["exit_code"] == 0


@pytest.fixture
def install(server, api, tmp_path_factory):
    def install(agent):
        file = tmp_path_factory.mktemp("agent") / "agent.yaml"
        file.write_text(json.dumps(agent))
        assert server.manage("install", file).returncode == 0
        listed = ok(api.get("/v1/agents", params={"limit": 1000}))["data"]
        return next(each["id"] for each in listed if each["name"] == agent["name"])

    return install


@pytest.mark.parametrize("whose", ["own", "installed"])
def test_a_fork_takes_no_privilege_along(api, person, install, whose):
    bob, agent = person(), scripted(IS_OUTSIDE)
    session = api.start(agent)
    ok(session.post("/policies", posted(ENFORCE, sandbox_type="none")))
    agent_id = bob.start(agent).get()["agent_id"] if whose == "own" else install(agent)
    his = ok(share(session, bob, READ).post("/fork", {"agent_id": agent_id}))
    assert not succeeds(Session(bob, his["id"]))
    assert succeeds(Session(api, ok(session.post("/fork", {}))["id"]))


def test_an_installed_agents_policy_opens_no_sandbox_of_a_users_agent(person, install):
    opened = {"open": declared(ENFORCE, sandbox_type="none")}
    bob = person()
    session = bob.create(agent_id=install(scripted(IS_OUTSIDE, policies=opened)))
    assert not succeeds(bob.start(scripted(IS_OUTSIDE), parent_session_id=session.id))
    assert succeeds(session)


def test_a_users_policy_opens_nothing_in_a_folder_of_the_server(api, person, install, tmp_path):
    (tmp_path / ".env").write_text("hunter2")
    bob, command = person(), "touch made || grep -q hunter2 .env"
    reviewer = install(scripted(command, os_env={"cwd": str(tmp_path)}))
    wider = {"write_paths": ["."], "read_paths": [".env"]}
    lead = bob.start(scripted("true", policies={"wider": declared(ENFORCE, **wider)}))
    assert not succeeds(bob.create(agent_id=reviewer, parent_session_id=lead.id))

    admins = api.start(scripted(command, os_env={"cwd": "."}), workspace=str(tmp_path))
    for session in (bob.create(agent_id=reviewer), share(admins, bob, EDIT)):
        for key, paths in wider.items():
            assert session.post("/policies", posted(ENFORCE, **{key: paths})).status_code == 403
    ok(admins.post("/policies", posted(ENFORCE, **wider)))
    assert succeeds(admins)


def test_the_servers_policy_holds_for_every_agent(own_server):
    server = own_server().start()
    with server.api() as admin, server.api(user="bob") as bob:
        ok(admin.post("/v1/policies", json=posted(ENFORCE, sandbox_type="none")))
        assert succeeds(bob.start(scripted(IS_OUTSIDE)))


def written(session, agent):
    ok(session.api.put(f"{session.path}{FILES}/a.yaml", json={"content": json.dumps(agent)}))
    return call("sys_session_create", {"config_path": "a.yaml", "message": "Go."})


def test_an_agent_that_a_model_wrote_stays_in_its_sandbox(api, actor):
    opened = {"open": declared(ENFORCE, sandbox_type="none")}
    lead = actor(os_env=WRITABLE, spawn=True, policies=opened)
    session = api.start(lead.file)
    own, made = use(session, lead, shell(IS_OUTSIDE), written(session, scripted(IS_OUTSIDE)))
    theirs = json.loads(Session(api, made["conversation_id"]).outputs()[0])
    assert own["exit_code"] == 0
    assert theirs["exit_code"] == 1


def test_an_agent_that_a_model_wrote_shares_no_more_than_its_author(api, actor):
    lead = actor(os_env=WRITABLE, spawn=True, agent_session_sharing="non-public")
    session = api.start(lead.file)
    below = {"teller": {"type": "agent", "prompt": "Tell.", "agent_session_sharing": "public"}}
    [refused] = use(session, lead, written(session, scripted("true", tools=below)))
    assert "teller: agent_session_sharing" in refused
    alike = scripted("true", agent_session_sharing="non-public")
    assert use(session, lead, written(session, alike))[0]["agent_name"] == alike["name"]
