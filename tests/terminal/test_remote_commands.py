"""`run` and `sessions`, from a machine that has only a server's address."""

import json
import re
import secrets
from argparse import Namespace

import pytest

from omnigent.client.choosing import workspace_fields
from omnigent.client.connection import Connection
from omnigent.client.saving import safe_name
from omnigent.core.errors import Invalid
from tests.support.agents import calls, function
from tests.support.api import ok
from tests.support.model import call
from tests.support.policies import fixed
from tests.support.processes import free_port
from tests.support.terminal import Laptop


def test_a_user_runs_an_agent_with_a_token_and_gets_no_local_database(locked_server, tmp_path):
    token = locked_server.manage("token", "remote.user").stdout.strip()
    laptop = Laptop(tmp_path, locked_server.url, token)
    echo = {"name": "echo", "prompt": "Unused.", "executor": {"harness": "scripted"}}
    (tmp_path / "echo.yaml").write_text(json.dumps(echo))

    by_path = laptop.run("run", "echo.yaml", "-", stdin="\ufeffOne\r\nTwo\r\n")
    by_name = laptop.run("run", "echo", "Three")
    listed = laptop.run("sessions", "--json")
    refused = laptop.run("sessions", env={"OMNIGENT_TOKEN": "wrong"})

    assert by_path.stdout.endswith("One\nTwo\n"), by_path.stderr
    assert by_name.stdout.endswith("Three\n")
    assert [row["agent_name"] for row in json.loads(listed.stdout)] == ["echo", "echo"]
    assert "refuses the token" in refused.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["echo.yaml"]


