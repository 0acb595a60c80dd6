"""How work ended, and going on from there, as a user who is not an admin sees it."""

import json
import re
from threading import Event

import pytest
from playwright.sync_api import expect

from tests.support.agents import calls, function, send
from tests.support.api import ok
from tests.support.model import Reply, call
from tests.support.pages import check, say, transcript, visit
from tests.support.people import EDIT, READ, grant
from tests.support.policies import fixed

ADD = {"add": function("add")}


@pytest.fixture
def page(user_page):
    return user_page


@pytest.fixture
def start(api, name):
    """Starts an agent in a session that the page's user may edit."""

    def start_(agent, **metadata):
        session = api.start(agent.file, **metadata)
        ok(grant(session, name, EDIT))
        return session

    return start_


def export(page, session, suffix):
    return page.request.get(f"/sessions/{session.id}/export.{suffix}").text()


def test_each_ending_has_a_word_and_a_colour_of_its_own(page, start, actor):
    held = actor().says(Reply("Half an ans", stall=Event()))
    agents = {
        "Done": actor().says("Fine."),
        "Failed": actor().says(Reply("Bad key", status=401)),
        "Denied": actor(policies={"g": fixed("deny", "response")}).says("Secret."),
        "Over budget": actor(tools=ADD, limits={"max_tokens": 1}).says(calls(call("add"))),
        "Cancelled": held,
    }
    sessions = {label: start(agent) for label, agent in agents.items()}
    for session in sessions.values():
        session.send("Go")
    held.wait()
    sessions["Cancelled"].event("stop_session")

    page.goto("/")
    colours = set()
    for label, session in sessions.items():
        badge = page.locator(f"#session-{session.id} .badge")
        expect(badge).to_have_text(label)
        colours.add(badge.evaluate("badge => getComputedStyle(badge).color"))
    assert len(colours) == len(sessions)
    expect(page.locator(".sessions")).not_to_contain_text(re.compile(r"\[System|\[Denied"))
    check(page)
    for show, label in (("failed", "Failed"), ("over_budget", "Over budget")):
        page.goto(f"/?show={show}")
        expect(page.locator(".sessions .badge")).to_have_text([label])

    for label, session in sessions.items():
        visit(page, session)
        expect(page.locator("#state")).to_have_text(label)
        expect(page.locator(".is-assistant")).to_have_count(int(label == "Done"))
        expect(page.get_by_role("button", name="Try again")).to_have_count(int(label == "Failed"))
        assert f"\n\nOutcome: {label}\n\n" in export(page, session, "md")
        assert json.loads(export(page, session, "json"))["outcome"] == session.get()["outcome"]
    assert export(page, sessions["Cancelled"], "md").endswith("\n\n## Interrupted\n")
    assert export(page, sessions["Denied"], "md").endswith("## Denial\n\nDenied by policy: Sure?\n")

    page.goto(f"/sessions/{sessions['Over budget'].id}/timeline")
    expect(page.locator(".lanes rect.model")).to_have_count(1)
    expect(page.locator(".lanes")).not_to_contain_text("in progress")


def test_a_denied_message_is_not_shown_as_answered(page, start, actor):
    visit(page, start(actor(policies={"g": fixed("deny", "request")})))
    page.keyboard.type("Let me in\n")

    expect(page.locator(".is-denial")).to_have_text("Denied by policy: Sure?")
    expect(page.locator("#state")).to_have_text("Denied")
    expect(page.locator(".is-assistant")).to_have_count(0)
    expect(page.get_by_label("Message")).to_have_value("Let me in")


def test_a_parent_shows_a_denied_task_as_denied(page, start, actor):
    child = actor("clerk", policies={"g": fixed("deny", "response")}).says("Secret.")
    session = start(actor(tools={"clerk": child}).says(calls(send("clerk", "Go"))))
    session.ask("Work")
    visit(page, session)

    expect(page.locator(".is-result .badge")).to_have_text("Denied")
    page.locator(".node", has_text="Denied").get_by_role("link").click()
    expect(page.locator(".is-denial, .is-mark")).to_have_text(
        ["Denied by policy: Sure?", "Ended with no answer"]
    )
    check(page)


