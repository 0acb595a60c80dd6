"""An ACP agent from no vendor: it logs to stdout, loads no session and reports its own usage."""

import sys

from tests.support.api import ok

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
