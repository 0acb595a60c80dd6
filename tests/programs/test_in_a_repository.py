"""Another agent's program works in a repository as our own loop does."""

import json

from tests.support.agents import calls, send
from tests.support.git import commit, patch_of
from tests.support.using import use


def test_claude_code_reads_the_instructions_and_its_worktree_is_merged(
    api, actor, program, tmp_path
):
    source = commit(tmp_path / "source", {"CLAUDE.md": "Use tabs.", "keys/prod": "hunter2"})
    sandbox = {"mask_paths": ["keys"], "cwd_allow_hidden": [".git"]}
    coder = program("claude-sdk", "coder", os_env={"worktree": "merge", "sandbox": sandbox})
    script = "echo x > made; git add -A; git commit -qm Made; git show --format= --name-status"
    coder.says(calls(coder.shell(script)), "Done.")
    lead = actor(tools={"coder": coder})
    session = api.start(lead.file, repository={"url": str(source)})

    use(session, lead, send("coder", "Go."))

    assert "Use tabs." in json.dumps(coder.requests[0].body)
    assert session.children()[0].outputs() == ["A\tmade"]
    assert "Done.\n\n[System: Merged its changes to made.]" in session.notices()[0]
    assert patch_of(session).count(b"diff --git") == 1
