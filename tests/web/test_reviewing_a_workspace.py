"""What an agent does in a workspace, as its pages show it."""

import re

from playwright.sync_api import expect

from tests.support.agents import calls
from tests.support.model import call
from tests.support.pages import check, choose, say, transcript, visit
from tests.support.processes import need
from tests.support.using import WRITABLE, shell
from tests.support.waiting import until


def test_a_change_is_read_commented_on_and_handed_back(page, api, actor, tmp_path):
    need("bwrap")
    (tmp_path / "app.py").write_text("import os\nlimit = 1\n")
    coder = actor(os_env=WRITABLE, tools={"builtins": ["upload_file"]}).says(
        calls(shell("sed -i s/1/2/ app.py; echo made > notes.txt; echo edited; exit 3")),
        calls(call("upload_file", {"path": "notes.txt"})),
        "Changed.",
    )
    session = api.start(coder.file, workspace=str(tmp_path))
    visit(page, session)
    say(page, "Raise the limit")
    page.locator("summary", has_text="sys_os_shell").click()
    expect(page.locator(".terminal")).to_have_text("edited\nCommand exited with status 3")
    with page.expect_download() as produced:
        transcript(page).get_by_role("link", name="notes.txt").click()
    assert produced.value.path().read_text() == "made\n"

    page.get_by_role("link", name="Workspace").click()
    page.get_by_role("link", name="app.py modified").click()
    expect(page.locator(".removed code, .added code")).to_have_text(["limit = 1", "limit = 2"])
    page.get_by_role("button", name="Comment on line 2").click()
    page.get_by_label("Your comment").fill("Make it 3")
    page.get_by_role("button", name="Add comment").click()
    expect(page.locator(".added + .comment")).to_contain_text("Make it 3")
    check(page)
    with page.expect_download() as file:
        page.get_by_role("link", name="Download").click()
    assert file.value.path().read_text() == "import os\nlimit = 2\n"

    (comment,) = session.get("/comments")
    page.get_by_role("button", name="Delete comment").click()
    expect(page.locator(".comment")).to_have_count(0)
    page.get_by_role("button", name="Undo").click()
    expect(page.locator(".added + .comment")).to_contain_text("Make it 3")

    page.get_by_role("button", name="Hand 1 to agent").dblclick()
    box = page.get_by_label("Message")
    expect(box).to_have_value(re.compile("> limit = 2\nMake it 3"))
    assert box.input_value().count("Make it 3") == 1
    assert [(each["id"], each["status"]) for each in session.get("/comments")] == [
        (comment["id"], "draft")
    ]
    box.press("Enter")
    until(lambda: session.get("/comments")[0]["status"] == "addressed")
    page.goto(f"/sessions/{session.id}/workspace?path=app.py")
    page.get_by_role("button", name="Reopen").click()
    expect(page.get_by_role("button", name="Hand 1 to agent")).to_be_visible()


def test_a_compaction_leaves_a_mark_with_its_summary(page, api, actor):
    agent = actor().says("One", "Two").always("What happened so far")
    session = api.start(agent.file)
    session.ask("First"), session.ask("Second")
    visit(page, session)
    choose(page, "Compact the history")

    page.get_by_text("Earlier history was compacted").click()
    expect(page.locator(".is-compaction .prose")).to_contain_text("What happened so far")
    expect(page.locator(".bubble")).to_have_text(["First", "Second"])
