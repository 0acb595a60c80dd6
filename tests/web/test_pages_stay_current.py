"""Reloads, lost connections, restarts, many tabs and large sessions."""

from threading import Event

import pytest
from playwright.sync_api import expect

from tests.support.api import message
from tests.support.model import Reply
from tests.support.pages import say, transcript, visit

BLOCKS = [f"Paragraph {number}." for number in range(6)]
# Going offline refuses new requests only. `drop()` breaks those in progress.
DROPPABLE = """{
  let line = new AbortController();
  const real = fetch;
  window.drop = () => (line.abort(), (line = new AbortController()));
  window.fetch = (url, { signal, ...rest } = {}) =>
    real(url, { ...rest, signal: AbortSignal.any([line.signal, signal].filter(Boolean)) });
}"""


@pytest.mark.parametrize("mode", ["default", "redis"])
@pytest.mark.long
def test_a_reload_in_mid_answer_shows_all_of_it_once(page, api, actor):
    rest = Event()
    session = api.start(actor().says(Reply("\n\n".join(BLOCKS), stall=rest)).file)
    with session.stream() as other:
        visit(page, session)
        say(page, "Write")
        expect(page.locator("#drafts p")).to_have_text(BLOCKS)
        page.reload()
        expect(page.locator("#drafts p")).to_have_text(BLOCKS)
        rest.set()
        other.wait("response.completed")

    expect(transcript(page)).to_contain_text(BLOCKS[-1])
    expect(page.locator(".prose p")).to_have_text(BLOCKS)
    assert "response.output_text.draft" not in other.types


def test_what_happens_while_the_connection_is_down_is_shown_once(page, api, actor, console_errors):
    first, second = Event(), Event()
    agent = actor().says(Reply("One", stall=first), Reply("Two", stall=second))
    session = api.start(agent.file)
    page.add_init_script(DROPPABLE)
    visit(page, session)
    say(page, "A")
    expect(page.locator(".prose")).to_have_text(["One"])

    page.context.set_offline(True)
    page.evaluate("drop()")
    expect(page.get_by_text("The connection is lost")).to_be_visible()
    first.set()
    session.send("B")
    agent.wait(2)
    page.context.set_offline(False)

    expect(page.locator("#drafts .prose")).to_have_text(["Two"])
    second.set()
    expect(page.locator("#state")).to_have_text("Done")
    expect(page.locator(".prose")).to_have_text(["One", "Two"])
    expect(page.locator(".bubble")).to_have_text(["A", "B"])
    assert all("net::ERR_" in error for error in console_errors)
    console_errors.clear()


def test_a_message_whose_answer_was_lost_is_not_sent_twice(page, api, actor, console_errors):
    session = api.start(actor().file)
    visit(page, session)
    page.route("**/events", lambda route: (route.fetch(), route.abort()), times=1)
    page.get_by_label("Message").fill("Once")
    page.get_by_role("button", name="Send").click()
    expect(page.get_by_text("The server cannot be reached")).to_be_visible()

    say(page, "Once")
    assert session.texts("user") == ["Once"]
    say(page, "Once")
    assert session.texts("user") == ["Once", "Once"]
    assert "net::ERR_" in console_errors.pop()


def test_a_restart_in_mid_answer_loses_and_repeats_nothing(
    own_server, open_page, actor, console_errors
):
    server = own_server(env={"OMNIGENT_LEASE_SECONDS": "2"}).start()
    rest = Event()
    agent = actor().says(Reply("A first try", stall=Event()), Reply("The answer", stall=rest))
    page = open_page(server)
    with server.api() as api:
        visit(page, api.start(agent.file))
    say(page, "Write")
    expect(page.locator(".prose")).to_have_text(["A first try"])

    server.stop()
    expect(page.get_by_text("The connection is lost")).to_be_visible()
    page.get_by_label("Message").fill("Kept")
    page.get_by_role("button", name="Send").click()
    expect(page.get_by_text("The server cannot be reached")).to_be_visible()
    server.start()

    expect(page.locator(".prose")).to_have_text(["The answer"])
    rest.set()
    expect(page.locator("#state")).to_have_text("Done")
    expect(page.locator(".bubble, .prose")).to_have_text(["Write", "The answer"])
    expect(page.get_by_label("Message")).to_have_value("Kept")
    expect(page.get_by_text("The connection is lost")).to_be_hidden()
    assert all("net::ERR_" in error for error in console_errors)
    console_errors.clear()


@pytest.mark.long
def test_ten_tabs_do_not_block_one_another(page, api, actor):
    rest = Event()
    session = api.start(actor().says(Reply("For all to see", stall=rest)).file)
    tabs = [page, *(page.context.new_page() for _ in range(9))]
    for tab in tabs:
        visit(tab, session)

    say(page, "From the oldest tab")
    expect(page.locator("#drafts")).to_contain_text("For all to see")
    rest.set()
    for tab in tabs:
        expect(transcript(tab)).to_contain_text("For all to see")


def test_a_long_session_opens_at_its_end_and_pages_back(page, api, actor):
    agent_id = api.start(actor().file).get()["agent_id"]
    history = [message(f"Line {number}") for number in range(10_000)]
    visit(page, api.create(agent_id=agent_id, initial_items=history))

    expect(page.get_by_text("Line 9999")).to_be_in_viewport()
    page.get_by_role("button", name="Show earlier").click()
    expect(page.locator(".bubble")).to_have_text([f"Line {n}" for n in range(9880, 10_000)])
    expect(page.get_by_text("Line 9940")).to_be_in_viewport()
    page.get_by_role("button", name="Latest").click()
    expect(page.get_by_text("Line 9999")).to_be_in_viewport()


def test_a_cookie_alone_changes_nothing(own_server, open_page, actor):
    server = own_server(flags=()).start()
    page = open_page(server)
    with server.api() as api:
        session = api.start(actor().says("Hello back").file)
        page.goto(server.web.wait_for(r"http\S+/login/\S+")[0])
        for address in (f"{session.path}/events", "/sessions"):
            assert page.request.post(address, data=message("Forged")).status == 403
        visit(page, session)
        say(page, "Hello")
        expect(transcript(page)).to_contain_text("Hello back")
        assert session.texts("user") == ["Hello"]
