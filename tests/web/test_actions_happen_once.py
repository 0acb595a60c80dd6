"""Double-clicks, stale tabs, latency and lost responses, on the mechanism that every form uses."""

import pytest
from playwright.sync_api import expect

from tests.support.agents import calls, function
from tests.support.api import ok
from tests.support.coordination import Place
from tests.support.model import call
from tests.support.pages import check, click_again, freeze, slow_down, visit
from tests.support.people import EDIT, PLAIN, READ, grant
from tests.support.policies import fixed


@pytest.fixture
def page(user_page):
    return user_page


@pytest.fixture
def user(server, name):
    with server.api(name) as client:
        yield client


@pytest.fixture
def approval(api, actor, name):
    """Starts a session in which a call waits for the user's approval."""

    def start():
        agent = actor(tools={"add": function("add")}, policies={"g": fixed("ask", "tool_call")})
        session = api.start(agent.says(calls(call("add", {"a": 1}))).file, title="Sums")
        ok(grant(session, name, EDIT))
        session.send("Go")
        session.asked()
        return session

    return start


def centre(control):
    box = control.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def stop_the_clock(page):
    """However busy the machine is, the page then takes the next clicks to come at one moment."""
    page.evaluate("{ const now = Date.now(); Date.now = () => now; }")


def test_a_button_that_moves_under_the_pointer_takes_no_click(page, approval):
    first, second, third = approval(), approval(), approval()
    page.set_viewport_size({"width": 600, "height": 900})
    page.goto("/")
    approve = page.get_by_role("button", name="Approve")
    spot = centre(approve.first)
    stop_the_clock(page)

    page.mouse.click(*spot)
    expect(approve).to_have_count(2)
    assert centre(approve.first) == spot
    page.mouse.click(*spot)  # The second half of a double-click.

    page.get_by_label("Message").fill("Typing ends a double-click.")
    page.evaluate("scrollTo(0, 0)")
    second.event("stop_session")  # By someone else.
    expect(approve).to_have_count(1)
    page.mouse.click(*spot)
    expect(page.get_by_text("The page changed just as you clicked")).to_be_visible()

    first.settled()
    assert first.outputs() == ["2"]
    assert "2" not in second.outputs()
    assert third.outputs() == []


def test_a_second_answer_from_another_tab_is_told_of_the_first(page, approval, name, refusals):
    session, other = approval(), page.context.new_page()
    other.goto("/")
    freeze(other)
    visit(page, session)
    page.get_by_role("button", name="Approve").click()
    session.settled()

    other.get_by_role("button", name="Deny").click()
    expect(other.get_by_text(f"Already approved by {name}")).to_be_visible()
    expect(other.get_by_role("button", name="Deny")).to_have_count(0)
    assert refusals() == ["409"]


def test_a_slow_or_lost_response_starts_one_session(page, user, refusals):
    page.goto("/")
    slow_down(page, 200)
    page.get_by_label("Agent", exact=True).select_option(label="demo")
    page.route("**/sessions", lambda route: (route.fetch(), route.abort()), times=1)
    page.get_by_label("Message").fill("Once")
    page.keyboard.press("Enter")
    expect(page.get_by_text("The server cannot be reached")).to_be_visible()
    assert refusals() == ["ERR_FAILED"]

    page.reload()
    expect(page.get_by_label("Message")).to_have_value("Once")
    page.get_by_label("Agent", exact=True).select_option(label="demo")
    page.get_by_label("Message").press("Enter")
    page.keyboard.press("Enter")
    expect(page.locator(".bubble")).to_have_text(["Once"])
    assert len(ok(user.get("/v1/sessions"))["data"]) == 1


def test_to_dos_are_typed_ahead_closed_once_reopened_and_edited(page, user):
    place = Place(user)
    page.goto(f"/environments/{place.name}?tab=board")
    slow_down(page, 300)
    box, ready = page.get_by_label("New to-do"), page.get_by_role("region", name="Ready")
    box.press_sequentially("Slates\nGutter")
    expect(ready.get_by_role("heading", level=3)).to_have_text(["Slates"])
    expect(box).to_have_value("Gutter")
    slow_down(page, 0)
    box.press("Enter")
    expect(ready.get_by_role("heading", level=3)).to_have_text(["Slates", "Gutter"])

    stop_the_clock(page)
    spot = centre(ready.get_by_role("button", name="Close").first)
    page.mouse.click(*spot)
    expect(ready.get_by_role("heading", level=3)).to_have_text(["Gutter"])
    page.mouse.click(*spot)
    check(page)
    assert [todo["title"] for todo in place.list("todos") if todo["closed_at"]] == ["Slates"]
    page.get_by_role("button", name="Undo").click()
    expect(ready.get_by_role("heading", level=3)).to_have_text(["Slates", "Gutter"])

    ready.get_by_role("button", name="Edit").first.click()
    page.get_by_role("dialog").get_by_label("Title").fill("Tiles")
    page.keyboard.press("Enter")
    expect(ready.get_by_role("heading", level=3)).to_have_text(["Tiles", "Gutter"])


def test_a_nudge_typed_for_one_holder_does_not_reach_the_next(page, user, refusals):
    first, second = user.start(PLAIN, title="First"), user.start(PLAIN, title="Second")
    place = Place(user)
    place.do("switch", first)
    page.goto(f"/environments/{place.name}")
    page.get_by_label("Nudge").fill("Drop the table")
    place.do("claim", second, reason="Urgent")
    expect(page.get_by_role("region", name="Holder")).to_contain_text("Second")

    page.keyboard.press("Enter")
    expect(page.get_by_text(f"Another session holds {place.name} now")).to_be_visible()
    expect(page.get_by_label("Nudge")).to_have_value("Drop the table")
    assert place.list("nudges") == []
    assert refusals() == ["409"]

    expect(page.locator("#nudge-form")).not_to_have_attribute("aria-busy", "true")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Nudge sent.")).to_be_visible()
    assert page.get_by_text("nothing was done").count() == 0
    assert [nudge["session_id"] for nudge in place.list("nudges")] == [second.id]
    visit(page, first)
    expect(page.get_by_text("This session is on hold")).to_be_visible()
    check(page)


