"""The transcript and the exports say how each call ended."""

from playwright.sync_api import expect

from tests.support.agents import calls, function
from tests.support.model import call
from tests.support.pages import check, transcript, visit

ASK = {"ask": {"type": "function", "handler": "tests.support.functions.ask_about_calls"}}


def test_calls_read_failed_denied_or_cancelled(api, page, actor):
    agent = actor(tools={name: function(name) for name in ("echo", "explode", "add")}, policies=ASK)
    agent.says(
        calls(call("echo", {"text": "Error: is how the log begins"})),
        calls(call("explode")),
        calls(call("add", {"a": 1}), call("add", {"a": 2})),
    )
    session = api.start(agent.file)
    session.send("Go.")
    for _ in range(2):
        session.resolve(session.asked())
    session.resolve(session.asked(), "decline")
    session.settled()

    visit(page, session)

    expect(transcript(page).locator("summary .badge")).to_have_text(
        ["Failed", "Denied", "Cancelled"]
    )
    check(page)
    exported = page.request.get(f"/sessions/{session.id}/export.md").text()
    headings = [line for line in exported.splitlines() if line.startswith("## Tool call: ")]
    assert [line.removeprefix("## Tool call: ") for line in headings] == [
        "echo",
        "explode (Failed)",
        "add (Denied)",
        "add (Cancelled)",
    ]
    items = page.request.get(f"/sessions/{session.id}/export.json").json()["items"]
    outcomes = [item["outcome"] for item in items if "outcome" in item]
    assert outcomes == ["completed", "failed", "denied", "cancelled"]
