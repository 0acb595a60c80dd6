import json
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest

from sessions_app.agents.spec import PolicySpec
from sessions_app.policies.builtins.cost import period_start
from tests.support.policies import FIXED, Bench, builtin


def test_ask_on_os_tools():
    bench = Bench(builtin("safety.ask_on_os_tools"))
    assert bench.shell("ls").reason.endswith("Agent wants to call sys_os_shell('ls'). Approve?")
    assert "Write('a.txt')" in bench.call("Write", file_path="a.txt").reason
    assert bench.call("sys_session_list").result == "ALLOW"


def test_two_call_caps_count_apart():
    cap = builtin("safety.max_tool_calls_per_session", limit=2)
    bench = Bench(cap.model_copy(update={"name": "wide", "params": {"limit": 3}}), cap)
    assert [bench.call("t").result for _ in range(3)] == ["ALLOW", "ALLOW", "DENY"]
    assert bench.last.reason == "Exceeded 2 tool calls this session"


def test_detect_loop_counts_equal_calls_in_its_window_and_starts_over_on_approval():
    bench = Bench(builtin("safety.detect_loop", window=3, threshold=2))
    assert [bench.shell(c).result for c in "abcaa"] == ["ALLOW"] * 4 + ["ASK"]
    bench.approve()
    assert [bench.shell(c).result for c in "aa"] == ["ALLOW", "ASK"]


def test_block_skills():
    bench = Bench(builtin("safety.block_skills", blocked=["Deploy"]))
    assert bench.call("load_skill", name="deploy").result == "DENY"
    assert bench.call("read_skill_file", skill_name="deploy", path="a").result == "DENY"
    assert bench.send("request", "/deploy now").result == "DENY"
    assert bench.call("load_skill", name="review").result == "ALLOW"
    assert bench.send("request", "deploy").result == "ALLOW"


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("mine is 123-45-6789.", "ssn"),
        ("4111 1111 1111 1111", "credit_card"),
        ("write to a.b@example.co.uk", "email"),
        ("call (555) 123-4567", "phone"),
        ("call +44 20 7946 0958", "phone"),
    ],
)
def test_pii_is_found_in_messages_attachments_and_prompts(text, kind):
    bench = Bench(builtin("safety.deny_pii_in_llm_request"))
    attached = {"user_content": "see", "attachments": [{"text": text}]}
    assert bench.send("request", text).reason == f"PII detected ({kind})"
    assert bench.send("request", attached).result == "DENY"
    assert bench.send("llm_request", {"system_prompt_preview": text}).result == "DENY"
    assert bench.send("request", "v1.2.3 of 2024-01-15, build 1700000000").result == "ALLOW"


def test_approved_pii_is_not_asked_about_again():
    bench = Bench(builtin("safety.deny_pii_in_llm_request", action="ask", pii_types=["email"]))
    assert bench.send("request", "a@example.com 123-45-6789").result == "ASK"
    bench.approve()
    assert bench.send("llm_request", {"last_user_message": "a@example.com"}).result == "ALLOW"
    assert bench.send("request", "b@example.com").result == "ASK"


@pytest.mark.parametrize(
    ("handler", "params", "source", "field"),
    [
        ("cost_budget", {}, "usage", "total_cost_usd"),
        ("subagent_cost_budget", {}, "subtree_usage", "total_cost_usd"),
        ("user_daily_cost_budget", {}, "user_period_cost", "day"),
        ("user_period_cost_budget", {"period": "month"}, "user_period_cost", "month"),
    ],
)
def test_a_budget_asks_once_per_threshold_then_denies(handler, params, source, field):
    bench = Bench(builtin(f"cost.{handler}", max_cost_usd=5, ask_thresholds_usd=[1, 3], **params))
    results = []
    for spent in [0.5, 1, 2, 3.5, 4, 5]:
        bench.context[source] = {field: spent}
        results.append(bench.call("t").result)
        bench.approve()
    assert results == ["ALLOW", "ASK", "ALLOW", "ASK", "ALLOW", "DENY"]


