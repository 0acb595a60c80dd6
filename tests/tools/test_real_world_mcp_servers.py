import base64
import io
import json
import sys
from pathlib import Path

import pytest
from PIL import Image

from tests.support.agents import calls
from tests.support.api import Session, ok
from tests.support.asking import WIRES
from tests.support.model import Reply, call
from tests.support.policies import fixed
from tests.support.sloppy_mcp import SloppyMcp
from tests.support.using import use
from tests.support.waiting import until

SCRIPT = str(Path(__file__).parents[1] / "support/mcp_server.py")
RESTARTED = "was restarted before this call"


@pytest.fixture
def mcp():
    with SloppyMcp() as server:
        yield server


@pytest.fixture
def start(api, actor, mcp):
    def start(**keys):
        agent = actor(tools={"m": {"type": "mcp", "url": mcp.url}}, **keys)
        return api.start(agent.file), agent

    return start


def reply(*texts, blocks=(), structured=None, **more):
    result = {"content": [*({"type": "text", "text": text} for text in texts), *blocks]}
    result |= {} if structured is None else {"structuredContent": structured}
    return call("m__reply", {"result": result, **more})


def picture(colour):
    Image.new("RGB", (4, 4), colour).save(saved := io.BytesIO(), "PNG")
    return base64.b64encode(saved.getvalue()).decode()


def is_shown(request, colour):
    """Matches how providers take an image. The call's arguments have the picture too."""
    sent, data = json.dumps(request.body), picture(colour)
    return f"base64,{data}" in sent or f'"media_type": "image/png", "data": "{data}"' in sent


def image(colour, media_type="image/png"):
    return {"type": "image", "data": picture(colour), "mimeType": media_type}


def test_structured_content_is_added_unless_the_text_says_the_same(start):
    session, agent = start()
    agent.says(
        calls(
            reply("Found 2", structured={"ids": [1, 2]}),
            reply('{ "b": 2,\n"a": 1}', structured={"a": 1, "b": 2}),
            reply("7", structured={"result": 7}),
            reply("a", "b", structured={"result": ["a", "b"]}),
            reply(structured={"only": True}),
            reply("Nothing", structured={"result": []}),
        )
    )
    session.ask("go")
    assert [text.replace(" ", "") for text in agent.requests[1].outputs] == [
        'Found2\n{"ids":[1,2]}',
        '{"b":2,\n"a":1}',
        "7",
        "a\nb",
        '{"only":true}',
        'Nothing\n{"result":[]}',
    ]


@pytest.mark.parametrize("wire", WIRES)
def test_the_model_sees_images_after_all_outputs_and_also_in_a_fork(api, start, wire):
    session, agent = start(executor=WIRES[wire])
    resource = {"uri": "file:///b.png", "mimeType": "image/png", "blob": picture("blue")}
    embedded = {"type": "resource", "resource": resource}
    made = [image("red"), embedded, image("green", "image/tiff")]
    agent.says(calls(*(reply("Look", blocks=[block]) for block in made)))
    session.ask("go")
    Session(api, ok(session.post("/fork", {}))["id"]).ask("again")

    for request in agent.requests[1:]:
        assert [is_shown(request, c) for c in ("red", "blue", "green")] == [True, True, False]
        assert "image/tiff, which a model cannot read" in request.outputs[2]


def test_only_the_latest_images_are_sent(start):
    session, agent = start()
    use(session, agent, reply(blocks=[image((shade, 0, 0)) for shade in range(10)]))
    request = agent.requests[-1]
    assert [is_shown(request, (shade, 0, 0)) for shade in range(10)] == [False] * 2 + [True] * 8
    assert "leaves out 2 of this output" in request.outputs[0]


def test_an_image_that_the_model_refuses_is_left_out_from_then_on(start):
    session, agent = start()
    agent.says(calls(reply(blocks=[image("red")])))
    agent.always(lambda asked: Reply("No.", status=400) if is_shown(asked, "red") else "Fine.")
    session.ask("go")
    session.ask("again")
    assert session.texts("assistant") == ["Fine.", "Fine."]
    assert [is_shown(request, "red") for request in agent.requests] == [False, True, False, False]


def test_a_denied_output_takes_its_image_with_it(start):
    session, agent = start(policies={"no": fixed("deny", "tool_result")})
    use(session, agent, reply(blocks=[image("red")]))
    assert not is_shown(agent.requests[-1], "red")


@pytest.mark.parametrize(
    ("status", "advice"),
    [(401, "Authorization"), (403, "not allowed"), (404, "/sse"), (405, "/sse"), (502, "log")],
)
def test_a_refused_connection_gives_the_status_and_what_to_do(start, mcp, status, advice):
    mcp.status = status
    session, _ = start()
    session.ask("go")
    (error,) = session.items("error")
    assert f"MCP server m: it answered HTTP {status}" in error["message"]
    assert advice in error["message"]


@pytest.mark.parametrize("status", [404, 400])
def test_an_expired_session_is_opened_again_and_the_call_runs_once(start, mcp, status):
    mcp.expired_status = status
    session, agent = start()
    assert use(session, agent, reply("one")) == ["one"]
    mcp.sessions.clear()
    second, third = use(session, agent, reply("two"), reply("three"))
    assert second.startswith("two")
    assert RESTARTED in second
    assert third == "three"
    assert len(mcp.calls) == 3


@pytest.mark.parametrize("status", [401, 500])
def test_a_call_that_may_have_run_is_not_sent_again(start, mcp, status):
    session, agent = start()
    (output,) = use(session, agent, reply(status=status))
    assert f"HTTP {status}" in output
    assert len(mcp.calls) == 1


def test_instructions_reach_the_prompt_and_a_new_tool_the_next_request(api, start, mcp):
    mcp.instructions = "Call reply first."
    session, agent = start()
    use(session, agent, reply("Added", add="extra"))
    first, second = agent.requests
    assert first.instructions.endswith("about its own tools:\nCall reply first.")
    assert "m__extra" not in first.tools
    assert "m__extra" in second.tools

    api.start(agent.file).ask("Another session has its own connection.")
    assert "m__extra" not in agent.requests[-1].tools


def test_one_malformed_tool_does_not_hide_the_others(start, mcp):
    mcp.tools += [
        {"name": "empty", "inputSchema": {}},
        {"name": "absent", "description": 5, "outputSchema": {"type": "array"}},
        {"name": "nulls", "inputSchema": {"properties": None, "required": True}},
        {"description": "Nameless."},
    ]
    session, agent = start()
    (output,) = use(session, agent, call("m__reply"))
    offered = {name for name in agent.requests[0].tools if name.startswith("m__")}
    assert offered == {"m__reply", "m__empty", "m__absent", "m__nulls"}
    assert output.endswith('A correct call: m__reply({"result": "<result>"})')


def test_a_program_that_is_restarted_says_so_and_can_change_its_tools(api, actor):
    server = {"type": "mcp", "command": sys.executable, "args": [SCRIPT], "keep_alive": 0.1}
    agent = actor(tools={"t": server})
    session = api.start(agent.file)
    count, pid, _ = use(session, agent, call("t__count"), call("t__pid"), call("t__grow"))
    assert count == "1"
    assert "t__grown" in agent.requests[-1].tools
    until(lambda: not Path(f"/proc/{pid}").exists())
    first, second = use(session, agent, call("t__count"), call("t__count"))
    assert first.startswith("1\n")
    assert RESTARTED in first
    assert second == "2"
