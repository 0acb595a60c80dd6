"""What is too long for a model is stored whole, shown cut, and can be read a page at a time."""

import json
import re

import pytest

from tests.support.agents import calls, function, send
from tests.support.api import Session, ok
from tests.support.functions import count_to
from tests.support.model import call

TOOLS = {"count_to": function("count_to")}
POINTER = re.compile(r"sys_read_output\(output_id=(\w+), offset=(\d+)\)")


def read_on(asked, **more):
    output_id, offset = POINTER.search(json.dumps(asked.body)).groups()
    return calls(call("sys_read_output", {"output_id": output_id, "offset": int(offset)} | more))


@pytest.mark.both_modes
def test_five_megabytes_leave_requests_events_and_snapshots_small(api, actor):
    whole = count_to(500_000)
    agent = actor(tools=TOOLS).says(
        calls(call("count_to", {"last": 500_000})),
        lambda asked: read_on(asked, offset=3_000_000, limit=30),
        lambda asked: read_on(asked, offset=10**30),
    )
    session = api.start(agent.file)

    with session.stream() as stream:
        session.ask("Count.")
        stream.wait("response.completed")

    first, second, *_, last = agent.requests
    assert ["sys_read_output" in asked.tools for asked in (first, second)] == [False, True]
    shown, page, beyond = last.outputs
    assert len(shown) < 65_000
    assert shown[:20] == whole[:20]
    assert shown[-20:] == whole[-20:]
    assert page.startswith("000300000\n000300001\n000300002\n\n[1999970 more")
    assert "End of the output" in beyond
    assert len(json.dumps(stream.events)) < 200_000
    assert len(json.dumps(session.get())) < 200_000
    assert session.outputs()[0] == whole
    assert Session(api, ok(session.post("/fork", {}))["id"]).outputs()[0] == whole


def test_the_pages_of_an_output_join_up_and_fit_a_small_window(api, actor):
    def next_page(asked):
        if "End of the output" in asked.outputs[-1]:
            return "Read it."
        offset = re.search(r"from offset (\d+)", asked.outputs[-1])
        return read_on(asked, **({"offset": int(offset[1])} if offset else {}))

    agent = actor(tools=TOOLS, executor={"context_window": 10_000}).always(next_page)
    agent.says(calls(call("count_to", {"last": 1500})))

    api.start(agent.file).ask("Count.")

    shown, *pages = agent.requests[-1].outputs
    texts = [shown.partition("\n...[")[0], *(page.rpartition("\n[")[0] for page in pages)]
    assert "".join(texts) == count_to(1500)
    assert max(map(len, pages)) <= 5000


def test_a_page_of_items_ends_before_it_grows_too_large(api, actor):
    huge = calls(call("count_to", {"last": 1_700_000}), call("count_to", {"last": 1_700_000}))
    session = api.start(actor(tools=TOOLS).says(huge).file)
    session.send("Count.")
    session.settled()

    page = session.get("/items")
    rest = session.get("/items", after=page["last_id"])

    assert page["has_more"] is True
    assert rest["has_more"] is False
    assert len(page["data"][-1]["output"]) == len(rest["data"][0]["output"]) == 17_000_000


def test_a_childs_long_answer_is_read_on_from_where_the_notice_ends(api, actor):
    answer = count_to(3000)
    lead = actor("lead", tools={"scout": actor("scout").says(answer)})
    lead.says(calls(send("scout", "Count.")), "Sent.", read_on)
    session = api.start(lead.file)

    session.ask("Go.")

    assert answer[:12_000] in session.notices()[0]
    assert answer[12_000:12_100] not in session.notices()[0]
    assert session.outputs()[-1].startswith(answer[12_000:])


def test_another_sessions_output_cannot_be_read(api, actor):
    other = api.start(actor(tools=TOOLS).says(calls(call("count_to", {"last": 3}))).file)
    other.ask("Count.")
    wanted = {"output_id": other.items("function_call_output")[0]["id"]}
    session = api.start(actor().says(calls(call("sys_read_output", wanted))).file)

    session.ask("Read.")

    assert session.outputs()[0].startswith("Error: this session has no output")
