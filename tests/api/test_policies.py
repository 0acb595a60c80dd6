"""The routes for session policies, server policies, the registry and evaluation."""

import pytest

from tests.support.api import Session, ok
from tests.support.policies import BUILTINS, FIXED, cel, declared, fixed, posted

pytestmark = pytest.mark.both_modes

CAP = "safety.max_tool_calls_per_session"


@pytest.fixture
def session(api, actor):
    return api.start(actor().file)


def evaluate(session, tool):
    event = {"type": "PHASE_TOOL_CALL", "data": {"name": tool, "arguments": {}}}
    return ok(session.post("/policies/evaluate", {"event": event}))


def test_a_session_policy_from_creation_to_deletion(api, session):
    created = session.post("/policies", posted(CAP, limit=0))
    policy = created.json()
    route = f"{session.path}/policies/{policy['id']}"
    assert created.status_code == 200
    assert policy["object"] == "session.policy"
    assert session.get("/policies") == {"object": "list", "data": [ok(api.get(route))]}
    denied = {"result": "POLICY_ACTION_DENY", "reason": "Exceeded 0 tool calls this session"}
    assert evaluate(session, "t") == denied
    assert evaluate(Session(api, ok(session.post("/fork", {}))["id"]), "t") == denied

    changed = ok(api.patch(route, json={"name": "off", "enabled": False}))
    assert changed["name"] == "off"
    assert changed["updated_at"] >= policy["created_at"]
    assert evaluate(session, "t") == {"result": "POLICY_ACTION_ALLOW"}
    assert api.patch(route, json={"handler": "os.getcwd"}).status_code == 400

    assert ok(api.delete(route)) == {"deleted": True}
    assert api.get(route).status_code == 404


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        (posted(CAP, "taken"), 409, "taken"),
        (posted(CAP) | {"handler": FIXED}, 400, FIXED),
        (posted("github.github_policy"), 400, "github_policy"),
        (posted(CAP, limit=-1), 400, "limit"),
        (posted("prompt.prompt_policy", prompt="Be nice"), 400, "OMNIGENT_POLICY_MODEL"),
        (posted(CAP) | {"type": "url"}, 422, "type"),
        (posted(CAP) | {"factory_params": [1]}, 422, "factory_params"),
    ],
)
def test_a_bad_policy_is_refused_with_the_cause(session, body, status, named):
    ok(session.post("/policies", posted(CAP, "taken")))
    answer = session.post("/policies", body)
    assert answer.status_code == status
    assert named in answer.text
    assert len(session.get("/policies")["data"]) == 1


def test_an_upload_names_a_handler_that_the_server_lacks(api, actor):
    answer = api.upload(actor(policies={"mail": declared("google.gmail_policy")}).file)
    assert answer.status_code == 400
    assert "google.gmail_policy" in answer.text


def test_only_an_admin_sets_server_policies_which_come_last(server, api, actor):
    own = fixed("ask", "tool_call", tools=["heron"], reason="Agent's")
    session = api.start(actor(policies={"own": own}).file)

    def asks(name):
        condition = 'event.type == "tool_call" && event.target == "heron"'
        return cel(condition, '{"result": "ASK", "reason": "Why?"}', name)

    policy = ok(api.post("/v1/policies", json=asks("everywhere")))
    route = f"/v1/policies/{policy['id']}"
    try:
        ok(session.post("/policies", asks("here")))
        assert evaluate(session, "heron") == {
            "result": "POLICY_ACTION_ASK",
            "reason": "here: Why?; own: Agent's; everywhere: Why?",
        }
        assert policy["object"] == "default_policy"
        assert api.post("/v1/policies", json=asks("everywhere")).status_code == 409
        assert api.delete(f"{session.path}/policies/{policy['id']}").status_code == 404
        with server.api(user="guest@example.com") as guest:
            assert ok(guest.get("/v1/policies"))["data"] == [policy]
            assert guest.post("/v1/policies", json=asks("mine")).status_code == 403
            assert guest.patch(route, json={"enabled": False}).status_code == 403
            assert guest.delete(route).status_code == 403
    finally:
        ok(api.delete(route))


def test_a_reader_only_lists_and_an_editor_cannot_open_an_admins_folder(
    server, api, actor, tmp_path
):
    session = api.start(actor(os_env={}).file, workspace=str(tmp_path))
    route, writable = (
        f"{session.path}/policies",
        posted("safety.enforce_sandbox", write_paths=["."]),
    )
    statuses = []
    with server.api(user="guest@example.com") as guest:
        assert guest.get(route).status_code == 404
        for level in (1, 2):
            grant = {"user_id": "guest@example.com", "level": level}
            ok(api.put(f"{session.path}/permissions", json=grant))
            ok(guest.get(route))
            statuses += [
                guest.post(route, json=body).status_code for body in (posted(CAP), writable)
            ]
    assert statuses == [403, 403, 200, 403]


def test_an_event_to_evaluate_must_have_its_phases_shape(session):
    def status(type_, data):
        event = {"type": type_, "data": data}
        return session.post("/policies/evaluate", {"event": event}).status_code

    assert status("PHASE_REQUEST", "Hello") == status("PHASE_TOOL_RESULT", {"result": 1}) == 200
    assert status("PHASE_TOOL_CALL", {"arguments": {}}) == 400
    assert status("PHASE_LUNCH", {}) == 422


def test_the_registry(api):
    entries = {entry["handler"]: entry for entry in ok(api.get("/v1/policy-registry"))["data"]}
    assert entries[BUILTINS + CAP]["params_schema"]["properties"]["limit"]["default"] == 100
    assert FIXED not in entries
