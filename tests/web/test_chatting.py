"""The chat of a session: writing, reading, steering, and what its menu does."""

import json
import re
from threading import Event

from playwright.sync_api import expect

from tests.support.agents import calls, function
from tests.support.model import Reply, call
from tests.support.pages import check, choose, say, transcript, visit
from tests.support.policies import fixed

ANSWER = "# Plan\n\nIt is **bold**.\n\n| a | b |\n|--:|---|\n| 1 | 2 |\n\n```python\nimport os\n```"
HOSTILE = '<img src=x onerror="window.hit=1"><script>window.hit=1</script>'
GIVE_FILE = """([type, name]) => {
  const data = new DataTransfer();
  data.items.add(new File([`text of ${name}`], name, { type: "text/plain" }));
  const options = { bubbles: true, cancelable: true, dataTransfer: data, clipboardData: data };
  const Kind = type === "drop" ? DragEvent : ClipboardEvent;
  document.activeElement.dispatchEvent(new Kind(type, options));
}"""


def test_an_answer_streams_as_markdown_after_a_folded_call(page, api, actor):
    rest = Event()
    agent = actor(tools={"add": function("add")})
    agent.says(calls(call("add", {"a": 40, "b": 2})), Reply(ANSWER, stall=rest))
    visit(page, api.start(agent.file))
    say(page, "Make a plan")

    expect(page.locator("#drafts strong")).to_have_text("bold")
    expect(page.locator("#drafts .t-kn")).to_have_text("import")
    output = transcript(page).get_by_text("42", exact=True)
    expect(output).to_be_hidden()
    page.locator("summary", has_text="add").click()
    page.get_by_label("Message").fill("unsent")
    rest.set()

    expect(page.locator("#state")).to_have_text("Done")
    expect(transcript(page).get_by_role("cell")).to_have_text(["1", "2"])
    expect(page.get_by_role("heading", name="Plan", exact=True)).to_have_count(1)
    expect(output).to_be_visible()
    expect(page).to_have_title("Make a plan · Omnigent")
    check(page)
    page.reload()
    expect(page.get_by_label("Message")).to_have_value("unsent")


def test_text_from_models_tools_titles_and_files_stays_text(page, api, actor):
    answer = f"{HOSTILE}\n\n![pixel](http://127.0.0.1:9/p.png) [link](javascript:window.hit=1)"
    agent = actor(tools={"add": function("add")})
    agent.says(calls(call("add", {HOSTILE: HOSTILE})), answer)
    session = api.start(agent.file, title=HOSTILE)
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    visit(page, session)
    page.evaluate(GIVE_FILE, ["drop", "<img src=x>.txt"])
    say(page, HOSTILE)

    expect(page.get_by_role("link", name="Image: pixel")).to_be_visible()
    expect(page.locator(".prose").last).to_contain_text(HOSTILE)
    expect(page.get_by_role("link", name="<img src=x>.txt")).to_be_visible()
    for address in ("", f"/sessions/{session.id}/timeline", "/"):
        if address:
            page.goto(address)
        expect(page.get_by_text(HOSTILE).first).to_be_visible()
        expect(page.locator("main :is(img, script, [href^=javascript])")).to_have_count(0)
        assert page.evaluate("window.hit") is None
    assert all(url.startswith(str(api.base_url)) for url in requested)


def test_files_are_attached_by_drop_and_paste(page, api, actor):
    session = api.start(actor().says("Read them.").file)
    visit(page, session)
    for given in (["drop", "a.txt"], ["paste", "b.txt"], ["drop", "wrong.txt"]):
        page.evaluate(GIVE_FILE, given)
    with page.expect_response(lambda response: response.request.method == "DELETE"):
        page.get_by_role("button", name="Remove wrong.txt").click()
    say(page, "See these")

    with page.expect_download() as download:
        transcript(page).get_by_role("link", name="b.txt").click()
    assert download.value.path().read_text() == "text of b.txt"
    sent = session.items("message")[0]["content"]
    assert [block.get("filename") for block in sent] == [None, "a.txt", "b.txt"]
    assert len(session.get("/resources/files")["data"]) == 2


