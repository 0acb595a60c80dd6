"""`run` and `chat` on a Claude Code project."""

import json
import secrets
import shutil
import sys

import httpx2
import pytest

from tests.agents.test_claude_code import write
from tests.support import mcp_server
from tests.support.agents import calls, task
from tests.support.model import call
from tests.support.terminal import Laptop

READER = "---\ndescription: Reads.\ntools: Read, Grep\nmodel: haiku\n---\nRead."


@pytest.fixture
def laptop(own_server, model, tmp_path):
    env = {"OPENAI_BASE_URL": model.url, "ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "k"}
    laptop = Laptop(tmp_path, own_server(env=env).start().url)
    laptop.env |= {"PROJ": "serve.py", "TOKEN": secrets.token_hex(8)}
    variables = {"LEVEL": "${LEVEL:-info}"}
    servers = {
        "kit": {"command": sys.executable, "args": ["${PROJ}"], "env": variables},
        "far": {"type": "http", "url": model.url, "headers": {"Authorization": "${TOKEN}"}},
    }
    files = {"CLAUDE.md": "Be brief.", ".env": "hunter2", ".claude/agents/reader.md": READER}
    write(tmp_path / "shop", files | {".mcp.json": json.dumps({"mcpServers": servers})})
    shutil.copy(mcp_server.__file__, tmp_path / "shop/serve.py")
    yield laptop
    laptop.close()


def test_a_project_runs_in_its_folder_with_the_servers_that_were_confirmed(
    laptop, model, bubblewrap
):
    model.script(
        "claude-x",
        calls(call("kit__variable", {"name": "LEVEL"})),
        calls(call("sys_os_shell", {"command": "echo hi > lead.txt; cat .env"})),
        calls(task("reader", "Look.")),
        calls(call("sys_os_shell", {"command": "cat lead.txt; touch reader.txt"})),
        "Looked.",
        "Done.",
    )

    result = laptop.run("run", "shop", "Go.", "--model", "claude-x", stdin="y\nn\n")

    assert result.stdout == "Done.\n", result.stderr
    assert "It would get these variables of yours: TOKEN" in result.stderr
    assert laptop.env["TOKEN"] not in result.stderr
    *_, reader, lead = model.requests("claude-x")
    assert lead.wire == reader.wire == "anthropic"
    assert "Be brief." in lead.instructions
    assert lead.outputs[0] == "info"
    assert "hunter2" not in lead.outputs[1]
    assert {name for name in reader.tools if "_os_" in name} == {"sys_os_read", "sys_os_shell"}
    assert "Read-only file system" in reader.outputs[0]
    assert (laptop.home / "shop/lead.txt").read_text() == "hi\n"


def test_the_models_name_chooses_the_api_and_a_prompt_is_not_consent(laptop, model):
    for name in ("gpt-x", "qwen-x"):
        model.script(name, "Fine.")

    first = laptop.run("run", "shop", "-", "--model", "gpt-x", stdin="y\ny\n")
    second = laptop.run("run", "shop", "Again.", "--continue", "--model", "qwen-x")

    assert first.stdout == second.stdout == "Fine.\n", second.stderr
    assert first.stderr.count("pass --allow-mcp") == 2
    (gpt,), (qwen,) = model.requests("gpt-x"), model.requests("qwen-x")
    assert (gpt.wire, qwen.wire) == ("responses", "chat")
    assert not [name for name in gpt.tools if name.startswith("kit__")]


def test_a_chat_asks_at_the_terminal_and_can_be_with_one_sub_agent(laptop, model):
    model.script("qwen-x", calls(call("sys_os_read", {"path": "CLAUDE.md"})), "I have read it.")
    terminal = laptop.open("chat", "shop/.claude/agents/reader.md", "--model", "qwen-x")

    terminal.enter("n", 'Use "kit"? [y/N]')
    terminal.enter("", 'Use "far"? [y/N]')
    terminal.enter("Go.")
    terminal.shows("I have read it.")

    asked = model.requests("qwen-x")[-1]
    assert asked.instructions.startswith("Read.")
    assert "Be brief." in asked.outputs[0]


def test_a_variable_in_args_stays_out_of_errors_and_files(laptop, model, bubblewrap):
    failing = {"command": "sh", "args": ["-c", 'echo "cannot open $0" >&2', "${TOKEN}"]}
    write(laptop.home / "shop", {".mcp.json": json.dumps({"mcpServers": {"db": failing}})})
    model.script("qwen-x", "Fine.")

    result = laptop.run("run", "shop", "Go.", "--model", "qwen-x", "--allow-mcp", "db")

    assert result.stdout == "Fine.\n", result.stderr
    with httpx2.Client(base_url=laptop.env["OMNIGENT_URL"]) as client:
        (session,) = client.get("/v1/sessions").json()["data"]
        items = client.get(f"/v1/sessions/{session['id']}/items").text
        editor = client.get(f"/agents/{session['agent_id']}?file=.mcp.json").text
    assert "cannot open ***" in items
    assert "${TOKEN}" in editor
    assert laptop.env["TOKEN"] not in items + editor + result.stderr
