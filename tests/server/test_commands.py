"""The command line, as a new user meets it."""

import json
import os
import re
import signal
from functools import partial

import httpx2
import pytest

from tests.support.agents import calls, function, task
from tests.support.api import message, ok
from tests.support.model import Reply, call
from tests.support.policies import fixed


def saved(folder, agent):
    path = folder / "agent.yaml"
    path.write_text(json.dumps(agent.file))
    return path


def test_the_first_start_and_the_accounts_that_follow(own_server):
    server = own_server(flags=()).start()
    link = server.web.wait_for(r"http://\S+/login/\S+")[0]
    admin = server.api()
    guest = server.api(token=server.manage("token", "ada").stdout.strip())

    assert (server.data / "token").stat().st_mode & 0o777 == 0o600
    assert server.token not in server.output
    assert ok(admin.get("/v1/me"))["is_admin"] is True
    assert ok(guest.get("/v1/me")) == {"user_id": "ada", "is_admin": False}
    assert server.api(token="wrong").get("/v1/me").status_code == 401
    session = guest.create(agent_id=ok(guest.get("/v1/agents"))["first_id"])
    assert admin.get(session.path).status_code == 404
    assert ok(admin.get("/v1/sessions"))["data"] == []

    for each in (link, server.manage("login").stdout.strip()):
        with httpx2.Client(base_url=server.url, trust_env=False, follow_redirects=True) as browser:
            assert browser.get("/v1/me", headers={"X-Forwarded-Email": "ada"}).status_code == 401
            browser.get(each)
            assert ok(browser.get("/v1/me"))["user_id"] == "local"
            browser.cookies.clear()
            browser.get(each)
            assert browser.get("/v1/me").status_code == 401

    second = server.manage("serve", "--port", 0)
    assert second.returncode == 1
    assert f"at {server.url}. Stop it" in second.stderr
    assert server.stop(signal.SIGINT) == [0]


def test_no_auth_is_for_loopback_alone(server):
    result = server.manage("serve", "--no-auth", "--host", "0.0.0.0")

    assert result.returncode == 1
    assert "loopback only" in result.stderr


def test_with_no_runner_a_message_is_refused_and_not_stored(own_server, actor):
    session = own_server(flags=["--no-auth", "--no-runner"]).start().api().start(actor().file)
    answer = session.post("/events", message("Anyone?"))

    assert answer.status_code == 503
    assert answer.json()["error"]["code"] == "runner_unavailable"
    assert session.items() == []


def test_run_hosts_the_engine_and_shows_the_demos_children(own_server):
    result = own_server().manage("run", "demo", "hello")

    assert result.returncode == 0, result.stderr
    assert "scripted" in result.stdout
    assert result.stdout.count('"hello"') == 3
    states = re.findall(r"^\w+:\S+: (\w+), [\d.]+ s, \d+ tokens$", result.stderr, re.MULTILINE)
    assert states == ["running"] * 3 + ["completed"] * 3


@pytest.mark.both_modes
def test_run_expands_variables_attaches_files_and_uses_the_running_server(
    server, api, actor, tmp_path
):
    agent = actor().says("Read.")
    agent.executor["auth"]["api_key"] = "${THE_KEY}"
    (tmp_path / "notes.md").write_text("heron")

    result = server.manage(
        "run",
        saved(tmp_path, agent),
        "Read it.",
        "--file",
        tmp_path / "notes.md",
        "--json",
        env={"THE_KEY": "sesame"},
    )

    outcome = json.loads(result.stdout)
    assert outcome["status"] == "completed"
    assert outcome["answer"] == "Read."
    assert outcome["total_tokens"] == 15
    assert agent.requests[0].headers["Authorization"] == "Bearer sesame"
    assert "heron" in agent.requests[0].user_texts[0]
    assert ok(api.get(f"/v1/sessions/{outcome['session_id']}"))["runner_online"] is True


def test_run_exits_non_zero_with_the_cause(server, actor, tmp_path):
    failing = saved(tmp_path, actor().says(Reply("Out of ink.", status=400)))

    for agent, cause in ((failing, "Out of ink."), ("nobody", "Installed: ")):
        result = server.manage("run", agent, "Go.")
        assert result.returncode == 1
        assert result.stdout == ""
        assert cause in result.stderr


@pytest.mark.parametrize("phase", ["request", "response"])
def test_run_does_not_print_a_denial_as_the_answer(server, actor, tmp_path, phase):
    agent = actor(policies={"gate": fixed("deny", phase)}).says("Secret.")

    result = server.manage("run", saved(tmp_path, agent), "Go.")

    assert result.returncode == 1
    assert result.stdout == ""
    assert result.stderr.endswith("Denied by policy: Sure?\n")


