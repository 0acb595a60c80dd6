"""Takes docs/team.png, with scripted models: `pytest tests/bench/team_picture.py`."""

from threading import Event

from playwright.sync_api import expect

from tests.support.agents import send
from tests.support.model import Reply
from tests.support.pages import visit
from tests.support.policies import fixed
from tests.support.processes import ROOT
from tests.support.using import WRITABLE, shell

CAUSE = "`retry.py` waits a fixed second, so every failed hook comes back **at the same moment**."


def test_take_the_picture(open_page, server, api, actor):
    def member(name, model, *replies, **keys):
        agent = actor(name, {"price": {"input": 3, "output": 15}}, os_env=WRITABLE, **keys)
        agent.model_name = agent.executor["model"] = model
        return agent.says(*replies)

    def reply(text="", *made, **more):
        return Reply(text, list(made), usage=(9000 + 170 * len(text), 700), **more)

    found = Event()
    tester = member("tester", "gpt-5-mini", reply(hold=Event()))
    testing = reply("", send("tester", "Run the tests", "Run the tests"))
    install = reply("", shell("pip install tenacity"))
    guard = fixed("ask", "tool_call", reason="This installs a package.")
    team = {
        "researcher": member("researcher", "gpt-5", reply(CAUSE, hold=found)),
        "reviewer": member("reviewer", "gpt-5-codex", testing, reply(), tools={"tester": tester}),
        "coder": member("coder", "claude-sonnet-4-5", install, policies={"packages": guard}),
    }
    plan = reply(
        "I'll split this three ways.",
        send("researcher", "Find out why the retries pile up", "Find the cause"),
        send("reviewer", "Check what the webhook tests cover", "Check the tests"),
        send("coder", "Add exponential backoff with jitter", "Add backoff"),
    )
    lead = member("lead", "claude-opus-4-5", plan, reply(), reply(hold=Event()), tools=team)
    session = api.start(lead.file, title="Fix the webhook retry storm")
    session.send("Our webhook retries overload customers' servers. Find out why, and fix it.")
    tester.wait(), session.asked(), lead.wait(2)
    found.set()
    lead.wait(3)

    page = open_page(server, viewport={"width": 1240, "height": 880}, reduced_motion="reduce")
    visit(page, session)
    expect(page.locator(".is-result")).to_be_visible()
    page.get_by_label("Message").blur()
    page.screenshot(path=ROOT / "docs" / "team.png")
