import json
import secrets

from playwright.sync_api import expect

from tests.support.coordination import Place
from tests.support.pages import check
from tests.support.people import PLAIN


def test_steering_an_environment(server, open_page, person):
    api, name = person(), f"line {secrets.token_hex(4)}"
    first, second = api.start(PLAIN, title="First"), api.start(PLAIN, title="Second")
    page = open_page(server, extra_http_headers={"X-Forwarded-Email": api.name})

    def press(name, within=page):
        within.get_by_role("button", name=name, exact=True).click()

    page.goto("/environments")
    expect(page.get_by_text("No environments yet")).to_be_visible()
    press("New environment")
    page.get_by_label("Name", exact=True).fill(name)
    press("Create")
    holder, place = page.get_by_role("region", name="Holder"), Place(api, name, create=False)

    page.get_by_label("Session", exact=True).select_option(first.id)
    press("Switch")
    expect(holder).to_contain_text("First")
    press("Grant to sub-agents")
    expect(holder).to_contain_text("Withdraw the grant")
    assert place.get()["grants"] == [first.id]
    page.get_by_label("Reason").fill("It is <i>urgent</i>")
    press("Claim")
    expect(page.get_by_text("claimed: It is <i>urgent</i>")).to_be_visible()
    assert place.holder == second.id

    place.do("questions", second, title="Which roof?", options=["Slate", "Tin"])
    expect(page.get_by_role("heading", name="Which roof?")).to_be_visible()  # With no reload.
    check(page)
    press("Tin")
    expect(page.get_by_role("heading", name="Which roof?")).to_have_count(0)
    assert place.list("questions")[0]["answer"] == "Tin"

    page.get_by_role("link", name="To-dos").click()
    page.get_by_label("New to-do").fill("Mend the roof")
    press("Add to-do")
    press("Assign")
    page.get_by_label("Reserve it for").fill("roofer")
    press("Reserve")
    press("Reserve anyway")
    expect(page.get_by_role("region", name="In progress")).to_contain_text("Assigned to roofer")
    check(page)
    press("Close")
    expect(page.get_by_role("region", name="Closed")).to_contain_text("Mend the roof")

    page.get_by_role("link", name="Facts and rules").click()
    page.get_by_label("New rule").fill("Half typed")
    page.get_by_label("New fact").fill("The ladder is in the shed")
    press("Add fact")
    expect(page.get_by_role("region", name="Facts")).to_contain_text("The ladder is in the shed")
    expect(page.get_by_label("New fact")).to_have_value("")
    expect(page.get_by_label("New rule")).to_have_value("Half typed")

    page.get_by_role("link", name="Overview").click()
    press("Stop")
    press("Stop", page.get_by_role("dialog"))
    expect(holder).to_contain_text("Vacant")
    page.get_by_role("link", name="Settings").click()
    check(page)
    press("Delete")
    press("Delete", page.get_by_role("dialog"))
    expect(page.get_by_text("No environments yet")).to_be_visible()


def test_importing_a_transcript(server, open_page, person, console_errors):
    api = person()
    place = Place(api)
    rows = [
        {"type": role, "sessionId": "roof", "uuid": role, "message": {"content": text}}
        for role, text in (("user", "Mend the <b>roof</b>"), ("assistant", "It is mended."))
    ]
    lines = "".join(json.dumps(row) + "\n" for row in rows).encode()
    transcript = {"name": "roof.jsonl", "mimeType": "text/plain", "buffer": lines}
    notes = {"name": "notes.txt", "mimeType": "text/plain", "buffer": b"Buy slates."}
    page = open_page(server, extra_http_headers={"X-Forwarded-Email": api.name})
    dialog = page.get_by_role("dialog")

    def send(*files):
        dialog.get_by_label("Files of Claude Code or Codex").set_input_files(files)
        dialog.get_by_role("button", name="Import").click()

    page.goto("/environments")
    page.get_by_role("button", name="Import a transcript").click()
    dialog.get_by_label("Put it on the record of").select_option(place.name)
    send(notes)
    expect(dialog).to_contain_text("notes.txt is not a Claude Code or Codex transcript")
    send(*[notes] * 101)
    expect(dialog).to_contain_text("Send at most 100 files at a time.")
    assert {"400" in console_errors.pop() for _ in list(console_errors)} == {True}
    send(transcript, notes)
    expect(dialog.get_by_role("status")).to_contain_text("2 new items")
    expect(dialog.get_by_role("status")).to_contain_text("notes.txt is not")
    check(page)

    page.goto(f"/environments/{place.name}")
    expect(page.get_by_role("region", name="Earlier here")).to_contain_text("Mend the <b>roof</b>")
    page.get_by_role("button", name="Import a transcript").click()
    send(transcript)
    expect(dialog).to_contain_text("No new items")
    dialog.get_by_role("link", name="Mend the <b>roof</b>").click()
    expect(page.get_by_role("log")).to_contain_text("It is mended.")
