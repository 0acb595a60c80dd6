"""Long chats load in pages, exports stream, and a search result leads into the middle of a chat."""

import json
import tracemalloc

import pytest
from playwright.sync_api import expect

from sessions_app import content
from sessions_app.accounts import users
from sessions_app.lifecycle import outputs, transcript
from sessions_app.web import markdown
from tests.support.api import message, ok
from tests.support.pages import check, say
from tests.support.stepping import ROOT, Team, send, sub_agent


def answer(text):
    return {"type": "message", "data": content.assistant_message(text, "agent")}


class TestInProcess:
    pytestmark = pytest.mark.django_db(transaction=True)

    @pytest.fixture
    def team(self, monkeypatch):
        return Team(monkeypatch, tools={"scout": sub_agent()})

    @pytest.fixture
    def get(self, client, team):
        client.force_login(users.admin())
        return lambda route="": client.get(
            f"/sessions/{team.root_id}{route}", HTTP_HOST="localhost"
        )

    def test_a_load_renders_little_markdown_and_none_twice(self, team, get, monkeypatch):
        rendered, render = [], markdown.render
        monkeypatch.setattr(markdown, "render", lambda text: rendered.append(text) or render(text))
        texts = [f"**{team.root_id} {number}** {'word ' * 2400}" for number in range(50)]
        for text in texts:
            team.act(ROOT, transcript.add, "message", content.assistant_message(text, "lead"))

        first = get()
        assert rendered == texts[-1:]
        assert texts[-2] in first.text
        assert texts[0] not in first.text
        for entry in first.context["pages"][0].entries:
            assert "<strong>" in get(f"/items/{entry.item.id}/prose").text
        assert '/prose"' not in get().text
        assert len(rendered) == len(set(rendered))

    @pytest.mark.parametrize("suffix", ["json", "md"])
    def test_an_export_is_whole_and_holds_one_output_at_a_time(self, team, get, suffix, tmp_path):
        size, count = 500_000, 70

        def store_call(tree, session, number):
            made = {"name": "read", "arguments": "{}", "call_id": str(number)}
            transcript.add(tree, session, "function_call", made)
            text = f"<{number}>".center(size, "x")
            data = outputs.item_data(str(number), text)
            item = transcript.add(tree, session, "function_call_output", data)
            outputs.store_full_text([(item, text)])

        for number in range(count):
            team.act(ROOT, store_call, number)
        get("/earlier?before=1")  # So that no import is counted.

        tracemalloc.start()
        with (tmp_path / "export").open("wb") as file:
            file.writelines(get(f"/export.{suffix}").streaming_content)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()

        text = (tmp_path / "export").read_text()
        assert peak < size * count / 2
        assert all(text.count(f"<{number}>".center(size, "x")) == 1 for number in (0, 59, 60, 69))
        assert suffix == "md" or len(json.loads(text)["items"]) == 2 * count + 1

    def test_an_export_names_the_lead_as_the_sender_of_its_messages(self, team, get):
        team.run(ROOT, send("scout", "Look north."), "Sent.")

        assert "## lead\n\nLook north." in get("/export.md").getvalue().decode()
        (child,) = json.loads(get("/export.json").getvalue())["children"]
        assert child["items"][0]["content"][0]["text"] == "Look north."


def test_a_snippet_leads_to_its_match_in_a_long_chat(user_page, server, name):
    api, page = server.api(user=name), user_page
    executor = {"harness": "scripted"}
    agent_id = api.start({"name": "echo", "prompt": "Echo.", "executor": executor}).get()[
        "agent_id"
    ]
    items = [each for n in range(100) for each in (message(f"Q{n}"), answer(f"A{n}"))]
    items[21] = answer(f"{'Filler. ' * 2000}The **train** to Москва <b>left</b>")
    api.create(agent_id=agent_id, initial_items=items, title="Travel")
    ok(api.create(agent_id=agent_id, title="Old train to москва").patch(archived=True))

    page.goto("/")
    page.get_by_label("Search").fill("МОСКВА train")
    expect(page.locator(".snippet mark")).to_have_text("Москва")
    expect(page.locator(".snippet")).to_contain_text("<b>left</b>")
    expect(page.get_by_text("Archived sessions match this search")).to_be_visible()
    check(page)
    page.locator(".snippet a").click()

    expect(page.locator(".entry:target strong")).to_have_text("train")
    expect(page.locator(".entry:target")).to_be_in_viewport()
    for label in ("Show earlier", "Show the messages in between"):
        page.get_by_role("button", name=label).click()
        expect(page.get_by_role("button", name=label)).to_have_count(0)
    say(page, "Q100")
    expect(page.locator(".is-assistant", has_text="Q100")).to_be_in_viewport()
    expect(page.locator(".bubble")).to_have_text([f"Q{n}" for n in range(101)])
