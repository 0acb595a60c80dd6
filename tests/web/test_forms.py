"""What the server does with the pages' forms, tested without a browser."""

import html
import json
import re
import secrets
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.agents import calls, send
from tests.support.api import Session, bundle, ok
from tests.support.coordination import Place
from tests.support.model import Reply
from tests.support.people import EDIT, PLAIN, Visitor, behind_proxy, grant
from tests.support.using import WRITABLE

ECHO = PLAIN | {"executor": {"harness": "scripted"}}


class Tab(Visitor):
    """Posts forms as a page's script does."""

    def act(self, path, key=None, files=None, **fields):
        headers = {"X-CSRFToken": self.csrf_token, "HX-Request": "true"}
        headers["Idempotency-Key"] = key or secrets.token_hex(8)
        return self.post(path, data=fields, files=files, headers=headers)

    def confirm(self, question, path, **fields):
        asked = self.act(path, **fields).json()["confirm"]
        assert question in asked
        return self.act(path, confirmed=asked, **fields).json()

    def follow(self, answer):
        return self.get(answer["redirect"]).text


@pytest.fixture
def user(person):
    return person()


@pytest.fixture
def tab(server, user):
    return Tab(server, {"X-Forwarded-Email": user.name})


def refusal(answer):
    return answer.json()["error"]["message"]


def agent_text(key="sk-good", name="keyed", prompt="Hello."):
    executor = {"model": "gpt-5", "auth": {"type": "api_key", "api_key": key}}
    return json.dumps({"name": name, "prompt": prompt, "executor": executor})


@pytest.mark.both_modes
def test_requests_with_one_key_act_once_and_a_refusal_frees_it(tab, user):
    place = Place(user)
    path = f"/environments/{place.name}/todo.add"
    assert tab.act(path, "one", title="  ").status_code == 400
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: tab.act(path, "one", title="Slates"), range(4)))
    assert [answer.status_code for answer in answers] == [204] * 4
    assert len(place.list("todos")) == 1


def test_a_repeat_does_not_show_or_make_a_second_secret(tab):
    assert "omni_" in tab.act("/account/tokens", "one", name="CI").text
    assert "already received" in refusal(tab.act("/account/tokens", "one", name="CI"))
    assert tab.get("/account").text.count("/revoke") == 1


def test_stale_and_empty_changes_to_a_session_are_refused(server, api, actor):
    agent = actor().says("One.", Reply("Two.", hold=threading.Event()))
    session, tab = api.start(agent.file, title="New"), Tab(server)
    path = f"/sessions/{session.id}"
    session.ask("First")
    session.send("Second")
    agent.wait(2)

    ended = json.dumps([session.items("message")[1]["response_id"]])
    assert "already ended" in refusal(tab.act(f"{path}/interrupt", seen=ended))
    assert "renamed to “New”" in refusal(tab.act(f"{path}/rename", title="Mine", seen='["Old"]'))
    assert "Give a title" in refusal(tab.act(f"{path}/rename", title="   "))
    used = sum(each["total_tokens"] for each in session.get()["usage_by_model"].values())
    assert "must be above" in refusal(tab.act(f"{path}/budget", max_tokens=used))
    assert session.get()["status"] == "running"

    undo = tab.confirm("stops its team", f"{path}/archive")["undo"]
    assert session.get()["archived"]
    tab.act(undo["url"], **undo["fields"])
    assert not session.get()["archived"]


def seen_by(tab, session, action):
    """What the form with that action says, on the session's page as it is now."""
    page = tab.get(f"/sessions/{session.id}").text
    return html.unescape(re.search(f'action="{action}"[^>]*><input [^>]*value="(.*?)"', page)[1])


