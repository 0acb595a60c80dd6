"""The allowed hosts, and a refused request, in the browser."""

from playwright.sync_api import expect

from tests.support.origin import Origin, network
from tests.support.pages import check, click_again, transcript, visit
from tests.support.using import shell, use


def test_an_admin_edits_the_allowed_hosts_and_a_user_reads_them(page, user_page, refusals):
    allow = page.get_by_role("button", name="Allow", exact=True)
    page.goto("/providers")
    page.get_by_role("link", name="Allowed hosts").click()
    page.get_by_label("Hosts", exact=True).fill("one.invalid, https://two.invalid")
    allow.click()
    expect(page.get_by_role("alert")).to_contain_text("no https://")
    assert refusals()
    page.get_by_label("Hosts", exact=True).fill("one.invalid, *.Two.invalid:8443")
    allow.dblclick()
    expect(page.get_by_role("rowheader", name="*.two.invalid:8443")).to_be_visible()
    check(page)

    click_again(page.get_by_role("button", name="Remove one.invalid"))
    expect(page.get_by_role("rowheader", name="one.invalid")).to_have_count(0)
    click_again(page.get_by_role("button", name="Undo"))
    expect(page.get_by_role("rowheader", name="one.invalid")).to_be_visible()

    user_page.goto("/allowed-hosts")
    expect(user_page.get_by_role("rowheader", name="one.invalid")).to_be_visible()
    expect(user_page.get_by_role("main").get_by_role("button", name="Remove")).to_have_count(0)


def test_a_refused_request_shows_with_its_missing_rule(api, page, actor, bubblewrap):
    coder = actor(os_env=network("GET localhost/open"))
    session = api.start(coder.file)
    with Origin(tls=False) as origin:
        use(session, coder, shell(f"curl -so /dev/null '{origin.url}/<b>{'long' * 30}'"))

    visit(page, session)
    transcript(page).get_by_text("Network error").click()
    expect(transcript(page).locator(".notice")).to_contain_text(f'"GET {origin.host}/<b>long')
    check(page)