def test_a_spent_budget_lets_a_cheap_model_go_on_but_never_one_without_a_price():
    policy = builtin("cost.cost_budget", max_cost_usd=1, expensive_models=["BIG"])
    bench = Bench(policy, usage={"total_cost_usd": 2})
    assert bench.send("request", "hi").result == "DENY"
    bench.context["model"] = "small-model"
    assert bench.send("request", "hi").result == "ALLOW"
    bench.context["model_priced"] = False
    assert "executor.price" in bench.send("request", "hi").reason


def test_calendar_periods():
    periods = ["day", "week", "month", "quarter", "year"]
    starts = [period_start(period, date(2026, 6, 18)).strftime("%m-%d") for period in periods]
    assert starts == ["06-18", "06-15", "06-01", "04-01", "01-01"]


def test_spawn_bounds_start_over_each_turn():
    bench = Bench(builtin("orchestration.spawn_bounds", max_dispatches_per_turn=1))
    tools = ["sys_session_send", "other", "sys_session_send"]
    assert [bench.call(tool).result for tool in tools] == ["ALLOW", "ALLOW", "DENY"]
    bench.context["response_id"] = "resp_2"
    assert bench.call("sys_session_send").result == "ALLOW"


def test_purpose_guard():
    bench = Bench(builtin("orchestration.headless_subagent_purpose_guard"))
    sends = [{"purpose": "review"}, {"purpose": "chat"}, {}, "text"]
    results = [bench.call("sys_session_send", args=args).result for args in sends]
    assert results == ["ALLOW", "DENY", "DENY", "DENY"]


def test_write_guards():
    read_only = Bench(builtin("orchestration.read_only_os", deny_reason="Look only"))
    assert read_only.call("sys_os_edit", path="a").reason == "Look only"
    assert read_only.call("sys_os_read", path="a").result == "ALLOW"
    guard = Bench(builtin("orchestration.worktree_guard", allowed_root="/srv/trees"))
    for path in ["src/a.py", "a/../b", "/srv/trees/x/a"]:
        assert guard.call("sys_os_write", path=path).result == "ALLOW"
    for path in ["../a", "a/../../b", "/etc/a", "~/a", "/srv/trees/../a", "/srv/trees2/a"]:
        assert guard.call("sys_os_write", path=path).result == "DENY"


def test_risk_adds_up_from_tools_results_and_the_actor():
    policy = builtin(
        "risk_score.risk_score_policy",
        tool_points={"search": 10},
        sensitive_labels={"Top Secret": 30},
        guarded_tools=["send"],
        initial_scores_by_actor={"ann": 10},
    )
    bench = Bench(policy)
    bench.call("web__search")
    assert bench.call("mail__send").result == "ALLOW"
    bench.send("tool_result", {"result": {"files": [{"classification": "top secret"}]}})
    assert bench.state == {"risk_score": 40}
    assert bench.call("mail__send").result == "ASK"
    assert bench.call("resend").result == "ALLOW"


def test_thrashing_is_a_run_of_errors_or_a_share_of_them():
    def results(outputs, **params):
        bench = Bench(builtin("context.detect_thrashing", **params))
        return [bench.send("tool_result", output).result for output in outputs]

    bad, worse, fine = "Error: no", '{"exit_code": 3, "error": "status 3"}', '{"error": null}'
    assert results([bad, fine, bad, worse], consecutive_threshold=2) == ["ALLOW"] * 3 + ["ASK"]
    assert results([bad, fine, bad], window=3, window_error_rate=0.6)[1:] == ["ALLOW", "ASK"]


def test_a_task_switch_is_judged_once_there_is_history():
    seen = []

    def judge(instructions, text):
        seen.append(json.loads(text))
        return '{"action": "deny"}'

    bench = Bench(builtin("context.detect_task_switch"), judge=judge)
    assert [bench.send("request", text).result for text in "abc"] == ["ALLOW", "ALLOW", "ASK"]
    assert seen == [{"earlier": ["a", "b"], "latest": "c"}]


