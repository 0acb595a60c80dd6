"""Children work apart, and their work comes together."""

import json
import re
import threading
from pathlib import Path

import pytest

from tests.support.agents import calls, send
from tests.support.api import ok
from tests.support.git import CODER, git, patch_of, patched, write
from tests.support.model import Reply, call
from tests.support.using import FILES, WRITABLE, shell, use
from tests.support.waiting import until

MERGE, KEEP = {"worktree": "merge"}, {"worktree": "keep"}


def text(session, path):
    return session.get(f"{FILES}/{path}")["content"]


def printed(child, index=0):
    return json.loads(child.outputs()[index])


def in_parallel(api, actor, scripts, **place):
    """Every child makes its change, and then they finish in order."""
    gates = {name: threading.Event() for name in scripts}
    team = {
        name: actor(name, os_env=MERGE).says(calls(shell(script)), Reply("Done.", hold=gates[name]))
        for name, script in scripts.items()
    }
    lead = actor(os_env=CODER, tools=team)
    lead.says(calls(shell("echo lead > draft")), calls(*(send(name, "Go.") for name in team)))
    session = api.start(lead.file, **place)
    session.send("Go.")
    for child in team.values():
        child.wait(2)
    assert session.api.get(f"{session.path}{FILES}/made").status_code == 404
    for count, gate in enumerate(gates.values(), 1):
        gate.set()
        until(lambda count=count: len(session.notices()) == count)
    session.settled()
    return session, lead


@pytest.mark.both_modes
def test_parallel_work_is_merged_committed_or_not(api, actor, source, repository, tmp_path):
    look = "cat draft; git status --short; git branch --show-current; "
    scripts = {
        "a": look + "sed -i s/one/1/ app.py; git commit -qam one; echo a > made; echo a > .rc",
        "b": look + "git checkout -qb mine; sed -i s/seven/7/ app.py; rm old.txt",
    }
    session, _ = in_parallel(api, actor, scripts, repository=repository)

    for name, child in zip(scripts, session.children(), strict=True):
        assert printed(child)["stdout"] == f"lead\nomnigent/{name}-{child.id[-8:]}\n"
    first, second = session.notices()
    assert "Done.\n\n[System: Merged its changes to .rc, app.py, made.]" in first
    assert "Merged its changes to app.py, old.txt." in second
    assert "conflict" not in (first + second).lower()
    copy = patched(source, tmp_path / "copy", patch_of(session))
    assert (copy / "app.py").read_text() == "1\ntwo\nthree\nfour\nfive\nsix\n7\n"
    assert not (copy / "old.txt").exists()
    merges = [each["by"] for each in session.get("/snapshots")["data"] if each["kind"] == "merge"]
    assert merges == ["a", "b"]
    folder = Path(printed(session.children()[0])["cwd"])
    ok(api.delete(session.path))
    assert not folder.exists()


@pytest.mark.parametrize("start", ["repository", "workspace", "empty"])
def test_a_conflict_keeps_the_parent_clean_and_the_branch(api, actor, source, start):
    place = {"repository": {"url": str(source)}, "workspace": str(source)}
    scripts = {"a": "echo a > draft", "b": "echo b > draft; echo b > made"}
    session, lead = in_parallel(
        api, actor, scripts, **{k: v for k, v in place.items() if k == start}
    )

    branch = re.search(r"conflict in draft\. .* on the branch (\S+)\.\]", session.notices()[1])[1]
    [seen] = use(session, lead, shell(f"cat draft; test -e made; git show {branch}:draft"))
    assert seen["stdout"] == "a\nb\n", seen
    assert api.get(f"{session.path}{FILES}/made").status_code == 404
    git(source, "fsck", "--strict")


def test_a_kept_branch_is_there_for_reviewers_and_can_be_merged(api, actor, repository):
    show = shell("git show --format= --name-only $(git branch --list 'omnigent/coder-*')")
    team = {
        "coder": actor("coder", os_env=KEEP).says(calls(shell("echo new > old.txt")), "Done."),
        "shared": actor("shared", os_env={"sandbox": {"cwd_allow_hidden": [".git"]}}),
        "apart": actor("apart", os_env=KEEP),
    }
    team["shared"].says(calls(show)), team["apart"].says(calls(show))
    lead = actor(os_env=CODER, tools=team)
    session = api.start(lead.file, repository=repository)
    for name in team:
        use(session, lead, send(name, "Go."))

    coder, *reviewers = session.children()
    assert [printed(each)["stdout"] for each in reviewers] == ["old.txt\n"] * 2
    assert patch_of(session) == b""
    assert b"+new" in patch_of(coder)
    assert "It changed no files." in session.notices()[2]
    branch = re.search(r"old.txt are on the branch (\S+),", session.notices()[0])[1]
    use(session, lead, shell(f"git merge {branch}"))
    assert text(session, "old.txt") == "new\n"