@pytest.mark.both_modes
def test_a_stale_tab_stops_a_team_that_went_on_but_not_later_work(server, api, actor):
    first, never = threading.Event(), threading.Event()
    coder = actor("coder").says(*(Reply("Done.", hold=each) for each in (first, never, never)))
    work = calls(send("coder", "Go", "a"))
    lead = actor("lead", tools={"coder": coder}).says(*[work, "Sent."] * 3)
    session, tab = api.start(lead.file), Tab(server)
    session.send("One")
    coder.wait(1)
    lead.wait(2)
    child = session.children()[0]
    stop_all, cancel = (f"/sessions/{each.id}/stop" for each in (session, child))
    first_request, first_task = (seen_by(tab, session, each) for each in (stop_all, cancel))

    first.set()  # The lead gives the same child a second task, still for the first request.
    coder.wait(2)
    lead.wait(4)
    assert "coder has been given new work" in refusal(tab.act(cancel, seen=first_task))
    assert child.get()["status"] == "running"
    assert tab.act(stop_all, seen=first_request).status_code == 204
    assert child.get()["outcome"] == "cancelled"
    assert "had already finished" in refusal(tab.act(stop_all, seen=first_request))

    session.send("Two")
    coder.wait(3)
    assert "lead has been given new work" in refusal(tab.act(stop_all, seen=first_request))
    assert child.get()["status"] == "running"
    assert tab.act(cancel, seen=seen_by(tab, session, cancel)).status_code == 204
    assert child.get()["outcome"] == "cancelled"


def test_a_stale_tab_does_not_retry_a_later_failure(server, api, actor):
    agent = actor().says(Reply("No.", status=402), Reply("No.", status=402), "Yes.")
    session, tab = api.start(agent.file), Tab(server)
    retry = f"/sessions/{session.id}/retry"
    session.send("One")
    session.settled("failed")
    first_failure = seen_by(tab, session, retry)
    session.send("Two")
    session.settled("failed")

    assert "has gone on since" in refusal(tab.act(retry, seen=first_failure))
    assert session.get()["outcome"] == "failed"
    assert tab.act(retry, seen=seen_by(tab, session, retry)).status_code == 204


def test_going_back_to_a_version_restores_its_key(server, actor):
    agent, tab = actor(f"keyed-{secrets.token_hex(4)}").says("Hello."), Tab(server)
    good, key = json.dumps(agent.file), agent.executor["auth"]["api_key"]
    path = tab.act("/agents/new", text=good).json()["redirect"]
    tab.act(path, text=good.replace(key, "bad"))
    masked = good.replace(key, "********")
    assert "Saved as version 3" in tab.follow(tab.act(f"{path}?version=1", text=masked).json())
    assert "stays at version 3" in tab.follow(tab.act(path, text=masked).json())

    server.api().create(agent_id=path.rpartition("/")[2]).ask("Hi")
    assert key in agent.requests[0].headers["authorization"]


def test_an_agent_with_a_known_name_is_offered_as_a_version(server, tab):
    path = tab.act("/agents/new", text=agent_text()).json()["redirect"]
    changed = {"bundle": ("keyed.yaml", agent_text(prompt="Changed."))}
    assert tab.confirm("its version 2", "/agents/new", files=changed)["redirect"] == path

    renamed = tab.confirm("the agent other", path, text=agent_text("********", name="other"))
    assert "<h1>other</h1>" in tab.follow(renamed)

    admin, name = Tab(server), f"installed-{secrets.token_hex(4)}"
    path = admin.act("/agents/new", text=agent_text(name=name), install="on").json()["redirect"]
    admin.confirm("Everyone has", "/agents/new", text=agent_text("sk-2", name), install="on")
    assert "Save as version 3" in admin.get(path).text
    admin.act(f"{path}/delete")


@pytest.mark.parametrize("path", ["/providers", "/secrets", "/allowed-hosts"])
def test_the_top_bar_marks_providers_on_each_of_its_tabs(tab, path):
    assert re.findall('href="([^"]*)" aria-current="true"', tab.get(path).text) == ["/providers"]


def test_a_variable_in_the_editor_is_warned_of(tab):
    page = tab.follow(tab.act("/agents/new", text=agent_text("${OPENAI_API_KEY}")).json())
    assert "executor.auth.api_key names an environment variable" in page