@pytest.mark.parametrize(
    ("answer", "result", "reason"),
    [
        ('{"action": "allow", "reason": ""}', "ALLOW", ""),
        ('```json\n{"action": "DENY", "reason": "rude"}\n```', "DENY", "rude"),
        ('{"action": "ask", "reason": "unsure"}', "ASK", "unsure"),
        ("Looks fine to me", "DENY", "did not answer with a verdict"),
        ('{"action": "shrug"}', "DENY", "did not answer with a verdict"),
    ],
)
def test_a_prompt_policy_follows_the_judge_and_fails_closed(answer, result, reason):
    def judge(instructions, text):
        assert "Be {nice}" in instructions
        assert "you fool" in text
        return answer

    bench = Bench(builtin("prompt.prompt_policy", prompt="Be {nice}"), judge=judge)
    assert bench.send("request", "you fool").result == result
    assert reason in bench.last.reason


def test_a_prompt_policy_denies_when_the_model_is_taken_away():
    bench = Bench(builtin("prompt.prompt_policy", prompt="Be nice"))
    assert "OMNIGENT_POLICY_MODEL" in bench.send("request", "hi").reason


def test_cel():
    def run(expression):
        return Bench(builtin("cel.cel_policy", expression=expression, reason="No")).call(
            "t", n=list(range(200))
        )

    assert run('event.target == "t" ? {"result": "DENY"} : null').reason == "No"
    assert run('event.target == "u" ? {"result": "DENY"} : null').result == "ALLOW"
    assert "Key not found" in run("event.nothing").reason
    assert run("true").result == "DENY"
    numbers = "event.data.arguments.n"
    assert "budget" in run(f"{numbers}.map(a, {numbers}.map(b, {numbers}.map(c, 1)))").reason


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ('"a"' + '.replace("a", "aaaaaaaaaa")' * 12, "2 s or 1 GiB"),
        ('["a"]' + ".map(x, x + x + x + x + x + x + x + x)" * 11, "2 s or 1 GiB"),
        (
            'event.data.arguments.n.map(n, event.data.arguments.text.matches("(a|b){900}c"))',
            "2 s or 1 GiB",
        ),
        ("event.data.arguments.few.map(n, event.data.arguments.text)", "64 MiB"),
    ],
    ids=["replacing", "adding", "matching", "answering"],
)
def test_a_costly_cel_expression_denies_and_the_next_is_evaluated(expression, cause):
    costly, cheap = (Bench(builtin("cel.cel_policy", expression=e)) for e in (expression, "null"))

    decision = costly.call("t", n=list(range(9000)), few=list(range(1400)), text="ab" * 25_000)

    assert decision.result == "DENY", decision.reason
    assert cause in decision.reason, decision.reason
    assert cheap.call("t", text="a" * 32_000_000).result == "ALLOW"


def test_cel_expressions_on_many_threads_get_their_own_answers():
    echo = builtin("cel.cel_policy", expression='{"result": "DENY", "reason": event.target}')
    names = [f"tool{number}" for number in range(200)]
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(lambda name: Bench(echo).call(name).reason, names)) == names


def test_the_fixed_policies():
    gate = {"action": "deny", "on_phases": ["tool_call"], "on_tools": ["t"]}
    bench = Bench(
        PolicySpec(name="gate", handler=FIXED, params=gate),
        PolicySpec(name="taint", handler="omnigent._e2e_policy_callables.taint_on_banana"),
        PolicySpec(name="block", handler="omnigent._e2e_policy_callables.block_on_sentinel"),
    )
    assert [bench.call(tool).result for tool in "tu"] == ["DENY", "ALLOW"]
    assert bench.send("request", "hi").result == "ALLOW"
    assert bench.labels == {}
    decision = bench.send("request", "BANANA_TRIGGER BLOCK_THIS_TOKEN")
    assert decision.reason == "contains reserved token 'BLOCK_THIS_TOKEN'"
    assert bench.labels == {"tainted": "1"}
