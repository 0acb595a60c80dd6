"""From a repository's address on Home to a pushed branch."""

from playwright.sync_api import expect

from tests.support.agents import calls
from tests.support.api import Session, ok
from tests.support.git import commit, git
from tests.support.pages import check
from tests.support.using import FILES, WRITABLE, shell, use

CODE = "def add(a, b):\n    return a - b\n\n\ndef subtract(a, b):\n    return a - b\n"


def test_a_change_is_cloned_reviewed_rewound_and_pushed(
    page, api, actor, tmp_path, refusals, bubblewrap
):
    source = commit(tmp_path / "source", {"calc.py": CODE})
    coder = actor("cloner", os_env=WRITABLE).says(calls(shell("echo one > notes.txt")))
    agent_id = ok(api.upload(coder.file))["agent_id"]
    page.goto("/")
    page.get_by_label("Message").fill("Fix it")
    page.get_by_label("Agent", exact=True).select_option(agent_id)
    page.get_by_text("Start from a git repository").click()
    page.get_by_label("Repository", exact=True).fill(str(source))
    page.get_by_label("Branch, tag or commit").fill("nope")
    page.get_by_role("button", name="New session").click()
    expect(page.get_by_text("has no branch, tag or commit nope")).to_be_visible()
    assert refusals() == ["400"]
    check(page)
    page.get_by_label("Branch, tag or commit").fill("")
    page.get_by_label("Message").press("Enter")
    page.wait_for_url("**/sessions/*")
    session = Session(api, page.url.rpartition("/")[2])
    session.settled()

    page.goto(f"/sessions/{session.id}/workspace?path=calc.py")
    for line, body in ((2, "Should add"), (5, "Good name")):
        page.get_by_role("button", name=f"Comment on line {line}").click()
        page.get_by_label("Your comment").fill(body)
        page.get_by_label("Your comment").locator("..").get_by_text("Add comment").press("Enter")
        expect(page.locator("#lines .comment", has_text=body)).to_be_visible()
    use(
        session, coder, shell("sed -i -e '2s/-/+/' -e '1i import math' calc.py; echo 2 > notes.txt")
    )
    outdated = page.locator("#viewer > .comment", has_text="Should add")
    expect(outdated).to_contain_text("Outdated")
    expect(outdated.locator("pre")).to_have_text("return a - b")
    expect(page.locator("#lines > div:has(+ .comment)")).to_have_text("6def subtract(a, b):")

    page.locator("#snapshots").get_by_role("link", name="2 cloner").click()
    page.get_by_role("link", name="notes.txt modified").click()
    expect(page.locator(".removed code, .added code")).to_have_text(["one", "2"])
    check(page)
    page.locator("#snapshots").get_by_role("link", name="1 cloner").click()
    page.get_by_role("button", name="Restore to here").dblclick()
    expect(page.get_by_text("Restored 2 files.")).to_be_visible()
    assert session.get(f"{FILES}/calc.py")["content"] == CODE
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#snapshots a", has_text="Restored by")).to_have_count(2)

    page.get_by_role("link", name="All changes").click()
    with page.expect_download() as patch:
        page.get_by_role("link", name="Patch").click()
    git(source, "apply", "--check", patch.value.path())
    page.get_by_role("button", name="Push", exact=True).click()
    page.get_by_label("Branch", exact=True).fill("trunk")
    page.get_by_label("Branch", exact=True).press("Enter")
    expect(page.locator("#push")).to_contain_text("already has a branch trunk")
    assert refusals() == ["409"]
    check(page)
    page.get_by_label("Branch", exact=True).fill("fix")
    page.get_by_role("button", name="Push branch").dblclick()
    expect(page.get_by_text("Pushed the branch fix.")).to_be_visible()
    assert git(source, "diff", "--name-only", "trunk", "fix") == "calc.py\nnotes.txt"