def test_run_gives_the_outcome_and_no_answer_when_the_budget_is_spent(server, actor, tmp_path):
    agent = actor(tools={"add": function("add")}, limits={"max_tokens": 1})
    agent.says(Reply("I will add first.", calls=[call("add", {"a": 1})]))

    result = server.manage("run", saved(tmp_path, agent), "Go.", "--json")

    root = json.loads(result.stdout)
    assert root["status"] == "failed"
    assert root["outcome"] == "over_budget"
    assert root["answer"] is None
    assert result.returncode == 1
    assert "The budget is spent" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["runserver"], "Use `serve`"),
        (["run", "README.md", "Go."], "README.md: is not named .yaml"),
        (["run", "demo", "Go.", "--file", "docs"], "--workspace"),
        (["run", "demo", "Go.", "--workspace", "nowhere"], "nowhere: no such folder"),
    ],
)
def test_a_typo_is_explained(server, arguments, advice):
    result = server.manage(*arguments)

    assert result.returncode == 1
    assert result.stdout == ""
    assert advice in result.stderr


def test_creating_a_user_is_reported(server):
    first, second = server.manage("token", "lcoal"), server.manage("login", "lcoal")

    assert "Created the user lcoal" in first.stderr
    assert second.stderr == ""


def test_run_says_that_a_running_server_lacks_the_terminals_key(server, model):
    env = {"OPENAI_API_KEY": "sesame", "OPENAI_BASE_URL": model.url}

    result = server.manage("run", "examples/research.yaml", "Go.", env=env)

    assert "Set OPENAI_API_KEY" in result.stderr
    assert f"server at {server.url}, which does not see" in result.stderr


def test_run_shows_why_a_child_failed(server, actor, tmp_path):
    child = actor("clerk", call="task").says(Reply("Out of ink.", status=400))
    lead = actor(tools={"clerk": child}).says(calls(task("clerk", "Write.")), "All is well.")

    result = server.manage("run", saved(tmp_path, lead), "Go.")

    assert result.returncode == 0
    assert result.stdout == "All is well.\n"
    assert re.search(r"(?m)^clerk:.*Out of ink", result.stderr)


def test_run_shows_retries_and_ctrl_c_stops_the_team(server, api, actor, tmp_path):
    patient = {"retry": {"max_retries": 100, "backoff_base_s": 1, "backoff_max_s": 1}}
    agent = actor(executor=patient).always(Reply("Slow down.", status=429))
    # A shell has its background jobs ignore SIGINT, and their children inherit that.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    run = server.spawn("run", saved(tmp_path, agent), "Go.", preexec_fn=heed)

    run.wait_for(r"Slow down.* Attempt \d+ of 101 follows in")

    assert run.stop(signal.SIGINT) == 1
    assert run.output.endswith("Cancelled.\n")
    page = re.search(f"In the browser: {server.url}(/sessions/\\w+)", run.output)[1]
    assert ok(api.get(f"/v1{page}"))["status"] == "idle"


@pytest.mark.parametrize(
    ("typed", "status", "printed"), [("y\nAda\n", 0, '["Ada"]\n'), ("n\n", 1, ""), ("y\n", 1, "")]
)
def test_run_asks_at_the_terminal(server, actor, tmp_path, typed, status, printed):
    gate = {
        "handler": "omnigent.policies.function.make_fixed_action_callable",
        "factory_params": {"action": "ask", "reason": "Sure?", "on_phases": ["tool_call"]},
    }
    agent = actor(tools={"interview": function("interview")}, policies={"gate": gate})
    agent.says(calls(call("interview", {"questions": ["Name?"]})), lambda asked: asked.outputs[0])

    result = server.manage("run", saved(tmp_path, agent), "Go.", stdin=typed)

    assert result.returncode == status
    assert result.stdout == printed
    assert "gate: Sure?" in result.stderr
    assert result.stderr.endswith("an approval was declined.\n") == (typed == "n\n")


def test_run_goes_on_when_its_question_is_answered_elsewhere(server, api, actor, tmp_path):
    agent = actor(policies={"gate": fixed("ask", "request")}).says("Thanks.")
    keyboard, terminal = os.openpty()
    with os.fdopen(keyboard), os.fdopen(terminal) as stdin:
        run = server.spawn("run", saved(tmp_path, agent), "Go.", stdin=stdin)
        path = "/v1" + run.wait_for(r"(?s)(/sessions/\w+).*\[y/N\]")[1]
        (request,) = ok(api.get(path))["pending_elicitations"]

        resolve = f"{path}/elicitations/{request['elicitation_id']}/resolve"
        ok(api.post(resolve, json={"action": "accept"}))

        assert run.popen.wait(60) == 0
    assert run.output.endswith("Thanks.\n")


def test_install_gives_everyone_an_agent_and_a_change_makes_a_version(server, actor, tmp_path):
    agent = actor("installed").says("For all.")
    for prompt, version in (("One.", 1), ("Two.", 2)):
        agent.keys["prompt"] = prompt
        assert f"version {version}" in server.manage("install", saved(tmp_path, agent)).stdout

    guest = server.api(user="guest@example.com")
    (found,) = [each for each in ok(guest.get("/v1/agents"))["data"] if each["name"] == "installed"]
    assert guest.create(agent_id=found["id"]).ask("Hello.") == "For all."