def test_renaming_a_bundles_sub_agent_changes_its_parents_list(tab):
    lead = ECHO | {"spec_version": 1, "tools": {"agents": ["scout"]}}
    scout = json.dumps(ECHO | {"spec_version": 1, "name": "scout"})
    files = {"config.yaml": json.dumps(lead), "agents/scout/config.yaml": scout}
    upload = {"bundle": ("team.tar.gz", bundle(files))}
    path = tab.act("/agents/new", files=upload).json()["redirect"]

    saved = tab.act(f"{path}?file=agents/scout/config.yaml", text=scout.replace("scout", "ranger"))
    assert "<strong>ranger</strong>" in tab.follow(saved.json())


def test_a_coordinating_agent_starts_in_the_default_environment(server, actor):
    agent, admin, tab = actor(coordination=True).says("Noted."), server.api(), Tab(server)
    place = Place(admin)
    place.do("default")
    place.do("facts", title="The ladder is in the shed")
    agent_id = ok(admin.upload(agent.file))["agent_id"]

    url = tab.act("/sessions", agent=agent_id, message="Go").json()["redirect"]
    assert place.holder == url.rpartition("/")[2]
    agent.wait()
    assert "The ladder is in the shed" in agent.requests[0].instructions


def test_an_environment_explains_refusals_and_hides_unshared_titles(server, tab, user, person):
    place, member = Place(user), person()
    place.do("switch", user.start(PLAIN, title="Layoffs"))
    place.do("members", user=member.name)
    path = f"/environments/{place.name}"
    assert "letters, digits" in refusal(tab.act("/environments:create", name="Dana's roof"))
    assert refusal(tab.act(f"{path}/environment.delete")).endswith("Stop that first.")
    assert refusal(tab.act(f"{path}/environment.update", name="roof")).endswith("Stop that first.")

    for address in ("/environments", path):
        assert "Layoffs" in tab.get(address).text
        assert "Layoffs" not in Tab(server, {"X-Forwarded-Email": member.name}).get(address).text

    fact = place.do("facts", title="Slates")
    undo = tab.act(f"{path}/fact.remove", id=fact["id"], title="Slates").json()["undo"]
    assert place.list("facts") == []
    tab.act(undo["url"], **undo["fields"])
    assert [each["title"] for each in place.list("facts")] == ["Slates"]


def test_a_fork_has_no_later_file_and_no_link_to_a_child(server, api, actor):
    lead = actor(tools={"clerk": actor("clerk").says("Done.")}).says(calls(send("clerk", "Go")))
    session, tab = api.start(lead.file), Tab(server)
    ok(session.attach("early.txt", b"1"))
    session.ask("Work")
    response_id = session.items("message")[-1]["response_id"]
    ok(session.attach("late.txt", b"2"))

    fork = Session(api, ok(session.post("/fork", {"up_to_response_id": response_id}))["id"])
    assert [file["name"] for file in fork.get("/resources/files")["data"]] == ["early.txt"]
    assert "Open clerk" in tab.get(f"/sessions/{session.id}").text
    assert "Open clerk" not in tab.get(f"/sessions/{fork.id}").text


def test_an_imported_sessions_placeholder_agent_is_not_offered(tab, user):
    row = {"type": "user", "sessionId": "roof", "uuid": "1", "message": {"content": "Hi"}}
    rows = "\n".join(map(json.dumps, (row, {"type": "progress"})))
    report = tab.act("/environments:import", files={"file": ("roof.jsonl", rows)}).text
    assert "progress (1)" in report

    session_page = tab.get(re.search(r'href="(/sessions/\w+)"', report)[1]).text
    for page in (session_page, tab.get("/").text):
        assert ">demo</option>" in page
        assert not re.search(r'value="\w{32}">claude</option>', page)


def test_a_total_says_that_it_leaves_out_unpriced_calls(server, api, actor):
    priced = {"price": {"input": 1, "output": 1}}
    lead = actor("lead", priced, tools={"clerk": actor("clerk").says("Done.")})
    session = api.start(lead.says(calls(send("clerk", "Go"))).file)
    session.ask("Work")
    assert "plus unpriced calls" in Tab(server).get(f"/sessions/{session.id}").text


