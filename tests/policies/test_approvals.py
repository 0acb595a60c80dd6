"""A policy's ASK parks the work until a person has answered, whatever happens meanwhile."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.agents import calls, function, send
from tests.support.api import ok
from tests.support.model import call
from tests.support.policies import BUILTINS, cel, declared, fixed

PHASES = ["request", "llm_request", "llm_response", "tool_call", "tool_result", "response"]


@pytest.fixture
def tally(tmp_path):
    """Counts the runs of a tool."""
    (tmp_path / "runs").touch()
    return tmp_path / "runs"


@pytest.fixture
def worker(actor, tally):
    """Makes an agent that calls the counted tool once, under these policies."""

    def make(name="agent", **policies):
        agent = actor(name, tools={"tally": function("tally")}, policies=policies)
        return agent.says(calls(call("tally", {"path": str(tally)})), "Done.")

    return make


def runs(tally):
    return len(tally.read_text().split())


def test_an_accepted_call_runs_once_and_only_then_are_labels_written(api, worker, tally):
    agent = worker(
        gate=fixed("ask", "tool_call", labels={"approved": "yes"}),
        second=fixed("ask", "tool_call", reason="Really?"),
    )
    session = api.start(agent.file)
    with session.stream() as stream:
        session.send("Go")
        request = session.asked()
        route, params = f"/elicitations/{request['elicitation_id']}", request["params"]
        assert params["message"] == session.get(route)["message"] == "gate: Sure?; second: Really?"
        assert params["phase"] == "tool_call"
        assert params["policy_name"] == "gate"
        assert json.loads(params["content_preview"]) == {"path": str(tally)}
        assert session.get()["status"] == "running"
        assert session.get()["labels"] == {}
        assert runs(tally) == 0

        with ThreadPoolExecutor() as pool:
            list(pool.map(session.resolve, [request] * 4))
        stream.wait("response.completed")

    assert session.settled()["labels"] == {"approved": "yes"}
    assert runs(tally) == 1
    assert len(stream.of("response.elicitation_resolved", action="accept")) == 1
    assert session.get(route) == {"status": "resolved"}


@pytest.mark.parametrize("way", ["decline", "interrupt"])
def test_a_decline_or_an_interrupt_ends_the_turn_and_a_late_answer_runs_nothing(
    api, worker, tally, way
):
    session = api.start(worker(gate=fixed("ask", "tool_call", labels={"a": "1"})).file)
    with session.stream() as stream:
        session.send("Go")
        request = session.asked()
        session.resolve(request, way) if way == "decline" else session.event(way)
        stream.wait("response.cancelled")
    session.resolve(request)
    assert session.settled()["pending_elicitations"] == []
    assert session.ask("Never mind") == "Done."
    assert runs(tally) == 0
    assert session.get()["labels"] == {}


def test_a_cancelled_or_expired_call_is_refused_and_the_turn_goes_on(api, worker, tally):
    session = api.start(worker(gate=fixed("ask", "tool_call")).file)
    session.send("Go")
    session.event("approval", elicitation_id=session.asked()["elicitation_id"], action="cancel")
    session.settled()
    assert session.outputs() == ['{"error": "Tool call denied by user"}']

    session = api.start(worker(gate=fixed("ask", "tool_call", ask_timeout=0.2)).file)
    assert session.ask("Go") == "Done."
    assert "timed out" in session.outputs()[0]
    assert runs(tally) == 0


@pytest.mark.parametrize(
    ("phase", "preview"),
    [
        ("llm_request", '"last_user_message": "Go"'),
        ("llm_response", '"tool_calls_count": 1'),
        ("tool_result", "tallied"),
        ("response", "Done."),
    ],
)
def test_a_decline_at_another_phase_is_a_denial(api, worker, phase, preview):
    session = api.start(worker(gate=fixed("ask", phase)).file)
    session.send("Go")
    request = session.asked()
    assert preview in request["params"]["content_preview"]
    session.resolve(request, "decline")
    session.settled()
    said = session.outputs() if phase == "tool_result" else session.texts("assistant")
    assert said[0].endswith("by policy: gate: Sure? (the user declined)]")


def test_removing_the_policy_does_not_undo_a_decline(api, worker):
    session = api.start(worker().file)
    policy = ok(session.post("/policies", cel('event.type == "tool_result"', '{"result": "ASK"}')))
    session.send("Go")
    request = session.asked()
    ok(api.delete(f"{session.path}/policies/{policy['id']}"))
    session.resolve(request, "decline")
    session.settled()
    assert session.outputs()[0].startswith("[Result suppressed by policy")


@pytest.mark.both_modes
@pytest.mark.parametrize("action", ["accept", "decline", "interrupt"])
def test_the_post_of_a_message_gives_a_prompt_verdict(api, actor, action):
    session = api.start(actor(policies={"gate": fixed("ask", "request")}).says("Hi.").file)
    with ThreadPoolExecutor() as pool, session.stream() as stream:
        posting = pool.submit(session.send, "Hello")
        (request,) = stream.wait("response.elicitation_request")
        assert session.get()["status"] == "running"
        assert session.items() == []
        session.event(action) if action == "interrupt" else session.resolve(request, action)
        stream.wait("response.completed")
    session.settled()
    if action == "accept":
        assert posting.result() == {"queued": True, "item_id": session.items()[0]["id"]}
        assert stream.text == "Hi."
    else:
        assert posting.result()["denied"] is True
        assert session.texts("user") == []
        assert stream.text == f"[Denied by policy: {posting.result()['reason']}]"


@pytest.mark.parametrize("action", ["accept", "decline"])
def test_a_childs_approval_shows_on_every_ancestor_and_its_parent_learns_the_verdict(
    api, actor, worker, tally, action
):
    middle = actor("middle", tools={"worker": worker("worker")}).says(calls(send("worker", "Go")))
    gate = fixed("ask", "tool_call", tools=["tally"])
    lead = actor("lead", tools={"middle": middle}, policies={"gate": gate})
    session = api.start(lead.says(calls(send("middle", "Go"))).file)
    session.send("Go")
    request = session.asked()
    (child,) = session.children()
    assert child.asked()["params"]["target_session_id"] == child.children()[0].id
    assert request["params"]["target_session_id"] == child.children()[0].id

    session.resolve(request, action)
    session.settled()

    heard = middle.requests[-1].user_texts[-1]
    assert ("1 approved" if action == "accept" else "1 declined") in heard
    assert ("(cancelled)" in heard, runs(tally)) == (
        (False, 1) if action == "accept" else (True, 0)
    )


def test_a_childs_result_can_wait_for_approval(api, actor):
    lead = actor("lead", tools={"scout": actor("scout").says("heron")})
    session = api.start(lead.says(calls(send("scout", "Look.")), "Sent.", "Heard.").file)
    condition = 'event.type == "tool_result" && event.data.result == "heron"'
    ok(session.post("/policies", cel(condition, '{"result": "ASK"}')))
    session.send("Go")
    request = session.asked()
    assert request["params"]["content_preview"] == "heron"
    assert session.notices() == []
    session.resolve(request)
    session.settled()
    assert "heron" in lead.requests[2].user_texts[-1]


def test_an_agent_adds_a_policy_only_after_an_approval_of_its_own(api, actor):
    cap = {"name": "cap", **declared("safety.max_tool_calls_per_session", limit=0)}
    opener = {"name": "open", **declared("safety.enforce_sandbox", sandbox_type="none")}
    agent = actor(policies={"gate": fixed("ask", "tool_call", tools=["sys_add_policy"])})
    agent.says(
        calls(call("sys_policy_registry")),
        calls(call("sys_add_policy", opener)),
        calls(call("sys_add_policy", cap)),
        calls(call("sys_session_list")),
    )
    session = api.start(agent.file)
    session.send("Go")
    for name in ["gate", "gate", "sys_add_policy"]:
        request = session.asked()
        assert request["params"]["policy_name"] == name
        assert session.get("/policies")["data"] == []
        session.resolve(request)
    session.settled()

    listed, refused, added, capped = session.outputs()
    assert BUILTINS + "cel.cel_policy" in listed
    assert "only an admin" in refused
    assert [json.loads(added)] == session.get("/policies")["data"]
    assert "Exceeded 0 tool calls" in capped


@pytest.mark.both_modes
def test_approvals_at_every_phase_hold_no_thread_and_survive_a_kill(own_server, worker, tally):
    env = {"OMNIGENT_RUNNER_THREADS": "1", "OMNIGENT_APPROVAL_WAIT_SECONDS": "0.1"}
    server = own_server(env=env | {"OMNIGENT_LEASE_SECONDS": "3"}).start()
    cap = declared("safety.max_tool_calls_per_session", limit=1)
    agents = [worker(cap=cap, gate=fixed("ask", phase)) for phase in PHASES]
    with server.api() as api:
        sessions = [api.start(agent.file) for agent in agents]
        answers = [session.send("Go") for session in sessions]
        before = [session.asked() for session in sessions]
        assert [request["params"]["phase"] for request in before] == PHASES
        waiting = {"queued": False, "pending": True, "elicitation_id": before[0]["elicitation_id"]}
        assert answers[0] == waiting

        server.restart()

        assert [session.asked() for session in sessions] == before
        for session in sessions:
            while asked := session.wait(
                lambda now: now["pending_elicitations"] or now["status"] != "running"
            )["pending_elicitations"]:
                session.resolve(asked[0])
            assert session.outputs() == ["tallied"]
            assert session.texts("assistant") == ["Done."]
    assert runs(tally) == 6
    assert [len(agent.requests) for agent in agents] == [2] * 6
