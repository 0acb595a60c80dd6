"""The built-in policies know the names, arguments and errors of the server's own tools."""

import pytest

from tests.support.agents import calls, function, send, task
from tests.support.model import Reply, call
from tests.support.policies import declared

ADD = call("add", {"a": 1})
OUTSIDE = call("sys_os_write", {"path": "../notes.txt", "content": "Hi."})
LOOK = send("scout", {"input": "Look.", "purpose": "explore"})
TWICE = {"consecutive_threshold": 2, "action": "DENY"}


@pytest.mark.parametrize(
    ("handler", "params", "allowed", "denied", "reason"),
    [
        (
            "safety.block_skills",
            {"blocked": ["go"]},
            ADD,
            call("load_skill", {"name": "go"}),
            "'go' is blocked",
        ),
        ("orchestration.spawn_bounds", {"max_dispatches_per_turn": 1}, LOOK, LOOK, "Exceeded 1"),
        (
            "orchestration.headless_subagent_purpose_guard",
            {},
            LOOK,
            send("scout", "Go."),
            "args.purpose",
        ),
        ("orchestration.read_only_os", {}, ADD, OUTSIDE, "not write"),
        ("orchestration.worktree_guard", {}, ADD, OUTSIDE, "outside your worktree"),
        (
            "working_dir.block_working_dir_changes",
            {},
            ADD,
            call("sys_os_shell", {"command": "cd docs"}),
            "docs",
        ),
        (
            "risk_score.risk_score_policy",
            {"tool_points": {"add": 50}, "guarded_tools": ["add"], "escalate_action": "deny"},
            ADD,
            ADD,
            "score is 50",
        ),
        (
            "context.detect_thrashing",
            TWICE,
            call("explode"),
            call("sys_os_read", {"path": "no"}),
            "thrashing",
        ),
        (
            "context.detect_thrashing",
            TWICE,
            task("scout", "Go."),
            task("scout", "Go."),
            "thrashing",
        ),
    ],
)
def test_the_second_call_is_stopped(
    api, actor, bubblewrap, handler, params, allowed, denied, reason
):
    scout = actor("scout", call=["send", "task"]).always(Reply("Lost.", status=400))
    lead = actor(
        "lead",
        tools={"scout": scout, "add": function("add"), "explode": function("explode")},
        os_env={},
        policies={"guard": declared(handler, **params)},
    )
    session = api.start(lead.says(calls(allowed), calls(denied)).file)
    session.ask("Go.")

    first, second = session.outputs()
    assert "by policy" not in first
    assert "by policy" in second
    assert reason in second


def test_a_loop_is_asked_about_and_may_go_on(api, actor):
    agent = actor(tools={"add": function("add")}, policies={"loop": declared("safety.detect_loop")})
    session = api.start(agent.says(*[calls(ADD)] * 4).file)
    session.send("Go.")

    request = session.asked()
    assert len(session.outputs()) == 2
    session.resolve(request)
    session.settled()
    assert session.outputs() == ["2"] * 4


def test_thrashing_goes_by_outcomes_and_not_by_what_outputs_say(api, actor):
    guard = declared("context.detect_thrashing", **TWICE)
    agent = actor(tools={"echo": function("echo")}, policies={"guard": guard})
    session = api.start(agent.says(*[calls(call("echo", {"text": "Error: a log"}))] * 2).file)
    session.ask("Go.")
    assert session.outputs() == ["Error: a log"] * 2
