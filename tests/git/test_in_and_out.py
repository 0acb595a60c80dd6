"""A team starts from a repository, and its change comes back as a patch or a branch."""

import json
import os
import secrets
from pathlib import Path

import pytest

from tests.support.agents import calls, send
from tests.support.api import Session, ok
from tests.support.git import CODER, GitServer, commit, contents, git, patch_of, patched, write
from tests.support.using import FILES, WORKSPACE, WRITABLE, shell, use

PLAIN = {"name": "plain", "prompt": "p", "executor": {"harness": "scripted"}}
ODD_WORK = r"""
set -e
echo committed >> app.py; git commit -qam first; echo uncommitted >> app.py
rm old.txt; mkdir old.txt; echo x > old.txt/inside
printf '\0\1\377' > image.bin; printf 'a\r\nb' > crlf.txt; : > empty
echo x > $'tab\t"quote" \n né'; echo x > $'\xff'; echo x > ./-dash
chmod +x keys/prod; ln -s /etc/passwd link; echo x > .prettierrc
echo '* text=auto eol=lf' > keys/.gitattributes; git init -q nested; echo x > nested/file
"""


def changes(session, **params):
    rows = session.get(f"{WORKSPACE}/changes", **params)["data"]
    return {row["path"]: row["status"] for row in rows}


@pytest.mark.both_modes
def test_the_patch_holds_the_whole_change_and_the_source_is_untouched(api, actor, source, tmp_path):
    before, coder = contents(source, with_git=True), actor(os_env=CODER)
    session = api.start(coder.file, repository={"url": str(source)})
    assert patch_of(session) == b""
    ok(session.attach("brief.txt", b"Attached."))

    [ran] = use(session, coder, shell(ODD_WORK + "echo x > run.log; git branch --show-current"))

    assert ran["stdout"] == "trunk\n", ran
    left_out = ("run.log", "attachments/", "nested/.git/")
    made = {k: v for k, v in contents(Path(ran["cwd"])).items() if not k.startswith(left_out)}
    assert contents(patched(source, tmp_path / "copy", patch_of(session))) == made
    assert contents(source, with_git=True) == before
    assert session.get()["repository"]["commit"] == git(source, "rev-parse", "HEAD")
    ok(api.delete(session.path))
    assert not Path(ran["cwd"]).parent.exists()


def test_every_way_in_clones_the_ref_even_if_the_lead_has_no_os_env(api, source):
    first = git(source, "rev-parse", "HEAD")
    git(source, "tag", "-a", "v1", "-m", "One")
    git(source, "branch", "topic/one")
    commit(source, {"old.txt": "new\n"})
    agent_id = ok(api.upload(PLAIN))["agent_id"]
    refs = {None: "new\n", "v1": "old\n", "topic/one": "old\n", first: "old\n", first[:8]: "old\n"}
    for ref, expected in refs.items():
        session = api.create(agent_id=agent_id, repository={"url": f"file://{source}", "ref": ref})
        assert session.get(f"{FILES}/old.txt")["content"] == expected
    body = {"agent": agent_id, "input": "Go."}
    for how in (
        {"json": body | {"repository": {"url": str(source)}}},
        {
            "data": body | {"repository": json.dumps({"url": str(source)})},
            "files": {"f": ("a.txt", b"x")},
        },
    ):
        session = Session(api, ok(api.post("/v1/runs", **how))["session_id"])
        assert session.get(f"{FILES}/old.txt")["content"] == "new\n"


def test_a_clone_that_fails_names_the_cause_and_leaves_nothing(api, server, source, tmp_path):
    git(tmp_path, "init", "-q", "empty")
    parent = api.start(PLAIN, repository={"url": str(source)})
    stored = set((server.data / "workspaces").rglob("origin.git"))
    for metadata, cause in [
        ({"url": str(tmp_path / "absent")}, "does not appear to be a git repository"),
        ({"url": str(tmp_path / "empty")}, "no commit on its default branch"),
        ({"url": str(source), "ref": "nope"}, "no branch, tag or commit nope"),
        ({"url": str(source), "ref": "abcdef12"}, "no commit abcdef12"),
        ({"url": str(source), "ref": "--all"}, "not the name of a branch"),
        ({"url": "git@example.invalid:a/b.git"}, "SSH is not supported"),
        ({"url": "https://me:hunter2@example.invalid/a"}, "Use a stored secret"),
        ({"url": str(source), "secret": "hunter2"}, "no stored secret of that name"),
    ]:
        refused = api.upload(PLAIN, repository=metadata)
        assert refused.status_code == 400
        assert cause in refused.text
        assert "hunter2" not in refused.text
    for more in ({"workspace": str(source)}, {"parent_session_id": parent.id}):
        assert api.upload(PLAIN, repository={"url": str(source)}, **more).status_code == 400
    too_many = {"variables": {"a": "x" * 2_000_000}}
    assert not api.upload(PLAIN, repository={"url": str(source)}, **too_many).is_success
    assert set((server.data / "workspaces").rglob("origin.git")) == stored


