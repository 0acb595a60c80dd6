"""Creating, testing, pausing and deleting automations in a browser."""

from playwright.sync_api import expect

from tests.support.api import ok
from tests.support.automations import Receiver
from tests.support.pages import PHONE, check


def create(page, kind, name):
    page.goto("/automations")
    page.get_by_role("link", name=f"New {kind}").click()
    page.get_by_label("Name").fill(name)
    if kind != "webhook":
        page.get_by_label("Agent").select_option(label="demo")
        page.get_by_label("Prompt").fill("Write the report.")


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def test_a_schedule_needs_no_rrule(server, open_page, name):
    user = {"X-Forwarded-Email": name}
    page, api = (
        open_page(server, extra_http_headers=user, timezone_id="Asia/Tokyo"),
        server.api(name),
    )
    create(page, "schedule", "<b>Weekly</b>")
    page.get_by_label("Repeat").select_option(label="By a cron expression")
    page.get_by_label("Cron expression").fill("often")
    expect(page.locator("#preview")).to_contain_text("For example")
    page.get_by_label("Repeat").select_option(label="Every week")
    page.locator("[name=weekday]").select_option(label="Friday")
    page.locator("[name=time]").fill("17:30")
    expect(page.locator("#preview li")).to_contain_text(["Fri"] * 5)
    check(page)

    page.get_by_role("button", name="Create schedule").dblclick()
    card = page.get_by_role("article", name="<b>Weekly</b>")
    expect(card).to_contain_text("17:30 JST")
    (stored,) = ok(api.get("/v1/scheduled-tasks"))["scheduled_tasks"]
    assert (stored["cron"], stored["timezone"]) == ("30 17 * * FRI", "Asia/Tokyo")
    press(card, "Run now")
    expect(card.get_by_role("link", name="Done")).to_be_visible()
    press(card, "Pause")
    expect(card).not_to_contain_text("Next:")
    check(page)

    card.get_by_role("link", name="Edit").click()
    expect(page.locator("[name=weekday]")).to_have_value("FRI")
    page.get_by_label("Name").fill("Fridays")
    press(page, "Save")
    expect(page.get_by_role("heading", level=1)).to_have_text("Fridays Paused")
    press(page, "Delete")
    press(page.get_by_role("dialog"), "Delete")
    expect(page.get_by_text("A schedule starts a run")).to_be_visible()


def test_a_trigger_shows_its_secret_once_and_can_be_tried(user_page, refusals):
    page = user_page
    create(page, "trigger", "Issues")
    page.get_by_label("Filter").fill("payload.action == 'opened'")
    press(page, "Create trigger")
    expect(page.locator("#secret")).to_contain_text("whsec_")
    page.get_by_role("link", name="Done").click()

    press(page, "Test")
    page.get_by_label("Payload").fill('{"action": "closed"}')
    press(page, "Send event")
    expect(page.get_by_role("dialog")).to_contain_text("The filter did not match.")
    page.get_by_label("Payload").fill('{"action": "opened"}')
    page.get_by_role("button", name="Send event").press("Enter")

    expect(page.locator("#history tbody .badge")).to_have_text(["Done", "Skipped"])
    assert "whsec_" not in page.content()
    assert refusals() == ["400"]
    check(page)


def test_a_webhooks_log_shows_an_error_and_sends_again(page):
    with Receiver() as receiver:
        receiver.answers.append((410, {}))
        create(page, "webhook", "Mine")
        page.get_by_label("URL").fill(receiver.url)
        press(page, "Create webhook")
        secret = page.locator("#secret").inner_text()
        page.get_by_role("link", name="Done").click()

        press(page, "Test")
        expect(page.locator("#history")).to_contain_text("The receiver answered 410")
        press(page, "Resume")
        expect(page.get_by_role("button", name="Pause")).to_be_visible()
        press(page, "Send again")

        expect(page.locator("#history")).to_contain_text("Delivered")
        assert [each.verified(secret)["type"] for each in receiver.posted] == ["webhook.test"] * 2
    press(page, "Delete")
    press(page.get_by_role("dialog"), "Delete")
    page.wait_for_url("/automations")
    page.set_viewport_size(PHONE)  # An admin has the most links.
    assert page.locator(".topbar nav").evaluate("(nav) => nav.scrollWidth <= nav.clientWidth")
