"""From a failure in the chat to the request that caused it."""

import pytest
from playwright.sync_api import expect

from tests.support.agents import calls, function
from tests.support.asking import WIRES
from tests.support.model import Reply, call


@pytest.mark.parametrize("wire", WIRES)
def test_a_failed_request_is_shown_as_text(api, actor, page, server, wire):
    tools = {"get_weather": function("get_weather")}
    agent = actor(executor=WIRES[wire], prompt="Be <b>brief</b>.", tools=tools)
    refusal = Reply("No <i>credit</i>.", status=402, headers={"x-request-id": "req_7"})
    agent.says(calls(call("get_weather", {"city": "Oslo"})), refusal)
    session = api.start(agent.file)
    session.send("Weather?\nIn <u>Oslo</u>.")
    session.settled("failed")

    page.goto(f"{server.url}/sessions/{session.id}")
    page.get_by_role("link", name="See what was sent to the model").click()
    expect(page.locator("#requests tbody tr")).to_have_count(2)
    page.locator("#requests tbody a").first.click()

    expect(page.locator("#error")).to_contain_text("No <i>credit</i>.")
    expect(page.get_by_text("req_7")).to_be_visible()
    expect(page.locator("#history pre")).to_contain_text(
        ["Be <b>brief</b>.", "Weather?\nIn <u>Oslo</u>.", "get_weather", "raining"]
    )
    expect(page.locator("#tools summary").filter(has_text="get_weather")).to_be_visible()
    expect(page.locator("#options")).to_contain_text(agent.model_name)
    with page.expect_download() as download:
        page.get_by_role("link", name="JSON").click()
    assert "req_7" in download.value.path().read_text()
