"""The tree, the timeline, and what waits for a person."""

import re
from threading import Event

from playwright.sync_api import expect

from tests.support.agents import calls, function, send
from tests.support.model import Reply, call
from tests.support.pages import check, say, transcript, visit
from tests.support.people import READ, grant
from tests.support.policies import fixed

PRICE = {"price": {"input": 10_000, "output": 20_000}}  # A scripted answer then costs $0.20.


def node(page, name):
    return page.locator(".node", has=page.get_by_text(name, exact=True))


def guarded(actor, name):
    agent = actor(name, tools={"add": function("add")}, policies={"g": fixed("ask", "tool_call")})
    return agent.says(calls(call("add", {"a": 1234, "b": 1})), "Added.")


def test_descendants_are_live_and_can_be_opened_messaged_and_cancelled(page, api, actor):
    deep = actor("deep").says(Reply(hold=Event()))
    middle = actor("middle", tools={"deep": deep}).says(calls(send("deep", "Dig")), "Sent.")
    quick = actor("quick", PRICE).says("Quick result", "Quick again")
    lead = actor("lead", tools={"middle": middle, "quick": quick})
    lead.says(calls(send("middle", "Go"), send("quick", "Go")))
    visit(page, api.start(lead.file))
    say(page, "Work")

    expect(node(page, "deep")).to_contain_text("Working")
    expect(node(page, "deep")).to_have_attribute("data-depth", "2")
    expect(node(page, "quick")).to_contain_text(re.compile(r"Done\s*quick-\w+15 tokens\$0.20"))
    expect(page.locator(".is-result")).to_contain_text(re.compile("from quick.*Quick result", re.S))
    expect(page.locator(".bubble")).to_have_text(["Work"])
    check(page)

    page.get_by_role("button", name="Cancel middle").click()
    expect(node(page, "deep")).to_contain_text("Cancelled")
    page.set_viewport_size({"width": 390, "height": 780})
    page.get_by_role("button", name="Team").click()
    node(page, "quick").get_by_role("link").click()
    expect(page).to_have_title(re.compile("quick"))
    say(page, "Once more")
    expect(transcript(page)).to_contain_text("Quick again")


def test_a_large_team_is_narrowed_to_what_is_not_done(page, api, actor):
    late = Event()
    lead = actor(
        "lead", tools={"fast": actor("fast"), "slow": actor("slow").says(Reply(hold=late))}
    )
    lead.says(calls(send("slow", "Go"), *(send("fast", "Go", str(n)) for n in range(10))))
    visit(page, api.start(lead.file))
    say(page, "Work")
    expect(page.locator(".node")).to_have_count(12)

    page.get_by_label("Hide what is done").check()
    expect(page.locator(".node:visible b")).to_have_text(["lead", "slow"])
    late.set()
    expect(page.locator(".node:visible b")).to_have_text(["lead"])


def test_the_timeline_names_the_slow_branch_and_what_each_cost(page, api, actor):
    late = Event()
    fast, slow = actor("fast", PRICE), actor("slow", PRICE).says(Reply("Late", hold=late))
    lead = actor("lead", PRICE, tools={"fast": fast, "slow": slow})
    session = api.start(lead.says(calls(send("fast", "Go"), send("slow", "Go"))).file)
    page.goto(f"/sessions/{session.id}/timeline")
    expect(page.get_by_text("Nothing has run yet")).to_be_visible()
    session.send("Work")
    expect(node(page, "fast")).to_contain_text("Done")
    expect(node(page, "lead")).to_contain_text("Waiting")
    expect(page.locator(".stat").first).to_contain_text(re.compile(r"\d s"))
    late.set()
    expect(page.locator("#state")).to_have_text("Done")

    lanes = page.locator(".lanes tbody tr")
    total = session.get()["total_cost_usd"]
    expect(lanes.locator("td:last-child")).to_have_text([f"${total:.2f}", "$0.20", "$0.20"])
    expect(lanes.nth(1).get_by_role("img")).to_have_accessible_name("Off the critical path")
    expect(lanes.nth(2).get_by_role("img")).to_have_accessible_name("On the critical path")
    expect(page.locator("ol.ranked")).to_contain_text("slow model call")
    check(page)


def test_a_grandchilds_approval_is_answered_on_the_root(page, api, actor):
    middle = actor("middle", tools={"deep": guarded(actor, "deep")}).says(calls(send("deep", "Go")))
    session = api.start(actor(tools={"middle": middle}).says(calls(send("middle", "Go"))).file)
    visit(page, session)
    say(page, "Work")

    card = page.get_by_role("region", name="Approval for deep")
    expect(card.locator("dt, dd")).to_have_text(["a", "1234", "b", "1"])
    expect(node(page, "deep")).to_contain_text("Needs you")
    expect(page.locator("#state")).to_have_text("Needs you")
    expect(page.get_by_role("link", name="Chat 1 waiting for an answer")).to_be_visible()
    card.get_by_role("button", name="Approve").click()
    expect(card).to_have_count(0)
    session.settled()
    assert session.children()[0].children()[0].outputs() == ["1235"]


def test_an_approvals_link_lets_an_editor_answer_and_a_reader_look(open_page, server, api, actor):
    session = api.start(guarded(actor, "agent").file)
    session.send("Go")
    url = session.asked()["params"]["url"]
    grant(session, "reader", READ)
    reader = open_page(server, extra_http_headers={"X-Forwarded-Email": "reader"})
    for address in (url, f"/sessions/{session.id}"):
        reader.goto(address)
        expect(reader.get_by_text("Someone who can edit this session must answer")).to_be_visible()
        expect(reader.get_by_role("button", name=re.compile("Approve|Send"))).to_have_count(0)
    expect(reader.locator("summary")).to_contain_text("Needs you")

    page = open_page(server)
    page.goto(url)
    check(page)
    page.get_by_role("button", name="Deny").click()
    expect(page.get_by_text("Denied by local")).to_be_visible()
    session.settled()
    assert "denied" in session.outputs()[0]


def test_an_answer_being_typed_survives_updates(page, api, actor):
    agent = actor(tools={"interview": function("interview")})
    session = api.start(agent.says(calls(call("interview", {"questions": ["Colour?"]}))).file)
    visit(page, session)
    say(page, "Ask me")
    page.get_by_label("Your answer").press_sequentially("Dark ")
    session.patch(title="Renamed meanwhile")
    expect(page.get_by_role("heading", level=1)).to_have_text("Renamed meanwhile")
    page.keyboard.type("green\n")

    expect(page.locator("#state")).to_have_text("Done")
    assert session.outputs() == ['["Dark green"]']


def test_a_spent_budget_is_raised_in_place(page, api, actor):
    agent = actor("agent", PRICE, tools={"add": function("add")}, limits={"max_cost_usd": 0.1})
    session = api.start(agent.says(calls(call("add", {"a": 1})), "Finished after all.").file)
    visit(page, session)
    say(page, "Go")

    expect(page.get_by_role("region", name="Spent budget")).to_contain_text("$0.20 of $0.10")
    expect(page.locator("#state")).to_have_text("Over budget")
    page.get_by_label("New limit in USD").fill("5")
    page.get_by_role("button", name="Raise and resume").click()
    expect(transcript(page)).to_contain_text("Finished after all.")
    assert session.get()["limits"]["max_cost_usd"] == 5
