from playwright.sync_api import expect

from tests.support.model import Reply
from tests.support.pages import check
from tests.support.people import EDIT, share


def test_usage_is_charted_and_summed_for_the_owner(own_server, open_page, actor):
    server = own_server().start()
    page, api = open_page(server), server.api()
    price = {"price": {"input": 90_000, "output": 900_000}}
    agent = actor(name="spender", executor=price).always(Reply("Hi.", usage=(10_000, 1_000)))
    editor = server.api(user="editor")
    editor.name = "editor"
    seen = share(api.start(agent.file), editor, EDIT)
    seen.ask("One.")
    seen.ask("Two.")

    page.goto("/usage")
    row = page.get_by_role("table", name="By agent").get_by_role("row", name="spender")
    expect(row.get_by_role("cell")).to_have_text(["2", "22.0k", "$3,600.00"])
    bar = page.locator("rect", has_text=f"{agent.model_name}: $3,600.00")
    expect(bar).to_have_attribute("height", "90.000%")
    check(page)
    page.get_by_role("link", name="Tokens").click()
    page.get_by_role("link", name="7 days").click()
    expect(page.locator("rect", has_text=f"{agent.model_name}: 22.0k tokens")).to_be_visible()

    theirs = open_page(server, extra_http_headers={"X-Forwarded-Email": editor.name})
    theirs.goto("/usage?days=nonsense")
    expect(theirs.get_by_text("No model calls in the last 30 days")).to_be_visible()


def test_an_admin_raises_a_cap_and_the_users_team_goes_on(own_server, open_page, refusals):
    server = own_server().start()
    admin, dana = open_page(server), server.api(user="dana")
    theirs = open_page(server, extra_http_headers={"X-Forwarded-Email": "dana"})
    admin.goto("/usage")
    admin.get_by_role("link", name="Everyone's spending and limits").click()
    admin.get_by_role("link", name="Each user, by default").click()
    admin.get_by_label("US dollars per day").fill("0")
    check(admin)
    admin.get_by_role("button", name="Save limits").dblclick()
    expect(admin.locator("#limits-default")).to_contain_text("$0")
    executor = {"harness": "scripted", "script": ["Back at work."]}
    session = dana.start({"name": "worker", "prompt": "Work.", "executor": executor})
    session.send("Go.")
    theirs.goto(f"/sessions/{session.id}")
    expect(theirs.get_by_label("Spent budget")).to_contain_text("daily spending cap is reached")
    expect(theirs.get_by_text("daily spending cap is reached")).to_have_count(1)

    stale = open_page(server)
    for page, amount in ((stale, "1"), (admin, "5")):
        page.goto("/usage/limits/users/dana")
        page.get_by_label("US dollars per day").fill(amount)
    admin.get_by_role("button", name="Save limits").click()
    expect(admin.locator("#user-dana")).to_contain_text("of $5.00")
    check(admin)
    stale.get_by_role("button", name="Save limits").click()
    expect(stale.get_by_text("Someone has just changed these limits")).to_be_visible()
    assert refusals() == ["409"]

    expect(theirs.get_by_text("Back at work.")).to_be_visible()
    theirs.goto("/usage")
    expect(theirs.get_by_label("What is left")).to_contain_text("$5.00")