def test_a_large_workspace_file_is_downloaded(server, api, tmp_path):
    with (tmp_path / "big.bin").open("wb") as file:
        file.truncate(60 << 20)
    session = api.start(ECHO | {"os_env": WRITABLE}, workspace=str(tmp_path))
    answer = Tab(server).get(f"/sessions/{session.id}/workspace/download?path=big.bin")
    assert 'filename="big.bin"' in answer.headers["content-disposition"]
    assert len(answer.content) == 60 << 20


def test_guests_get_no_controls_once_the_owner_is_deactivated(server, tab, user, person):
    owner, console = person(), Visitor(server)
    session = owner.start(ECHO)
    ok(grant(session, user.name, EDIT))
    assert 'id="composer"' in tab.get(f"/sessions/{session.id}").text
    users = console.get("/admin/auth/user/", params={"q": owner.name}).text
    console.submit(re.search(r"/admin/auth/user/\d+/change/", users)[0])

    page = tab.get(f"/sessions/{session.id}").text
    assert 'id="composer"' not in page
    assert 'data-open="rename"' not in page


def test_the_consoles_count_of_failures_is_its_list(server, api, actor):
    failed = api.start(actor().says(Reply("Bad key", status=401)).file)
    failed.send("Go")
    failed.settled("failed")
    spent = api.start(actor(limits={"max_tokens": 1}).says("One.").file)
    spent.ask("Go")
    spent.send("More")
    spent.settled("failed")

    console = Visitor(server)
    count = re.search(r"<b>(\d+)</b> failed", console.get("/admin/").text)[1]
    listed = console.get("/admin/sessions_app/turn/?need=failed").text
    assert re.search(rf"\b{count} turns?\s", listed)
    assert failed.id in listed
    assert spent.id not in listed
    assert (
        spent.id
        in console.get("/admin/sessions_app/session/?depth=0&outcome__exact=over_budget").text
    )


def test_a_failed_turn_is_found_by_user_or_title_and_retried_on_its_page(server, actor, user):
    agent, console = actor().says(Reply("Bad key", status=401), "Fine."), Visitor(server)
    title, turns = f"Report {secrets.token_hex(4)}", "/admin/sessions_app/turn/"
    session = server.api().start(agent.file, title=title)
    session.send("Go")
    session.settled("failed")
    users_own = user.start(PLAIN)
    users_own.send("Go")
    users_own.settled("failed")

    assert users_own.id in console.get(turns, params={"q": user.name}).text
    listed = console.get(turns, params={"q": title}).text
    (link,) = re.findall(rf"{turns}\w+/change/", listed)
    page = console.get(link).text
    turn_id = re.search(r'name="_selected_action" value="(\w+)"', page)[1]
    assert "Bad key" in page
    action = re.search(r'class="turn-actions" method="post" action="([^"]+)"', page)[1]
    assert 'value="retry"' in page
    console.submit(action, action="retry", _selected_action=turn_id)

    agent.wait(2)
    session.settled()


def test_a_login_link_survives_a_preview_and_ends_a_lockout(locked_server, name):
    password = {f"new_password{n}": "a long walk to the shed" for n in (1, 2)}
    link, browser = locked_server.manage("login", name).stdout.strip(), Visitor(locked_server)
    for agent in ("Slackbot-LinkExpanding 1.0", "Mozilla/5.0 (Macintosh) Safari/605.1.15"):
        preview = Visitor(locked_server, {"User-Agent": agent})
        assert "logs you in once" in preview.get(link).text
        assert preview.get("/v1/me").status_code == 401
    guesses = [browser.submit("/login", username=name, password="wrong") for _ in range(6)]
    assert guesses[-1].status_code == 429

    assert browser.submit(link).status_code == 302
    assert browser.submit("/account/password", **password).status_code == 302
    again = Visitor(locked_server).submit(
        "/login", username=name, password=password["new_password1"]
    )
    assert again.status_code == 302


def test_a_form_sent_after_the_login_expired_leads_back_to_its_page(locked_server):
    browser = behind_proxy(locked_server)
    browser.headers["Referer"] = f"{locked_server.url}/account"
    assert browser.submit("/account/password").headers["location"] == "/login?next=/account"