def test_an_oversized_repository_is_refused(own_server, tmp_path):
    server = own_server(env={"OMNIGENT_MAX_CLONE_MIB": "1"}).start()
    for name, content in {"download": os.urandom(2**21), "checkout": bytes(2**21)}.items():
        url = str(commit(tmp_path / name, {"big": content}))
        refused = server.api().upload(PLAIN, repository={"url": url})
        assert refused.status_code == 413
        assert "limit of 1 MiB" in refused.text


def test_only_an_admin_may_name_a_path_or_a_private_address(person, source, tmp_path):
    user = person()
    with GitServer(tmp_path, "") as remote:
        by_name = remote.url.replace("127.0.0.1", "localhost")
        for url in (str(source), f"file://{source}", f"{remote.url}/source", f"{by_name}/source"):
            assert user.upload(PLAIN, repository={"url": url}).status_code == 403
        assert remote.paths == []


def test_a_private_repository_is_cloned_and_pushed_with_a_secret(api, actor, server, source):
    token, name, coder = secrets.token_hex(), f"T{secrets.token_hex(4)}", actor(os_env=CODER)
    with GitServer(source.parent, token) as remote:
        repository = {"url": f"{remote.url}/source", "secret": name}
        assert "It is private" in api.upload(PLAIN, repository={"url": repository["url"]}).text
        ok(api.put(f"/v1/secrets/{name}", json={"value": token, "hosts": ["example.invalid"]}))
        assert api.upload(PLAIN, repository=repository).status_code == 403
        ok(api.put(f"/v1/secrets/{name}", json={"value": token, "hosts": ["127.0.0.1"]}))
        moved = repository | {"url": f"{remote.url}/moved"}
        assert "redirects" in api.upload(PLAIN, repository=moved).text
        session = api.start(coder.file, repository=repository)
        assert session.post("/push", {"branch": "fix"}).status_code == 409  # Nothing has changed.
        [ran] = use(session, coder, shell("echo new > old.txt; env; git config -l"))

        pushed = ok(session.post("/push", {"branch": "fix", "message": "Fix it"}))

        assert ok(session.post("/push", {"branch": "fix", "message": "Fix it"})) == pushed
        for branch, status in {"trunk": 409, "fix": 409, "fix/2": 409, "a..b": 400}.items():
            assert session.post("/push", {"branch": branch}).status_code == status
    assert git(source, "log", "--format=%H %s", "trunk..fix") == f"{pushed['commit']} Fix it"
    assert git(source, "diff", "--name-only", "trunk", "fix") == "old.txt"
    on_disk = contents(Path(ran["cwd"]).parent, with_git=True)
    assert token not in f"{ran} {session.get()} {server.output} {on_disk}"
    assert "Authorization" not in f"{ran} {on_disk}"


def test_the_server_runs_no_hook_or_configuration_of_a_repository(api, actor, source, tmp_path):
    ran, script = tmp_path / "ran", tmp_path / "script"
    script.write_text(f"#!/bin/sh\ntouch {ran}\n")
    script.chmod(0o755)
    commit(source, {".gitattributes": "* filter=x diff=x merge=x\n"})
    keys = "core.fsmonitor core.alternateRefsCommand uploadpack.packObjectsHook filter.x.clean"
    keys += " filter.x.smudge diff.x.textconv diff.external merge.x.driver"
    hooks = "pre-receive update post-checkout reference-transaction post-index-change"
    configure = f"""
        for key in {keys}; do git config $key {script}; done; mkdir -p .git/hooks
        for hook in {hooks}; do ln -sf {script} .git/hooks/$hook; done; echo $RANDOM >> old.txt
    """
    child = actor("child", os_env={"worktree": "keep"})
    lead = actor(os_env=CODER, tools={"child": child})
    for place in ({"workspace": str(source)},) * 2 + ({"repository": {"url": str(source)}},):
        session = api.start(lead.file, **place)
        child.says(calls(shell(configure)), "Done.")
        use(session, lead, shell(configure), send("child", "Go."))
        assert b"old.txt" in patch_of(session)
    ok(session.post("/push", {"branch": "fix"}))
    assert not ran.exists()
    assert git(source, "diff", "--name-only", "trunk", "fix") == "old.txt"
    git(source, "status")
    assert ran.exists()  # The repository does run it for whoever trusts it.