def test_a_second_task_starts_from_the_parents_current_files(api, actor, repository):
    coder = actor("coder", os_env=MERGE).says(calls(shell("echo 1 > made; echo 1 > a.log")), "1")
    coder.says(calls(shell("git status --short; cat old.txt a.log; ls made; echo 2 > two")), "2")
    lead = actor(os_env=WRITABLE, tools={"coder": coder})
    session = api.start(lead.file, repository=repository)
    use(session, lead, send("coder", "One.", "same"))
    use(session, lead, shell("rm made; echo newer > old.txt"), send("coder", "Two.", "same"))

    assert printed(session.children()[0], 1)["stdout"] == "newer\n1\n"
    assert "Merged its changes to two." in session.notices()[1]
    assert api.get(f"{session.path}{FILES}/made").status_code == 404


def test_a_worktrees_children_work_in_it(api, actor, repository):
    helper_may_end, deep_may_end = threading.Event(), threading.Event()
    helper, deep = actor("helper", os_env=WRITABLE), actor("deep", os_env=MERGE)
    helper.says(calls(shell("cat mid > shared")), Reply("Done.", hold=helper_may_end))
    deep.says(calls(shell("cat shared > deep")), Reply("Done.", hold=deep_may_end))
    mid = actor("mid", os_env=KEEP, tools={"helper": helper, "deep": deep})
    mid.says(calls(shell("echo m > mid")), calls(send("helper", "Go.")), "Waiting.")
    mid.says(calls(send("deep", "Go.")), "Waiting.", "Done.")
    lead = actor(tools={"mid": mid}).says(calls(send("mid", "Go.")))
    session = api.start(lead.file, repository=repository)
    session.send("Go.")
    mid.wait(3), helper_may_end.set(), mid.wait(5), deep_may_end.set()
    session.settled()

    assert "Its changes to deep, mid, shared are on the branch" in session.notices()[0]
    assert text(session.children()[0], "deep") == "m\n"
    assert patch_of(session) == b""


def test_hidden_and_ignored_files_are_neither_copied_nor_lost(api, actor, source):
    write(source, {".env": "KEY", "run.log": "mine"})
    masked = MERGE | {"sandbox": {"mask_paths": ["keys"], "cwd_allow_hidden": [".git"]}}
    script = "cat .env keys/prod; git show HEAD:.env; echo x > .env; echo x > made; git add -A"
    coder = actor("coder", os_env=masked).says(
        calls(shell(script + "; git diff --cached --name-only")), "Done."
    )
    coder.says(calls(shell("rm .gitignore; echo theirs > run.log")), "Done.")
    lead = actor(tools={"coder": coder})
    session = api.start(lead.file, workspace=str(source))
    for title in "12":
        use(session, lead, send("coder", "Go.", title))

    assert printed(session.children()[0])["stdout"] == ".env\nmade\n"
    assert (
        "changes to made. Left out as hidden, read-only, unreadable or too large: .env."
        in session.notices()[0]
    )
    assert "conflict in run.log" in session.notices()[1]
    assert git(source, "status", "--short") == "?? .env\n?? made"
    assert [(source / name).read_text() for name in (".env", "run.log")] == ["KEY", "mine"]


def test_only_a_final_answer_merges_and_a_long_one_keeps_its_note(api, actor, repository):
    failing = actor("failing", os_env=MERGE).says(calls(shell("echo x > bad")), "", "")
    wordy = actor("wordy", os_env=MERGE).says(calls(shell("echo x > good")), "word " * 5000)
    lead = actor(tools={"failing": failing, "wordy": wordy})
    session = api.start(lead.file, repository=repository)
    for name in ("failing", "wordy"):
        use(session, lead, send(name, "Go."))

    assert "Merged its changes to good." in session.notices()[1]
    assert b"bad" not in patch_of(session)
    assert b"bad" in patch_of(session.children()[0])


def test_an_agent_that_a_model_wrote_cannot_write_through_a_worktree(api, actor, repository):
    script = [{"calls": [{"tool": "sys_os_shell", "args": {"command": "touch made"}}]}]
    executor = {"harness": "scripted", "script": [*script, {"say": "Done."}]}
    written = {"name": "written", "prompt": "p", "executor": executor, "os_env": MERGE}
    lead = actor(os_env={}, spawn=True)
    session = api.start(lead.file, repository=repository)
    ok(api.put(f"{session.path}{FILES}/a.yaml", json={"content": json.dumps(written)}))
    use(session, lead, call("sys_session_create", {"config_path": "a.yaml", "message": "Go."}))
    assert "Read-only" in printed(session.children()[0])["stderr"]
    assert "It changed no files." in session.notices()[0]


@pytest.mark.parametrize("keys", [{"worktree": "yes"}, MERGE | {"fork": True}])
def test_a_wrong_worktree_key_is_refused_by_name(api, actor, keys):
    assert "os_env.worktree" in api.upload(actor(os_env=keys).file).json()["error"]["message"]
