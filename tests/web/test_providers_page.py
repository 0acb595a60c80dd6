"""Providers and secrets in the browser, and what a session's page says of a rate limit."""

import threading

from playwright.sync_api import expect

from tests.support.agents import calls, send
from tests.support.api import ok
from tests.support.model import Reply
from tests.support.pages import check, click_again, freeze, transcript, visit
from tests.support.providers import add_provider, key_of, through


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_home_leads_to_a_first_provider_on_which_the_assistant_runs(
    own_server, open_page, model, actor, refusals
):
    lab = actor().says(Reply("Wrong key", status=401), "OK", "It moves heat.")
    page = open_page(own_server().start())
    page.goto("/")
    page.get_by_role("link", name="Add a provider").click()
    page.get_by_label("Name").fill("lab")
    page.get_by_label("Address").fill("lab.example")
    page.get_by_label("API key").fill("first-key")
    page.get_by_label("Default model").fill(lab.model_name)
    button(page, "Add provider").click()
    expect(page.get_by_role("alert")).to_contain_text("must look like https://host/v1")
    page.get_by_label("Address").fill(model.url)
    button(page, "Add provider").dblclick()

    click_again(button(page, "Test"))
    expect(page.locator("#test-result")).to_contain_text("Wrong key")
    page.get_by_label("API key").fill("second-key")
    button(page, "Save settings").click()
    expect(page.get_by_label("API key")).to_have_value("")
    click_again(button(page, "Test"))
    expect(page.locator("#test-result")).to_contain_text("answered in")
    assert "second-key" not in page.content()
    page.get_by_role("link", name="Start a session").click()
    page.get_by_label("Message").fill("What is a heat pump?")
    button(page, "New session").click()

    expect(transcript(page)).to_contain_text("It moves heat.")
    expect(page.locator(".node")).to_contain_text(lab.model_name)
    assert list(map(key_of, lab.requests)) == ["first-key", "second-key", "second-key"]
    assert refusals() == ["400"]

    page.goto("/providers/lab")
    expect(page.locator("#default")).to_have_count(0)
    page.get_by_label("Default model").fill("")
    button(page, "Save settings").click()
    expect(page.locator("#default")).to_contain_text("have no model yet")


def test_an_admin_sets_users_limits_and_prices_and_removes_it(
    page, api, model, server, name, refusals
):
    lab = add_provider(api, model)
    with server.api(name) as user:
        ok(user.get(f"/v1/providers/{lab}"))
    page.goto("/providers")
    page.get_by_role("link", name=lab).click()
    page.get_by_label("Users", exact=True).fill(f"{name}, \n")
    page.get_by_label("Requests a minute").fill("60")
    button(page, "Save settings").click()
    expect(page.get_by_role("alert")).to_contain_text("To keep others out")
    page.get_by_label("Only admins and these users").check()
    click_again(button(page, "Save settings"))
    expect(page.get_by_text("Saved.", exact=True)).to_be_visible()
    for label, value in {"Model": "a/b", "Input": "0.25", "Output": "2"}.items():
        page.get_by_label(label, exact=True).fill(value)
    button(page, "Set price").click()
    button(page, "Remove the price of a/b").click()
    expect(page.locator("#price-list")).to_have_count(0)
    button(page, "Undo").click()
    expect(page.locator("#price-list")).to_contain_text("0.25")
    check(page)

    stored = ok(api.get(f"/v1/providers/{lab}"))
    assert stored["allowed_users"] == [name]
    assert stored["requests_per_minute"] == 60
    assert stored["prices"] == {"a/b": {"input": 0.25, "output": 2}}
    assert stored["has_api_key"]
    button(page, "Remove").click()
    page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    expect(page.get_by_text(f"{lab} is removed.")).to_be_visible()
    assert api.get(f"/v1/providers/{lab}").status_code == 404
    assert refusals() == ["400"]


def test_an_old_tab_does_not_reopen_a_restricted_provider(page, api, model, refusals):
    lab = add_provider(api, model)
    page.goto(f"/providers/{lab}")
    freeze(page)
    ok(api.patch(f"/v1/providers/{lab}", json={"allowed_users": []}))
    page.get_by_label("Calls at once").fill("3")
    button(page, "Save settings").click()

    expect(page.get_by_role("alert")).to_contain_text("has been changed")
    expect(page.get_by_label("Only admins and these users")).to_be_checked()
    assert ok(api.get(f"/v1/providers/{lab}"))["allowed_users"] == []
    assert refusals() == ["409"]


def test_a_user_keeps_a_private_provider_and_secrets(user_page, api, name):
    page = user_page
    page.goto("/providers")
    page.get_by_label("Name").fill(name)
    page.get_by_label("API key").fill("my-own-key")
    button(page, "Add provider").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Private")
    expect(page.get_by_text("Who may use it")).to_have_count(0)
    assert api.get(f"/v1/providers/{name}").status_code == 404
    page.get_by_role("link", name="Providers").click()
    expect(page.get_by_role("row", name=name)).to_contain_text("Only you")
    check(page)

    page.get_by_role("link", name="Secrets").click()
    page.get_by_label("Name").fill("TOKEN")
    page.get_by_label("Value", exact=True).fill("first-value")
    page.get_by_label("Hosts", exact=True).fill("API.example.com, b.example")
    button(page, "Save secret").click()
    expect(page.get_by_role("row", name="TOKEN")).to_contain_text("api.example.com, b.example")
    expect(page.get_by_label("Value", exact=True)).to_have_value("")
    page.get_by_label("Name").fill("TOKEN")
    page.get_by_label("Value", exact=True).fill("second-value")
    click_again(button(page, "Save secret"))
    button(page, "Replace").click()
    expect(page.get_by_label("Value", exact=True)).to_have_value("")
    expect(page.get_by_role("row", name="TOKEN")).to_contain_text("api.example.com")
    assert "second-value" not in page.content()
    check(page)
    button(page, "Delete TOKEN").click()
    button(page, "Delete").click()
    expect(page.get_by_role("row", name="TOKEN")).to_have_count(0)


def test_the_pages_say_that_a_session_waits_for_a_rate_limit(page, api, model, actor):
    lab, hold = add_provider(api, model, max_concurrency=1), threading.Event()
    worker = actor("worker", executor=through(lab)).always(Reply("Dug.", hold=hold))
    lead = actor("lead", tools={"worker": worker})
    team = api.start(lead.says(calls(send("worker", "Dig."), send("worker", "Dig."))).file)
    visit(page, team)
    team.send("Go.")

    page.locator(".node", has_text="Rate limited").get_by_role("link").click()
    reason = f"Waiting for the rate limit of {lab} (1 call at once)"
    expect(page.locator("#activity")).to_contain_text(reason)
    hold.set()
    expect(transcript(page)).to_contain_text("Dug.")
    expect(page.get_by_text("Rate limited")).to_have_count(0)
    team.settled()
    page.goto(f"/sessions/{team.id}/timeline")
    expect(page.locator("main")).to_contain_text("Waiting for a rate limit")
