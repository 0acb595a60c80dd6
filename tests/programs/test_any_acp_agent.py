"""An ACP agent from no vendor: it logs to stdout, loads no session and reports its own usage."""

import csv
import sys
import threading

import pytest

from tests.support.api import ok
from tests.support.model import Reply
from tests.support.policies import fixed
from tests.support.providers import add_provider, failure, through
from tests.support.waiting import until

AGENT = """
import json, sys

def send(**message):
    print("{ " + json.dumps({"jsonrpc": "2.0", **message})[1:], end="\\r\\n", flush=True)

for line in sys.stdin:
    asked, result = json.loads(line), {"sessionId": "s"}
    print("{ level: 'debug' }", "42", '{"cut', "", sep="\\n")
    if asked["method"] == "session/prompt":
        heard = {"type": "text", "text": "".join(p["text"] for p in asked["params"]["prompt"])}
        update = {"sessionUpdate": "agent_message_chunk", "content": heard}
        send(method="session/update", params={"update": update})
        result = {"stopReason": "end_turn", "usage": {"inputTokens": 7, "outputTokens": 3}}
    send(id=asked["id"], result=result)
"""
PRICE = {"input": 1000, "output": 1000}
UNSANDBOXED = {"sandbox": {"type": "none"}}


def running(actor, script, **keys):
    executor = {"harness": "acp:echo", "command": [sys.executable, "-c", script], "price": PRICE}
    return actor(executor=executor, os_env=UNSANDBOXED, **keys)


def ledger(api, agent):
    rows = csv.DictReader(api.get("/v1/usage.csv").content.decode("utf-8-sig").splitlines())
    return [row for row in rows if row["model"] == agent.model_name]


def test_it_is_told_its_prompt_and_the_history_and_its_usage_counts(api):
    executor = {"harness": "acp:echo", "command": [sys.executable, "-c", AGENT]}
    agent = {"name": "echo", "prompt": "Repeat.", "executor": executor}
    session = api.start(agent | {"os_env": {"sandbox": {"type": "none"}}})

    assert session.ask("One.") == "<instructions>\nRepeat.\n</instructions>\n\nOne."
    second = session.ask("Two.")

    assert "<user>One.</user>" in second
    assert second.endswith("</history>Two.")
    (used,) = session.get()["usage_by_model"].values()
    assert (used["input_tokens"], used["output_tokens"]) == (14, 6)


def test_under_a_cap_it_cannot_ask_for_another_model_that_has_no_price(api, actor, model):
    side_job = """
import os, urllib.request as web
key = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
web.urlopen(web.Request(os.environ["OPENAI_BASE_URL"] + "/responses", b'{"model": "odd"}', key))
"""
    command = [sys.executable, "-c", side_job + AGENT]
    executor = {"harness": "acp:echo", "command": command, "model": "gpt-4o"}
    session = api.start(actor(executor=executor, os_env={"sandbox": {"type": "none"}}).file)
    ok(api.put("/v1/users/local/limits", json={"max_cost_usd_per_day": 10**6}))
    try:
        session.send("Go.")
        error = session.settled("failed")["last_task_error"]
    finally:
        ok(api.put("/v1/users/local/limits", json={}))

    assert "the price of odd is not known" in error["message"]
    assert model.requests("odd") == []


def test_a_429_through_the_gateway_pauses_the_provider(api, actor, model):
    asking = """
import json, os, urllib.request as web
key = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
said = [{"role": "user", "content": "Hi"}]
body = json.dumps({"model": os.environ["OPENAI_MODEL"], "input": said, "stream": True})
try:
    web.urlopen(web.Request(os.environ["OPENAI_BASE_URL"] + "/responses", body.encode(), key))
except OSError:
    pass
"""
    name = add_provider(api, model)
    executor = through(name, harness="acp:echo", command=[sys.executable, "-c", asking + AGENT])
    agent = actor(executor=executor, os_env=UNSANDBOXED)
    agent.says(Reply("Slow down", status=429, headers={"Retry-After": "500"}))

    api.start(agent.file).ask("Go.")

    assert len(agent.requests) == 1
    assert ok(api.get(f"/v1/providers/{name}"))["paused_until"]


def test_under_a_budget_a_program_with_no_model_is_told_to_name_one(api):
    executor = {"harness": "acp:echo", "command": [sys.executable, "-c", AGENT]}
    agent = {"name": "echo", "prompt": "Repeat.", "executor": executor, "os_env": UNSANDBOXED}

    error = failure(api.start(agent | {"limits": {"max_cost_usd": 1}}))

    assert error["code"] == "price_unknown"
    assert "the program picks its own model" in error["message"]
    assert "executor.model" in error["message"]


@pytest.mark.parametrize("report", ["None", '{"inputTokens": 0, "outputTokens": 0}'])
def test_with_no_report_its_usage_is_estimated_and_its_budget_binds(api, actor, report):
    script = AGENT.replace('{"inputTokens": 7, "outputTokens": 3}', report)
    agent = running(actor, script, limits={"max_cost_usd": 1})
    session = api.start(agent.file)

    echo = session.ask("four" * 1000)

    (row,) = ledger(api, agent)
    assert row["estimated"] == "True"
    assert int(row["input_tokens"]) > 1000
    assert int(row["output_tokens"]) == pytest.approx(len(echo) / 4, abs=5)
    assert session.get()["total_cost_usd"] == float(row["cost_usd"]) > 2
    session.send("More.")
    session.wait(lambda now: now["outcome"] == "over_budget")


def test_an_interrupt_while_it_waits_for_a_tool_bills_its_steps_so_far(api, actor):
    ask = """call = {"toolCallId": "t", "name": "write", "rawInput": {"text": "four" * 1000}}
        send(id=9, method="session/request_permission", params={"toolCall": call, "options": []})
        sys.stdin.read()
        result = {"stopReason\""""
    script = AGENT.replace('result = {"stopReason"', ask)
    agent = running(actor, script, policies={"ask": fixed("ASK", "tool_call")})
    session = api.start(agent.file)
    session.send("Go.")
    session.asked()

    session.event("interrupt")

    (row,) = until(lambda: [r for r in ledger(api, agent) if r["estimated"] == "True"], "a row")
    assert int(row["output_tokens"]) == pytest.approx(1000, abs=100)


def test_an_interrupted_request_is_billed_for_what_the_program_sent(api, actor):
    request = """
import json, os, urllib.request as web
key = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
said = [{"role": "user", "content": "word " * 80_000}]
body = json.dumps({"model": os.environ["OPENAI_MODEL"], "input": said, "stream": True})
web.urlopen(web.Request(os.environ["OPENAI_BASE_URL"] + "/responses", body.encode(), key))
"""
    agent = running(actor, request + AGENT).says(Reply("Late.", hold=threading.Event()))
    session = api.start(agent.file)
    session.send("Go.")
    agent.wait()

    session.event("interrupt")

    (row,) = until(lambda: ledger(api, agent), "a row in the ledger")
    assert row["estimated"] == "True"
    assert int(row["input_tokens"]) == pytest.approx(100_000, abs=50)