@pytest.mark.parametrize("arguments", [["--help"], ["sessions"]])
def test_a_quick_command_does_not_import_the_server(laptop, arguments):
    result = laptop.run(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"})

    imported = set(re.findall(r"(?m)\| +([\w.]+)$", result.stderr))
    assert result.returncode == 0
    assert "omnigent.cli" in imported
    assert not imported & {"django.conf", "django.db", "pydantic", "prompt_toolkit", "celery"}


def test_a_data_folder_keeps_a_command_local_unless_a_server_is_named(laptop, server):
    nowhere = f"http://127.0.0.1:{free_port()}"
    env = {"OMNIGENT_URL": nowhere, "OMNIGENT_DATA_DIR": str(server.data)}

    local = laptop.run("sessions", env=env)
    named = laptop.run("--server", nowhere, "sessions", env=env)

    assert local.returncode == 0, local.stderr
    assert f"The server at {nowhere} does not answer" in named.stderr


def test_a_conversation_goes_on_with_another_model_and_a_schema(laptop, actor, model):
    agent = actor(f"agent-{secrets.token_hex(4)}").says("One.", "Two.")
    model.script("other", '{"n": 3}')
    (laptop.home / "schema.json").write_text('\ufeff{"type": "object", "required": ["n"]}\r\n')

    first = json.loads(laptop.run("run", laptop.save(agent), "First.", "--json").stdout)
    second = laptop.run("run", "agent.yaml", "--continue", "Second.")
    flags = ["--model", "other", "--output-schema", "schema.json", "--json"]
    third = json.loads(laptop.run("run", "--session", first["session_id"], "Third.", *flags).stdout)

    assert second.stdout == "Two.\n"
    assert third["output"] == {"n": 3}
    assert model.requests("other")[0].user_texts == ["First.", "Second.", "Third."]


def test_a_run_behind_a_chat_reply_that_waits_does_not_wait_in_silence(laptop, api, actor):
    agent = actor(tools={"add": function("add")}, policies={"gate": fixed("ask", "tool_call")})
    session = api.start(agent.says(calls(call("add", {"a": 1, "b": 2}))).file)
    ok(session.patch(limits={"max_tokens": 5}))
    session.send("Add.")
    session.asked()

    approved = laptop.run("run", "--session", session.id, "Go on.", stdin="y\n")
    (run,) = ok(api.get("/v1/runs", params={"session_id": session.id}))["data"]
    ok(api.post(f"/v1/runs/{run['id']}/cancel"))
    session.send("Again.")
    session.wait(lambda now: now["outcome"] == "over_budget")
    paused = laptop.run("run", "--session", session.id, "Go on.")

    assert "Approve?" in approved.stderr
    assert run["status"] == "over_budget"
    assert "The budget is spent" in paused.stderr


def test_more_files_are_attached_than_one_request_takes(laptop, api, actor):
    agent, names = actor().says("Read."), [f"{n}.txt" for n in range(21)]
    for name in names:
        (laptop.home / name).write_text(f"<{name}>")

    result = laptop.run("run", laptop.save(agent), "Go.", *(f"--file={name}" for name in names))
    unknown = api.post("/v1/runs", json={"agent": "demo", "input": "Go.", "file_ids": ["f"]})

    assert result.stdout == "Read.\n", result.stderr
    assert re.findall(r"<(\d+\.txt)>", agent.requests[0].user_texts[0]) == names
    assert "This session has no file f." in unknown.text


def test_files_that_come_back_are_saved_and_overwrite_nothing(laptop, actor):
    agent = actor(os_env={"sandbox": {"write_paths": ["."]}}, tools={"builtins": ["upload_file"]})
    agent.says(
        calls(call("sys_os_write", {"path": "report.txt", "content": "Theirs."})),
        calls(call("upload_file", {"path": "report.txt"})),
        "Done.",
    )
    (laptop.home / "report.txt").write_text("Mine.")

    result = laptop.run("run", laptop.save(agent), "Go.", "--save-files", ".")

    assert result.stdout == "Done.\n"
    assert (laptop.home / "report.txt").read_text() == "Mine."
    assert (laptop.home / "report-2.txt").read_text() == "Theirs."


@pytest.mark.parametrize(
    ("name", "saved_as"),
    [("../../a.txt", "a.txt"), (".bashrc", "_bashrc"), ("-rf", "_rf"), ("a/", "file")],
)
def test_a_model_cannot_choose_where_a_file_is_saved(name, saved_as):
    assert safe_name(name) == saved_as


def test_sessions_searches_and_prints_a_title_as_plain_text(laptop, api, actor):
    word = secrets.token_hex(6)
    found, other = api.start(actor().says(f"The {word}.").file), api.start(actor().file)
    found.ask("Go.")
    ok(found.patch(title="Red \x1b[31malert"))

    printed = laptop.run("sessions", word.upper()).stdout

    assert re.search(rf"{found.id} +completed +now +agent +Red \[31malert\n", printed)
    assert other.id not in printed


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["sessions", "--server", "localhost"], "must look like https://"),
        (["run", "--session", "conv_none", "Go."], "You can see no session"),
        (["run", "demo", "Go.", "--output-schema", "none.json"], "none.json: No such file"),
        (["run", "demo", "-"], "empty"),
    ],
)
def test_a_mistake_is_explained(laptop, arguments, advice):
    result = laptop.run(*arguments)

    assert result.returncode == 1
    assert advice in result.stderr
    assert "Traceback" not in result.stderr


def repository_url(address, folder):
    """What would be sent to the server at `address`. No request is made."""
    with Connection() as server:
        server.use(address, "")
        fields = workspace_fields(server, Namespace(repository=folder, ref=None, secret=None))
    return fields["repository"]["url"]


def test_a_relative_repository_needs_a_server_on_this_machine(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path)
    here, elsewhere = "http://localhost:8000", "https://agents.invalid"

    assert repository_url(here, "project") == str(tmp_path / "project")
    assert repository_url(here, "/only/in/its/container") == "/only/in/its/container"
    with pytest.raises(Invalid, match="absent: no such folder"):
        repository_url(here, "absent")
    with pytest.raises(Invalid, match=f"project: give a full path on the server at {elsewhere}"):
        repository_url(elsewhere, "project")
