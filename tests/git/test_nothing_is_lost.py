"""Ignore rules, hidden files and later deliveries destroy and disclose nothing."""

import errno
import os

import pytest

from files.git import history, worktrees
from files.git.history import Cause
from files.workspace.tree import TreeFolder
from sessions_app.agents.spec import OsEnv
from sessions_app.workspaces.layout import Placement, prepare_workspace
from tests.support.agents import calls, send
from tests.support.api import ok
from tests.support.git import CODER, commit, git, write
from tests.support.using import WRITABLE, shell, use

PLAIN = {"name": "plain", "prompt": "p", "executor": {"harness": "scripted"}}


@pytest.fixture
def open_view(tmp_path, source):
    """The lead's view of `source` or, given a parent, a child's worktree."""

    def make(name="lead", parent=None, **sandbox):
        os_env = OsEnv(sandbox={"write_paths": ["."], "cwd_allow_hidden": [".git"]} | sandbox)
        placement = Placement(parent, name) if parent else Placement()
        tree = TreeFolder(tmp_path / "tree")
        return prepare_workspace(tree, name, os_env, source, placement=placement)

    return make


def deliver(child, key, merge=True):
    name = child.root.name
    return worktrees.deliver(child, key, Cause("merge", name, name), key, merge)


def test_a_restore_keeps_the_files_that_the_restored_gitignore_lists(open_view, source):
    write(source, {"run.log": "Mine."})
    with history.opened(open_view()) as past:
        write(source, {".gitignore": "", "new/.gitignore": "out", "new/out": "Built.", "made": ""})
        _, restored, skipped = past.restore(past.first, "me")

    assert restored == [".gitignore", "made", "new/.gitignore"]
    assert skipped == ["run.log"]
    assert (source / "run.log").read_text() == "Mine."
    assert (source / "new/out").read_text() == "Built."


def test_ignoring_a_merged_file_does_not_delete_it(open_view, source):
    child = open_view("child", open_view())
    write(child.root, {"data": "Rows."})
    deliver(child, "one")
    worktrees.catch_up(child)
    write(child.root, {".gitignore": "data"})

    assert deliver(child, "two").changed == [".gitignore"]
    assert (source / "data").read_text() == "Rows."


def test_a_file_that_could_not_be_brought_into_a_worktree_is_not_deleted(open_view, source):
    child = open_view("child", open_view())
    write(child.root, {"out/run.log": "Ignored."})
    write(source, {"out": "The parent's."})
    worktrees.catch_up(child)

    assert deliver(child, "one").changed == []
    assert (source / "out").read_text() == "The parent's."


def test_a_folder_that_cannot_be_read_is_not_deleted(open_view, source, monkeypatch):
    child = open_view("child", open_view())
    write(child.root, {"keys.txt": "New."})
    (child.root / "old.txt").unlink()
    closed, scandir = (child.root / "keys").stat(), os.scandir

    def refusing(folder):  # A mode of 0 would not stop root.
        if isinstance(folder, int) and os.path.samestat(os.fstat(folder), closed):
            raise OSError(errno.EACCES, "Permission denied")
        return scandir(folder)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refusing)
        state = deliver(child, "one")

    assert (state.changed, state.left_out) == (["keys.txt", "old.txt"], ["keys/prod"])
    assert (source / "keys/prod").read_text() == "hunter2\n"
    assert deliver(child, "two").changed == []


def test_a_hidden_gitignore_still_keeps_build_output_out_of_a_merge(open_view):
    child = open_view("child", open_view(), cwd_allow_hidden=[])
    grandchild = open_view("grandchild", child)
    for view in (grandchild, child):
        assert not (view.root / ".gitignore").exists()
        write(view.root, {"made": "", "run.log": ""})
        assert deliver(view, "one").changed == ["made"]


def test_more_work_does_not_move_a_kept_branch(open_view, source):
    child = open_view("child", open_view())
    write(child.root, {"made": "1"})
    assert deliver(child, "one", merge=False).kept_as == "child"
    git(source, "checkout", "-q", "child")
    mine = git(commit(source, {"mine": "A person's."}), "rev-parse", "HEAD")
    assert deliver(child, "only an answer", merge=False).kept_as == "child"
    worktrees.catch_up(child)
    write(child.root, {"made": "2"})

    assert deliver(child, "two", merge=False).kept_as == "child-2"
    assert git(source, "rev-parse", "child") == mine
    assert git(source, "show", "child-2:made") == "2"


def test_a_kept_branch_brings_no_hidden_file_into_another_worktree(open_view, source):
    write(source, {".env": "hunter3"})
    lead = open_view()
    for name, shown in {"trusted": ["*"], "plain": [".git"]}.items():
        child = open_view(name, lead, cwd_allow_hidden=shown)
        write(child.root, {"made": name, ".new": ""})
        deliver(child, "one", merge=False)

    reviewer = open_view("reviewer", lead).root

    assert git(reviewer, "branch", "--format=%(refname:short)").split() == ["plain", "reviewer"]
    assert "hunter3" not in git(reviewer, "cat-file", "--batch-all-objects", "--batch")


@pytest.mark.parametrize("os_env", [WRITABLE, {"worktree": "keep"}], ids=["shared", "worktree"])
def test_a_push_from_below_a_masked_worktree_deletes_nothing(api, actor, source, os_env):
    masked = {"worktree": "keep", "sandbox": {"mask_paths": ["keys"]}}
    helper = actor("helper", os_env=os_env).says(calls(shell("echo x > made")), "Done.")
    mid = actor("mid", os_env=masked, tools={"helper": helper}).says(calls(send("helper", "Go.")))
    lead = actor(tools={"mid": mid})
    session = api.start(lead.file, repository={"url": str(source)})
    use(session, lead, send("mid", "Go."))

    ok(session.children()[0].children()[0].post("/push", {"branch": "fix"}))

    assert git(source, "diff", "--name-status", "trunk", "fix") == "A\tmade"


def test_a_command_leaves_a_persons_own_skip_worktree_flag(api, actor, source):
    git(source, "update-index", "--skip-worktree", "keys/prod")
    write(source, {"keys/prod": "A local secret."})
    coder = actor(os_env={"sandbox": CODER["sandbox"] | {"mask_paths": ["keys", "old.txt"]}})
    flags = "git ls-files -t keys old.txt"

    [ran] = use(api.start(coder.file, workspace=str(source)), coder, shell(flags))

    assert ran["stdout"] == "S keys/prod\nS old.txt\n"
    assert git(source, *flags.split()[1:]) == "S keys/prod\nH old.txt"
    assert not list(source.glob(".git/omnigent*"))


@pytest.mark.parametrize("folder", [".git", ".."])
def test_a_repository_with_a_path_outside_its_files_is_refused(api, source, folder):
    blob = git(source, "rev-parse", "HEAD:old.txt")
    name = "config" if folder == ".git" else "history"  # Both exist once it is cloned.
    inner = git(source, "mktree", stdin=f"100644 blob {blob}\t{name}\n".encode())
    tree = git(source, "mktree", stdin=f"040000 tree {inner}\t{folder}\n".encode())
    git(source, "branch", "odd", git(source, "commit-tree", "-m", "Odd", tree))

    refused = api.upload(PLAIN, repository={"url": str(source), "ref": "odd"})

    assert refused.status_code == 400
    assert f"refuses to write: '{folder}/{name}'" in refused.text
