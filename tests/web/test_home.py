"""Home, as a user who has a list of their own."""

import pytest
from playwright.sync_api import expect

from tests.support.agents import calls, function
from tests.support.api import ok
from tests.support.model import call
from tests.support.pages import PHONE, check, transcript
from tests.support.people import EDIT, PLAIN, grant
from tests.support.policies import fixed


@pytest.fixture
def page(user_page):
    return user_page


def test_a_first_visit_offers_the_demo_and_says_how_to_add_a_key(own_server, open_page):
    page = open_page(own_server().start())
    page.goto("/")
    expect(page.get_by_role("link", name="Add a provider")).to_be_visible()
    check(page)
    wide = page.viewport_size
    page.set_viewport_size(PHONE)
    expect(page.get_by_role("link", name="Account")).to_be_in_viewport(ratio=1)
    page.set_viewport_size(wide)
    page.get_by_role("button", name="Run the demo").click()

    expect(transcript(page)).to_contain_text("All three have answered")
    expect(page.get_by_text("This is a demo.")).to_be_visible()
    expect(page.locator(".node")).to_have_count(4)
    page.get_by_role("link", name="Sessions").click()
    expect(page.locator(".sessions li")).to_contain_text(["Done"])
    expect(page.get_by_role("link", name="add a provider")).to_be_visible()
    expect(page.locator("#start option:checked")).to_have_text("demo")
    page.get_by_label("Message").fill("Tea or coffee?")
    page.get_by_role("button", name="New session").click()
    expect(page.locator(".bubble")).to_have_text("Tea or coffee?")


def test_a_first_visit_asks_for_no_key_when_there_is_one(own_server, open_page):
    page = open_page(own_server(env={"ANTHROPIC_API_KEY": "set"}).start())
    page.goto("/")

    expect(page.get_by_role("heading", name="Start real work")).to_be_visible()
    expect(page.locator("#start option:checked")).to_have_text("assistant")
    expect(page.get_by_role("link", name="Add a provider")).to_have_count(0)


def test_sessions_are_searched_filtered_and_archived(page, server, name):
    with server.api(name) as api:
        agent_id = ok(api.upload(PLAIN, title="Apples"))["agent_id"]
        for title in ["Pears", *(f"Plum {number}" for number in range(30))]:
            api.create(agent_id=agent_id, title=title)
    titles = page.locator(".sessions a")
    page.goto("/")
    page.get_by_role("link", name="Older").click()
    expect(titles).to_have_text(["Pears", "Apples"])

    page.get_by_role("searchbox").fill("apple")
    expect(titles).to_have_text(["Apples"])
    page.get_by_role("button", name="Archive Apples").click()
    expect(page.get_by_text("No sessions here")).to_be_visible()
    page.get_by_text("Archived", exact=True).click()
    page.reload()
    page.get_by_role("button", name="Restore Apples").click()
    expect(titles).to_have_count(0)


def test_what_waits_for_me_appears_and_is_answered_there(page, server, api, actor, name):
    agent = actor(tools={"add": function("add")}, policies={"g": fixed("ask", "tool_call")})
    session = api.start(agent.says(calls(call("add", {"a": 1}))).file, title="Shared sums")
    ok(grant(session, name, EDIT))
    page.goto("/")
    row = page.locator(".sessions li")
    expect(row).to_contain_text("Idle")
    session.send("Go")

    expect(row).to_contain_text("Needs you")
    check(page)
    page.get_by_role("region", name="Waiting for you").get_by_text("Approve").click()
    expect(row).to_contain_text("Done")
    assert session.outputs() == ["2"]
