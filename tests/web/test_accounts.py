import re
import secrets

import pytest
from playwright.sync_api import expect

from tests.support.model import Reply
from tests.support.pages import check
from tests.support.people import PLAIN

PASSWORD = "a long walk to the shed"


@pytest.fixture(scope="module")
def server(locked_server):
    return locked_server


@pytest.fixture
def name():
    return f"user-{secrets.token_hex(4)}"


def log_in(page, name, password):
    page.get_by_label("Username").fill(name)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Log in").click()


def save_password(page, password):
    page.get_by_label("New password").fill(password)
    page.get_by_label("Repeat it").fill(password)
    page.get_by_role("button", name="Save password").click()


def test_from_a_link_to_a_password_and_a_token(server, page, name, console_errors):
    link = server.manage("login", name).stdout.strip()
    page.goto(link)
    page.get_by_role("link", name="Account").click()
    expect(page.get_by_text("You have none yet")).to_be_visible()
    save_password(page, "password")
    expect(page.get_by_text("too common")).to_be_visible()
    save_password(page, PASSWORD)
    expect(page.get_by_text("Your password is saved")).to_be_visible()
    expect(page.get_by_label("Old password")).to_be_visible()

    page.get_by_label("Name of a new token").fill("<b>laptop</b>")
    page.get_by_role("button", name="Create token").click()
    token = page.locator("#secret").inner_text()
    check(page)
    assert server.api(token=token).get("/v1/me").json() == {"user_id": name, "is_admin": False}
    page.reload()
    assert token not in page.content()
    expect(page.get_by_role("row", name="<b>laptop</b>")).not_to_contain_text("Never")
    page.get_by_role("button", name="Revoke <b>laptop</b>").click()
    page.get_by_role("dialog").get_by_role("button", name="Revoke").click()
    expect(page.get_by_role("table")).to_have_count(0)
    assert server.api(token=token).get("/v1/me").status_code == 401

    page.get_by_role("button", name="Log out").click()
    assert page.goto(link).status == 403
    assert "403" in console_errors.pop()
    page.goto("/usage?days=7")
    log_in(page, name, "not it")
    expect(page.get_by_role("alert")).to_have_text("Wrong name or password.")
    check(page)
    log_in(page, name, PASSWORD)
    expect(page).to_have_url(re.compile(r"/usage\?days=7$"))


def test_sharing_from_the_session_page(server, page, name):
    session = server.api().start(PLAIN)
    other = server.api(token=server.manage("token", name).stdout.strip())

    def level():
        return other.get(session.path).json().get("permission_level")

    def answered():
        return page.expect_response(lambda response: response.request.method == "POST")

    page.goto(server.manage("login").stdout.strip())
    page.goto(f"/sessions/{session.id}")
    page.get_by_role("button", name="Share").click()
    page.get_by_label("User's name or email").fill(name)
    page.get_by_role("button", name="Add", exact=True).click()
    expect(page.get_by_label(f"Access of {name}")).to_be_visible()
    assert level() == 1
    check(page)
    with answered():
        page.get_by_label(f"Access of {name}").select_option("Can edit")
    assert level() == 2
    expect(page.locator("#share [selected]")).to_have_text("Can edit")
    page.get_by_role("button", name=f"Remove {name}").click()
    expect(page.get_by_label(f"Access of {name}")).to_have_count(0)
    assert level() is None
    with answered():
        page.get_by_label("Any user with the link can read").check()
    assert level() == 1


def test_the_console_leads_to_a_failed_turn_its_tree_and_its_retry(server, page, actor):
    agent = actor().says(Reply("No credit.", status=402), "Now it works.")
    session = server.api().start(agent.file, title="Watched")
    session.send("Hello.")
    session.settled("failed")
    page.goto(server.manage("login").stdout.strip())
    page.get_by_role("link", name="Admin").click()
    expect(page.get_by_role("link", name="1 runner online")).to_be_visible()
    check(page)
    page.get_by_role("link", name="failed session").click()
    check(page)
    page.get_by_role("link", name="Watched").click()
    expect(page.locator(".tree")).to_contain_text("failed")
    check(page)

    page.go_back()
    page.get_by_role("textbox").fill("local watched")
    page.get_by_role("button", name="Search").click()
    expect(page.locator("td.field-owner")).to_have_text(["local"])
    page.locator("th.field-created_at a").click()
    expect(page.locator(".field-error_message")).to_contain_text("No credit.")
    check(page)
    page.get_by_role("button", name="Retry").click()
    expect(page.get_by_text("Retried: 1.")).to_be_visible()
    session.settled()
    assert session.texts("assistant") == ["Now it works."]
    page.get_by_role("navigation", name="Console").get_by_role("link", name="Usage").click()
    expect(page.locator(".totals")).to_contain_text(agent.model_name)
    check(page)