def test_steer_reaches_the_next_step_and_send_waits_for_the_next_response(page, start, actor):
    step = Event()
    agent = actor(tools=ADD).says(Reply(calls=[call("add", {"a": 1})], hold=step), "One.", "Two.")
    visit(page, start(agent))
    steer, box = page.get_by_role("button", name="Steer"), page.get_by_label("Message")
    expect(steer).to_have_count(0)
    say(page, "Start")
    agent.wait()
    say(page, "Afterwards")
    box.fill("By button")
    steer.click()
    expect(box).to_have_value("")
    box.fill("By key")
    box.press("Control+Enter")
    expect(page.locator(".bubble")).to_have_count(4)
    expect(page.locator(".is-user .badge")).to_have_text(
        ["Waits for the next response", "Steers the next step", "Steers the next step"]
    )
    check(page)
    step.set()

    expect(transcript(page)).to_contain_text("Two.")
    assert agent.requests[1].user_texts == ["Start", "By button", "By key"]
    assert agent.requests[2].user_texts[-1] == "Afterwards"
    expect(page.locator(".is-user .badge")).to_have_count(0)
    expect(steer).to_have_count(0)


def test_a_correction_is_answered_at_once_after_interrupt(page, start, actor):
    agent = actor().says(Reply("An essay", stall=Event()), "A poem.")
    visit(page, start(agent))
    say(page, "write an essay")
    agent.wait()
    say(page, "no, a poem")
    page.get_by_role("button", name="Interrupt").click()

    expect(page.locator("#state")).to_have_text("Done")
    expect(page.locator(".is-mark, .prose")).to_have_text(["Interrupted", "A poem."])
    assert agent.requests[1].user_texts[-1] == "no, a poem"


def test_trying_a_failed_child_again_reaches_its_parent_once(page, start, actor):
    child = actor("clerk").says(Reply("Bad key", status=401), "The report.")
    session = start(actor(tools={"clerk": child}).says(calls(send("clerk", "Go"))))
    session.ask("Work")
    visit(page, session.children()[0])
    page.get_by_role("button", name="Try again").click()
    expect(transcript(page)).to_contain_text("The report.")
    session.settled()

    visit(page, session)
    expect(page.locator(".is-result .badge")).to_have_text(["Failed", "Retry"])
    expect(page.locator(".is-result").last).to_contain_text("The report.")
    expect(page.locator(".is-function_call a")).to_have_count(1)
    assert export(page, session, "md").count("## Result from clerk (retry, completed)") == 1


def test_home_shows_a_tree_as_working_while_a_finished_child_answers(page, start, actor):
    reply = Event()
    child = actor("clerk").says("The report.", Reply("Gladly.", hold=reply))
    session = start(actor(tools={"clerk": child}).says(calls(send("clerk", "Go"))))
    session.ask("Work")
    session.children()[0].send("One more thing")

    badge = page.locator(".sessions .badge")
    for address in ("/?show=working", "/"):
        page.goto(address)
        expect(badge).to_have_text("Working")
    reply.set()
    expect(badge).to_have_text("Done")
    page.goto("/?show=working")
    expect(badge).to_have_count(0)


def test_a_paused_tree_resumes_once_its_agent_has_a_higher_budget(
    page, open_page, server, actor, name, tmp_path
):
    agent = actor(f"thrifty-{name}", tools=ADD).says(calls(call("add", {"a": 1})), "Finished.")

    def install(max_tokens):
        path = tmp_path / "agent.yaml"
        path.write_text(json.dumps(agent.file | {"limits": {"max_tokens": max_tokens}}))
        assert server.manage("install", path).returncode == 0

    install(1)
    with server.api(name) as owner:
        agents = ok(owner.get("/v1/agents", params={"limit": 1000}))["data"]
        session = owner.create(agent_id=next(a["id"] for a in agents if a["name"] == agent.name))
        session.send("Go")
        session.settled("failed")
        ok(grant(session, "reader", READ))
    install(1000)

    reader = open_page(server, extra_http_headers={"X-Forwarded-Email": "reader"})
    visit(reader, session)
    expect(reader.get_by_text("must resume it")).to_be_visible()
    expect(reader.get_by_role("button", name="Resume")).to_have_count(0)
    page.goto("/")
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    visit(page, session)
    expect(page.get_by_role("region", name="Spent budget")).not_to_contain_text("has used")
    page.get_by_role("button", name="Resume").click()
    expect(transcript(page)).to_contain_text("Finished.")
    expect(page.locator("#state")).to_have_text("Done")


def test_a_budget_that_only_a_finished_child_has_met_shows_on_home(page, start, actor):
    child = actor("clerk").says("The report.", "Gladly.")
    lead = actor(tools={"clerk": child}).says(calls(send("clerk", "Go")))
    session = start(lead)
    session.ask("Work")
    ok(session.patch(limits={"max_tokens": 1}))
    session.children()[0].send("One more thing")

    page.goto("/")
    expect(page.locator(".sessions .badge")).to_have_text("Over budget")
