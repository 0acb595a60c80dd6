import pytest

from sessions_app.agents.spec import PolicySpec
from tests.support.policies import OWN, Bench, builtin


def says(name, result="ALLOW", policy=None, **verdict):
    config = {"verdict": {"result": result, **verdict}}
    return PolicySpec(name=name, handler=OWN + "answer", config=config, **policy or {})


def own(function, **fields):
    return PolicySpec(name=function, handler=OWN + function, **fields)


def test_the_first_deny_ends_the_run_and_drops_what_an_ask_held():
    bench = Bench(
        says("a", set_labels={"a": "1"}),
        says("b", "ASK", set_labels={"b": "1"}),
        says("c", "DENY", reason="no", set_labels={"c": 1}),
        says("d", "DENY", reason="never", set_labels={"d": "1"}),
    )
    decision = bench.shell("ls")
    bench.approve()
    assert decision.result == "DENY"
    assert decision.reason == "no"
    assert decision.policy_name == "c"
    assert bench.labels == {"a": "1", "c": "1"}


def test_asks_merge_and_their_writes_wait_for_approval():
    bench = Bench(
        says("a", "ask", {"ask_timeout": 60}, reason="One?", set_labels={"seen": "yes"}),
        says("b", state_updates={"free": 1}),
        says("c", "ask", {"ask_timeout": 5}, reason="Two?", state_updates={"held": 1}),
    )
    decision = bench.shell("ls")
    assert decision.result == "ASK"
    assert decision.reason == "a: One?; c: Two?"
    assert decision.policy_name == "a"
    assert decision.ask_timeout == 5
    assert bench.labels == {}
    assert bench.state == {"free": 1}
    bench.approve()
    assert bench.labels == {"seen": "yes"}
    assert bench.state == {"free": 1, "held": 1}


def test_a_condition_needs_every_label_to_have_one_of_its_values():
    bench = Bench(says("gate", "DENY", {"condition": {"a": ["1", "2"], "b": ["x"]}}))
    results = []
    for bench.labels in [{}, {"a": "2"}, {"a": "3", "b": "x"}, {"a": "2", "b": "x"}]:
        results.append(bench.shell("ls").result)
    assert results == ["ALLOW", "ALLOW", "ALLOW", "DENY"]


def test_a_label_needs_a_declared_key_and_an_allowed_value():
    bench = Bench(
        says("a", policy={"set_labels": ["mine"]}, set_labels={"mine": "1", "other": "1"}),
        says("b", set_labels={"level": "silly", "tier": "low", "omnigent.closed": "true"}),
        label_values={"level": ("low",), "tier": ("low",)},
    )
    bench.shell("ls")
    assert bench.labels == {"mine": "1", "tier": "low"}


def test_state_updates():
    updates = [
        {"key": "n", "action": "increment", "value": 2},
        {"key": "log", "action": "append", "value": "x"},
        {"key": "old", "action": "delete"},
        {"key": "k", "action": "set", "value": {"a": None}},
    ]
    bench = Bench(says("a", state_updates=updates))
    bench.state = {"old": 1}
    bench.shell("ls")
    bench.shell("ls")
    assert bench.state == {"n": 4, "log": ["x", "x"], "k": {"a": None}}


def test_one_policy_cannot_reset_what_another_remembers():
    cap = builtin("safety.max_tool_calls_per_session", limit=1)
    bench = Bench(cap, says("reset", state_updates={f"omnigent.session.agent/{cap.name}": 0}))
    assert [bench.shell("ls").result for _ in range(2)] == ["ALLOW", "DENY"]


@pytest.mark.parametrize(
    ("phase", "data", "expected"),
    [
        ("request", "a secret", {"user_content": "a ***", "attachments": []}),
        (
            "tool_call",
            {"name": "t", "arguments": {"a": "secret"}},
            {"name": "t", "arguments": {"a": "***"}},
        ),
        ("tool_result", "a secret", {"result": "a ***"}),
        ("response", "a secret", "a ***"),
    ],
)
def test_replaced_data_reaches_later_policies_and_the_action(phase, data, expected):
    assert Bench(own("redact")).send(phase, data).data == expected
    assert Bench(own("redact"), own("echo")).send(phase, data).reason == repr(expected)


def test_changing_the_event_in_place_changes_nothing():
    assert "'ls'" in Bench(own("meddle"), own("echo")).shell("ls").reason


@pytest.mark.parametrize(
    ("policy", "reason"),
    [
        (own("slow_refusal"), "later"),
        (own("refuser"), "by default"),
        (own("refuser", params={"reason": "given"}), "given"),
        (own("echo", params={}), "'ls'"),
    ],
)
def test_the_forms_of_a_handler(policy, reason):
    decision = Bench(policy).shell("ls")
    assert decision.result == "DENY"
    assert reason in decision.reason


@pytest.mark.parametrize(
    "policy",
    [
        own("crash"),
        own("gone"),
        own("answer", config={"verdict": True}),
        own("answer", config={"verdict": "ALLOW"}),
        own("answer", config={"verdict": {}}),
        says("odd", "MAYBE"),
        says("odd", data={"name": "other", "arguments": {}}),
        says("odd", state_updates=[{"key": "n", "action": "increment", "value": "x"}]),
        says("odd", state_updates={"n": float("nan")}),
    ],
)
def test_a_policy_that_fails_denies_by_name(policy):
    decision = Bench(policy).shell("ls")
    assert decision.result == "DENY"
    assert decision.reason.startswith(f"policy {policy.name} failed")