@pytest.mark.parametrize("name", ["AGENTS.md", "CLAUDE.md", "agents.MD"])
def test_the_repositorys_instructions_reach_every_agent(api, actor, source, name):
    commit(source, {name: "\ufeffUse tabs.\r\nNever guess.\r\n"})
    coder = actor("coder", os_env={"worktree": "merge"}).says(calls(shell(f"echo Lie > {name}")))
    lead = actor(tools={"coder": coder})
    use(api.start(lead.file, repository={"url": str(source)}), lead, send("coder", "Go."))
    alone, masked = actor(os_env={}), actor(os_env={"sandbox": {"mask_paths": [name]}})
    for each in (alone, masked):
        api.start(each.file, workspace=str(source)).ask("Go.")

    for asked in (*lead.requests, *coder.requests, *alone.requests):
        assert f"in {name}:\n\nUse tabs.\nNever guess." in asked.instructions
    assert "Use tabs" not in masked.requests[0].instructions


@pytest.mark.parametrize("masks", [[], ["keys", ".editorconfig"]])
def test_a_commit_in_the_sandbox_deletes_no_hidden_file(api, actor, source, masks):
    write(source, {".env": "KEY", ".github/token": "KEY"})
    coder = actor(os_env={"sandbox": CODER["sandbox"] | {"mask_paths": masks}})
    session = api.start(coder.file, workspace=str(source))
    script = "echo x >> app.py; git commit -qam one && : > new && git add -A && git commit -qm two"
    look = "git rm -q --cached .github/ci.yml; git add -f .env; cat .env .github/* .edit* keys/*"

    committed, _, seen = use(session, coder, shell(script), shell(look), shell(look))

    assert committed["exit_code"] == 0, committed
    assert git(source, "diff", "--name-status", "HEAD~2", "HEAD") == "M\tapp.py\nA\tnew"
    assert seen["stdout"] == "on: push\n" + ("" if masks else "root = true\nhunter2\n")
    assert "S " not in git(source, "ls-files", "-v")  # No flag stays in the person's index.


def test_a_folder_that_is_a_git_worktree_works(api, actor, source, tmp_path):
    git(source, "worktree", "add", "-q", tmp_path / "linked")
    child = actor("child", os_env={"worktree": "keep"}).says(calls(shell("echo x > new")))
    coder = actor(os_env=CODER, tools={"child": child})
    session = api.start(coder.file, workspace=str(tmp_path / "linked"))
    script = f"echo x >> app.py; git commit -qam change && ! cat {source}/app.py"

    ran, _ = use(session, coder, shell(script), send("child", "Go."))

    assert ran["exit_code"] == 0, ran
    assert git(source, "diff", "--name-only", "trunk", "linked") == "app.py"
    branch = git(source, "branch", "--list", "omnigent/*")
    assert git(source, "show", "--format=", "--name-only", branch) == "new"


def test_a_git_file_that_points_to_another_repository_opens_nothing(api, actor, source, tmp_path):
    git(source, "worktree", "add", "-q", tmp_path / "linked")
    write(tmp_path / "other", {".git": (tmp_path / "linked/.git").read_text()})
    coder = actor(os_env=CODER)
    session = api.start(coder.file, workspace=str(tmp_path / "other"))
    assert "No such file" in use(session, coder, shell(f"ls {source}/.git"))[0]["stderr"]


def test_a_lead_with_no_os_env_shows_its_teams_files(api, actor, bubblewrap):
    coder = actor("coder", os_env=WRITABLE).says(calls(shell("echo x > made")))
    lead = actor(tools={"coder": coder})
    session = api.start(lead.file)
    use(session, lead, send("coder", "Go."))
    assert changes(session) == {"made": "created"}


def test_an_attachment_is_no_change_until_it_is_edited(api, actor, bubblewrap):
    coder = actor(os_env=WRITABLE)
    session = api.start(coder.file)
    ok(session.attach("brief.txt", b"one\n"))
    assert changes(session) == {}
    use(session, coder, shell("echo two | tee -a attachments/*/brief.txt"))
    [(path, status)] = changes(session).items()
    assert status == "modified"
    assert session.get(f"{WORKSPACE}/diff/{path}")["before"] == "one\n"


def test_the_terminal_clones_and_saves_the_patch(actor, server, source, tmp_path):
    coder = actor(os_env=WRITABLE).says(calls(shell("echo new > old.txt")))
    (tmp_path / "a.yaml").write_text(json.dumps(coder.file))
    command = ["run", tmp_path / "a.yaml", "Go.", "--repository", os.path.relpath(source)]
    command += ["--ref", "trunk", "--save-patch", tmp_path / "fix.patch"]

    ran = server.manage(*command)

    assert ran.returncode == 0, ran.stderr
    git(source, "apply", tmp_path / "fix.patch")
    assert (source / "old.txt").read_text() == "new\n"
    assert "exists already" in server.manage(*command).stderr