def test_a_running_session_is_steered_and_interrupted_by_keyboard(page, api, actor):
    first = Event()
    agent = actor().says(Reply("One.", stall=first), Reply("Going on", stall=Event()))
    session = api.start(agent.file)
    visit(page, session)
    page.keyboard.type("Start\n")
    expect(page.locator("#drafts")).to_contain_text("One.")
    page.keyboard.type("Also this\n")
    expect(transcript(page)).to_contain_text("Also this")
    first.set()

    expect(page.locator("#drafts")).to_contain_text("Going on")
    page.get_by_role("button", name="Interrupt").press("Enter")
    expect(transcript(page).get_by_text("Interrupted", exact=True)).to_be_visible()
    expect(page.locator("#drafts")).to_be_empty()
    expect(page.get_by_text("[System")).to_have_count(0)
    assert session.get()["status"] == "idle"


def test_an_error_says_what_to_do_and_the_response_is_tried_again(page, api, actor):
    session = api.start(actor().says(Reply("Bad key", status=401), "Hello back").file)
    visit(page, session)
    say(page, "Hello")
    expect(transcript(page)).to_contain_text("Check the API key")
    expect(page.locator("#state")).to_have_text("Failed")

    page.get_by_role("button", name="Try again").click()
    expect(transcript(page)).to_contain_text("Hello back")
    expect(page.get_by_role("button", name="Try again")).to_have_count(0)
    assert session.texts("user") == ["Hello"]


def test_a_message_that_needs_approval_leaves_the_box_at_once(own_server, open_page, actor):
    server = own_server(env={"OMNIGENT_APPROVAL_WAIT_SECONDS": "600"}).start()
    page = open_page(server)
    with server.api() as api:
        visit(page, api.start(actor(policies={"g": fixed("ask", "request")}).says("Let in").file))
    say(page, "May I?")
    page.get_by_role("button", name="Approve").click()
    expect(page.locator(".bubble, .prose")).to_have_text(["May I?", "Let in"])


def test_a_call_says_that_it_waits_for_the_client(page, api, actor):
    session = api.start(actor().says(calls(call("pick", call_id="c1")), "Picked.").file)
    visit(page, session)
    session.send("Go", tools=[{"type": "function", "function": {"name": "pick", "parameters": {}}}])
    expect(page.locator("summary")).to_contain_text("Waiting for the client")
    session.event("function_call_output", call_id="c1", output="red")
    expect(page.locator("summary")).to_have_text("pick")


def test_a_session_is_renamed_exported_forked_and_deleted(page, api, actor, refusals):
    session = api.start(actor().says("First answer", "Second answer").file)
    session.ask("First"), session.ask("Second")
    visit(page, session)

    choose(page, "Rename")
    page.get_by_label("Title").fill("A better name")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("A better name")

    with page.expect_download() as markdown:
        choose(page, "Export as Markdown")
    assert markdown.value.suggested_filename == "a-better-name.md"
    assert "## User\n\nFirst\n\n## agent\n\nFirst answer\n" in markdown.value.path().read_text()
    with page.expect_download() as data:
        choose(page, "Export as JSON")
    assert json.loads(data.value.path().read_text())["items"] == session.items()

    page.get_by_role("button", name="Fork from here").first.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Fork of A better name")
    expect(page.locator(".entry")).to_have_text([re.compile("First"), re.compile("First answer")])

    fork = page.url.rpartition("/")[2]
    choose(page, "Delete")
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Sessions")
    assert api.get(f"/v1/sessions/{fork}").status_code == 404
    assert set(refusals()) <= {"404"}  # The stream may reconnect before the page is left.
