import re

from playwright.sync_api import expect

from tests.support.api import bundle, ok
from tests.support.pages import check, click_again


def selection(editor):
    return editor.evaluate("(box) => box.value.slice(box.selectionStart, box.selectionEnd)")


def expect_warning_on_leaving(page):
    with page.expect_event("dialog") as warning:
        page.once("dialog", lambda dialog: dialog.dismiss())
        page.get_by_role("link", name="Usage").click(no_wait_after=True)
    assert warning.value.type == "beforeunload"


def test_writing_an_agent_and_fixing_an_error_by_its_key(server, open_page, person, refusals):
    page = open_page(server, extra_http_headers={"X-Forwarded-Email": person().name})
    page.goto("/agents")
    expect(page.get_by_text("You have no agents yet")).to_be_visible()
    check(page)
    page.get_by_role("link", name="New agent").click()
    editor = page.get_by_label("agent.yaml")
    starter = editor.input_value()

    editor.fill(starter + "    timeout: soon\n")
    page.get_by_role("button", name="Create agent").click()
    expect(page.get_by_role("alert")).to_contain_text("tools.reviewer.timeout")
    expect(editor).to_be_focused()
    assert selection(editor) == "    timeout: soon"
    editor.fill(starter.replace("harness: default", "harness: openai-agents") + "    model: x\n")
    page.get_by_role("button", name="Create agent").click()
    expect(page.get_by_role("alert")).to_contain_text("executor.model is missing")
    assert selection(editor) == "executor:"
    assert refusals() == ["400", "400"]
    expect_warning_on_leaving(page)

    editor.fill(starter)
    page.get_by_role("button", name="Create agent").click()
    expect(page.get_by_role("region", name="Team")).to_contain_text("reviewer")
    editor.fill(starter.replace("reviewer:", "critic:"))
    expect_warning_on_leaving(page)
    page.get_by_role("button", name="Save as version 2").click()
    expect(page.get_by_role("region", name="Team")).to_contain_text("critic")
    page.get_by_role("link", name="Version 1").click()
    expect(editor).to_have_value(starter)
    check(page)

    page.get_by_role("button", name="More").click()
    page.get_by_role("button", name="Delete").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_text("You have no agents yet")).to_be_visible()


def test_an_uploaded_key_is_masked_and_survives_an_edit(page, api, actor, refusals):
    agent = actor(name="keyed").always("Hello.")
    page.goto("/agents")
    page.get_by_role("button", name="Upload").click()
    file = {"name": "keyed.tar.gz", "mimeType": "application/gzip", "buffer": bundle(agent.file)}
    page.get_by_label("Agent file").set_input_files(file)
    page.get_by_role("dialog").get_by_role("button", name="Upload").click()
    editor = page.get_by_label("keyed.yaml")
    text = editor.input_value()
    assert "key-of" not in page.content()

    agent_id = page.url.rpartition("/")[2]
    session = api.create(agent_id=agent_id)
    ok(
        api.put(
            f"{session.path}/agent", files={"bundle": bundle(agent.file | {"prompt": "Other."})}
        )
    )
    editor.fill(text.replace("You are the keyed.", "You are edited."))
    page.get_by_role("button", name="Save as version 2").click()
    expect(page.get_by_role("alert")).to_contain_text("saved while you were editing")
    assert refusals() == ["409"]
    click_again(page.get_by_role("button", name="Save as version 3"))
    expect(page.get_by_text("Saved as version 3")).to_be_visible()

    assert session.ask("Hi.") == "Hello."
    assert "You are edited." in agent.requests[0].instructions
    assert agent.executor["auth"]["api_key"] in agent.requests[0].headers["authorization"]
    page.get_by_role("button", name="Start a session").click()
    expect(page).to_have_url(re.compile(r"/sessions/\w+$"))
