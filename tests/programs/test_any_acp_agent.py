"""An ACP agent from no vendor: it logs to stdout, loads no session and reports its own usage."""

import sys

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


def test_it_is_told_its_prompt_and_the_story_so_far_and_its_usage_counts(api):
    executor = {"harness": "acp:echo", "command": [sys.executable, "-c", AGENT]}
    agent = {"name": "echo", "prompt": "Repeat.", "executor": executor}
    session = api.start(agent | {"os_env": {"sandbox": {"type": "none"}}})

    assert session.ask("One.") == "<instructions>\nRepeat.\n</instructions>\n\nOne."
    second = session.ask("Two.")

    assert "<user>One.</user>" in second
    assert second.endswith("</history>Two.")
    (used,) = session.get()["usage_by_model"].values()
    assert (used["input_tokens"], used["output_tokens"]) == (14, 6)
