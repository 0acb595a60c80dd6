"""Claude Code's files, in a project or in a bundle."""

import json

import pytest

from omnigent.client import local_agents
from omnigent.core.errors import Invalid
from sessions_app import catalog
from sessions_app.agents import claude_project, masking
from sessions_app.agents.load import load
from tests.agents.writing import config

REVIEWER = """\
---
name: reviewer
description: Reviews. Use it: after every change.
tools: Read, Grep, NotebookEdit, mcp__docs__find
maxTurns: 7
---
Find bugs.
"""
DOCS = {"command": "serve", "env": {"LEVEL": "${LEVEL:-info}", "KEY": "hunter2"}}
SERVERS = {"docs": DOCS | {"confirmed": True}}
PROJECT = {
    "CLAUDE.md": "Be brief.\nSee @docs/style.md.\n",
    ".claude/agents/reviewer.md": REVIEWER,
    ".claude/skills/release/SKILL.md": "---\ndescription: Releases.\n---\nTag it.\n",
    ".mcp.json": json.dumps({"mcpServers": SERVERS}, indent="\t"),
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return folder


def bundle(files):
    return {"config.yaml": config(os_env={"sandbox": {"write_paths": ["."]}})} | {
        name: text.encode() for name, text in files.items()
    }


def other_case(name, text):
    for word in ("name:", "description:", "tools:", "maxTurns:", "Read, Grep"):
        text = text.replace(word, word.swapcase())
    return name.swapcase().replace("RELEASE", "release"), text


@pytest.mark.parametrize(
    "saved",
    [
        lambda name, text: (name, text),
        lambda name, text: (name, "\ufeff" + text.replace("\n", "\r\n")),
        lambda name, text: (name, f"\n\n{text}\n\n"),
        other_case,
    ],
    ids=["plain", "bom-crlf", "blank-lines", "case"],
)
def test_a_project_loads_however_it_was_saved(tmp_path, saved):
    files = dict(saved(*each) for each in PROJECT.items())
    write(tmp_path, files | {"docs/style.md": "No tabs.", "config.yaml": "port: 80"})

    loaded = load(claude_project.find(tmp_path).files(allow_network=False))

    lead, (reviewer,) = loaded.spec, loaded.spec.sub_agents
    assert lead.prompt == "Be brief.\nSee @docs/style.md.\n\nContents of docs/style.md:\n\nNo tabs."
    assert [(skill.name, skill.text) for skill in lead.skills] == [("release", "Tag it.")]
    assert lead.mcp_servers[0].env["LEVEL"] == "info"
    assert reviewer.description == "Reviews. Use it: after every change."
    assert reviewer.prompt == "Find bugs."
    assert reviewer.executor.max_iterations == 7
    assert reviewer.os_env.tools == ("read", "shell")
    assert reviewer.mcp_servers[0].tools == ("find",)
    (warning,) = loaded.warnings
    assert "NotebookEdit" in warning


@pytest.mark.parametrize(
    ("keys", "tools", "may_write", "servers"),
    [
        ("", "read write edit shell", True, 1),
        ("tools: []", "", False, 0),
        ("tools: [Read, Edit, mcp__docs]", "read edit", True, 1),
        ("tools: Bash(git diff:*), Write(docs/**)", "shell", False, 0),
        ("disallowedTools: Write, Edit, Bash, mcp__docs__drop", "read", False, 0),
        ("permissionMode: plan", "read shell", False, 1),
    ],
)
def test_a_sub_agent_gets_only_what_it_lists(keys, tools, may_write, servers):
    text = f"---\ndescription: Helps.\n{keys}\n---\nHelp."

    (agent,) = load(bundle(PROJECT | {".claude/agents/reviewer.md": text})).spec.sub_agents

    assert agent.os_env.tools == tuple(tools.split())
    assert bool(agent.os_env.sandbox.write_paths) == may_write
    assert len(agent.mcp_servers) == servers


def test_a_bad_sub_agent_is_left_out_with_a_warning():
    loaded = load(bundle(PROJECT | {".claude/agents/README.md": "Our agents."}))

    assert [agent.name for agent in loaded.spec.sub_agents] == ["reviewer"]
    assert any(".claude/agents/README.md: must start" in each for each in loaded.warnings)


def test_preloaded_skills_count_towards_the_limit_on_text():
    agent = f"---\ndescription: Helps.\nskills: {'big, ' * 50}\n---\n"
    files = {".claude/agents/a.md": agent, ".claude/skills/big/SKILL.md": "x" * 2**19}

    loaded = load(bundle(files))

    assert loaded.spec == load(bundle({})).spec
    assert ".claude/agents/a.md: the agent has over 8 MiB" in loaded.warnings[-1]


def mcp_file(**servers):
    return {".mcp.json": json.dumps({"mcpServers": servers})}


@pytest.mark.parametrize("trusted", [True, False])
@pytest.mark.parametrize(
    "files",
    [
        {".mcp.json": "{,}"},
        {".mcp.json": "[1]"},
        {".mcp.json": " " * 2**21},
        mcp_file(docs={"confirmed": True}),
        mcp_file(docs=DOCS),
        mcp_file(docs=DOCS | {"env": {"KEY": masking.MASK}}),
        mcp_file(docs={"url": "https://docs.example", "headers": {"Key": "${secrets.KEY}"}}),
        {".claude/agents/a.md": "Our agents."},
        {".claude/agents/a.md": "---\ndescription: Helps.\nmaxTurns: many\n---\n"},
        {f".claude/agents/{n}.md": "---\ndescription: Helps.\n---\n" for n in range(501)},
    ],
)
def test_files_that_the_first_release_ignored_are_at_most_a_warning(files, trusted):
    upload = catalog.Upload(bundle(files), trusted=trusted)

    assert upload.loaded.spec == load(bundle({})).spec
    assert "left out" in upload.warnings[-1]


def test_a_sub_agent_above_a_ceiling_is_left_out(settings):
    settings.CEILINGS = settings.CEILINGS | {"max_iterations": 5}

    upload = catalog.Upload(bundle({".claude/agents/a.md": REVIEWER}), trusted=False)

    assert upload.loaded.spec.sub_agents == ()
    assert "at most 5" in upload.warnings[-1]


def test_the_command_line_leaves_a_bad_mcp_json_out(tmp_path, capsys):
    write(tmp_path, {"config.yaml": config().decode(), ".mcp.json": "{,}"})

    files, _ = local_agents.read(tmp_path, local_agents.Choices())

    assert list(files) == ["config.yaml"]
    assert ".mcp.json: is not valid JSON" in capsys.readouterr().err


def test_a_variable_in_args_or_a_url_is_used_and_masked(tmp_path, monkeypatch):
    monkeypatch.setenv("DSN", "hunter2")
    servers = {"db": {"command": "serve", "args": ["${DSN}"]}, "far": {"url": "https://a.b/${DSN}"}}
    write(tmp_path, mcp_file(**servers))
    files, _ = local_agents.read(tmp_path, local_agents.Choices(allowed_servers=servers))

    db, far = load(files).spec.mcp_servers
    masked = masking.mask(files)

    assert (db.args, far.url) == (("hunter2",), "https://a.b/hunter2")
    assert b"hunter2" not in masked[".mcp.json"]
    assert masking.unmask(masked, files) == files


def test_a_masked_key_does_not_follow_a_variable_to_another_address():
    far = {"url": "https://${HOST}", "headers": {"Key": "hunter2"}, "variables": {"HOST": "a.b"}}
    moved = far | {"headers": {"Key": masking.MASK}, "variables": {"HOST": "c.d"}}

    with pytest.raises(Invalid, match="its address has changed"):
        masking.unmask(bundle(mcp_file(far=moved)), bundle(mcp_file(far=far)))


def test_an_upload_gets_neither_the_servers_variables_nor_an_unconfirmed_command(monkeypatch):
    monkeypatch.setenv("LEVEL", "secret")

    untrusted = load(bundle(PROJECT), trusted=False)

    assert load(bundle(PROJECT)).spec.mcp_servers[0].env["LEVEL"] == "info"
    assert untrusted.spec.mcp_servers == ()
    assert any("only an admin" in each for each in untrusted.warnings)


@pytest.mark.parametrize("name", ["docs", "prompt"])
def test_keys_in_mcp_json_are_masked_and_restored(name):
    files = bundle({".mcp.json": json.dumps({"mcpServers": {name: SERVERS["docs"]}})})

    masked = masking.mask(files)

    assert b"hunter2" not in masked[".mcp.json"]
    assert masking.unmask(masked, files) == files


def test_a_project_cannot_load_files_from_outside_or_its_env(tmp_path):
    write(tmp_path, {"private.md": "hunter2", "p/.env": "hunter2"})
    write(tmp_path / "p", PROJECT | {"CLAUDE.md": "@../private.md @.env", ".mcp.json": ""})
    (tmp_path / "p/.claude/skills/release/notes.md").symlink_to(tmp_path / "private.md")
    project = claude_project.find(tmp_path / "p")

    files = project.files(allow_network=False)

    assert b"hunter2" not in b"".join(files.values())
    assert len(project.warnings) == 3


def test_a_bundle_with_a_claude_md_is_still_a_bundle(tmp_path):
    write(tmp_path, PROJECT | {"config.yaml": config().decode()})

    assert claude_project.find(tmp_path) is None