def test_share_shows_only_what_the_server_stored(page, user, person, server, open_page, refusals):
    session, dana = user.start(PLAIN), person()
    ok(dana.get("/v1/me"))
    visit(page, session)
    page.get_by_role("button", name="Share").click()
    box, level = page.get_by_label("User's name"), page.get_by_label(f"Access of {dana.name}")
    page.get_by_label("Access", exact=True).select_option("Can edit")
    box.fill(dana.name.upper())
    box.press("Enter")
    page.get_by_role("dialog", name="Did you mean").get_by_role("button", name="Add").click()
    expect(level).to_have_value(str(EDIT))
    guest = open_page(server, extra_http_headers={"X-Forwarded-Email": dana.name})
    visit(guest, session)
    expect(guest.get_by_label("Message")).to_be_visible()
    ok(grant(session, dana.name, READ))
    guest.evaluate("dispatchEvent(new Event('focus'))")
    expect(guest.get_by_text("You can read this session")).to_be_visible()
    guest.close()
    ok(grant(session, dana.name, EDIT))

    page.get_by_label("Access", exact=True).select_option("Can read")
    box.fill(dana.name)
    box.press("Enter")
    expect(page.get_by_text("already can edit, so nothing was changed")).to_be_visible()
    expect(page.locator("#share-add")).not_to_have_attribute("aria-busy", "true")
    assert refusals() == ["409"]

    page.context.set_offline(True)
    level.select_option("Can read")
    expect(page.get_by_text("The server cannot be reached")).to_be_visible()
    expect(level).to_have_value(str(EDIT))
    page.context.set_offline(False)

    click_again(page.get_by_role("button", name=f"Remove {dana.name}"))
    expect(level).to_have_count(0)
    page.get_by_role("button", name="Undo").click()
    expect(level).to_have_value(str(EDIT))
    assert set(refusals()) == {"ERR_INTERNET_DISCONNECTED"}


def test_text_and_files_survive_navigation_and_a_denial(server, open_page, api, refusals):
    page = open_page(server)
    gated = PLAIN | {"name": "gated", "policies": {"g": fixed("deny", "request")}}
    api.start(gated)
    notes = {"name": "notes.txt", "mimeType": "text/plain", "buffer": b"Buy slates."}
    box, chips = page.get_by_label("Message"), page.get_by_role("list", name="Attached files")
    page.goto("/")
    page.locator("#picker").set_input_files(notes)
    box.fill("Read this")
    box.press("Enter")
    expect(page.get_by_text("A policy denied this message")).to_be_visible()
    assert refusals() == ["403"]
    page.reload()
    expect(box).to_have_value("Read this")
    expect(chips).to_have_text("notes.txt")

    page.get_by_label("Agent", exact=True).select_option(label="demo")
    box.press("Enter")
    expect(page.get_by_role("log").get_by_role("link", name="notes.txt")).to_be_visible()

    page.locator("#picker").set_input_files(notes | {"name": "more.txt"})
    expect(chips.locator("li:not([aria-busy])")).to_have_text("more.txt")
    page.get_by_role("link", name="Timeline").click()
    page.get_by_role("link", name="Chat").click()
    expect(chips).to_have_text("more.txt")
    box.press("Enter")
    expect(page.get_by_role("log").get_by_role("link", name="more.txt")).to_be_visible()
    page.goto("/")
    expect(box).to_have_value("")
    expect(page.locator("#attached li")).to_have_count(0)


def test_home_counts_what_needs_me_and_marks_what_is_unread(
    server, open_page, name, user, approval
):
    headers = {"X-Forwarded-Email": name}
    page = open_page(server, extra_http_headers=headers, timezone_id="Asia/Tokyo")
    done = user.start(PLAIN | {"executor": {"harness": "scripted"}}, title="Went well")
    done.ask("Go")
    failed = user.start(PLAIN, title="Has no key")
    failed.send("Go")
    failed.settled("failed")
    approval()

    page.goto("/")
    expect(page).to_have_title("(2) Sessions · Omnigent")
    expect(page.locator(".unread a")).to_have_text(["Has no key", "Went well"])
    assert page.locator("#waiting").bounding_box()["y"] < page.locator("#start").bounding_box()["y"]
    expect(page.locator("time[title$=JST]").first).to_be_visible()
    check(page)
    page.set_viewport_size({"width": 320, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    assert page.evaluate(
        "[...document.querySelectorAll('.topbar nav, .segments, .sessions')]"
        ".every((part) => part.scrollWidth <= part.clientWidth)"
    )

    page.locator("#failures").get_by_role("link").click()
    expect(page.locator("#state")).to_have_text("Failed")
    page = open_page(server, extra_http_headers=headers)  # The marks are not in the browser.
    page.goto("/")
    expect(page).to_have_title("(1) Sessions · Omnigent")
    expect(page.locator(".unread a")).to_have_text(["Went well"])
    page.get_by_role("button", name="Mark all as read").click()
    expect(page.locator(".unread")).to_have_count(0)
    done.ask("Again")
    expect(page.locator(".unread a")).to_have_text(["Went well"])
