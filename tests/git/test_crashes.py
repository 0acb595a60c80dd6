"""A crash neither loses a merge nor repeats it."""

import fcntl
import json
import threading
from contextlib import ExitStack, contextmanager, suppress
from itertools import count

from files.git import changes, worktrees
from files.git.history import Cause
from files.workspace import disk
from files.workspace.tree import TreeFolder
from sessions_app.agents.spec import OsEnv
from sessions_app.workspaces.layout import Placement, prepare_workspace
from tests.support.agents import calls, task
from tests.support.api import Session, ok
from tests.support.git import commit, contents, git, patch_of, patched, write
from tests.support.model import Reply
from tests.support.providers import add_provider
from tests.support.using import shell
from tests.support.waiting import until

PROJECT = {
    "AGENTS.md": "Test with `sh test.sh`.\n",
    "add.sh": "echo $(($1 - $2))\n",
    "double.sh": "echo $(($1 * 3))\n",
    "test.sh": '[ "$(sh add.sh 2 3) $(sh double.sh 4)" = "5 8" ] && echo PASS || echo FAIL\n',
}


class Crash(BaseException):
    pass


@contextmanager
def holding(path):
    with path.open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def test_a_merge_that_is_cut_off_after_any_write_is_finished_once(tmp_path, monkeypatch):
    start = {"edited": "1\n2\n3\n4\n5\n", "gone": "x"}
    work = {"edited": "1\n2\n3\n4\n5\nchild\n", "a/new": "new"}
    os_env = OsEnv(worktree="merge", sandbox={"write_paths": ["."]})

    def deliver(view, name):
        return worktrees.deliver(view, "key", Cause("merge", name, name), "Work", merge=True)

    for survives in count():
        tree, left = TreeFolder(tmp_path / str(survives)), count(survives, -1)
        parent = prepare_workspace(tree, "lead", os_env)
        write(parent.root, start)
        child, sibling = (
            prepare_workspace(tree, name, os_env, placement=Placement(parent, name))
            for name in ("child", "sibling")
        )
        write(child.root, work)
        (child.root / "gone").unlink()
        write(sibling.root, {"edited": "sibling\n" + start["edited"]})
        state = None

        def crashing(real, left=left):
            def call(*arguments, **options):
                if next(left) == 0:
                    raise Crash
                return real(*arguments, **options)

            return call

        with monkeypatch.context() as patch, suppress(Crash):
            patch.setattr(disk, "place", crashing(disk.place))
            patch.setattr(disk, "unlink", crashing(disk.unlink))
            patch.setattr("pathlib.Path.replace", crashing(type(tmp_path).replace))
            state = deliver(child, "child")

        assert deliver(sibling, "sibling").merged  # It may come first after the restart.
        resumed = deliver(child, "child")
        assert (resumed.merged, resumed.blocked) == (True, [])
        assert resumed.changed == ["a/new", "edited", "gone"]
        assert contents(parent.root) == {
            "edited": (b"sibling\n1\n2\n3\n4\n5\nchild\n", False),
            "a/new": (b"new", False),
        }
        (parent.root / "a/new").unlink()
        assert deliver(child, "child") == resumed
        assert [each.path for each in changes.changes(parent)] == ["edited"]
        if state:
            break
    assert survives >= 6


def test_the_coding_team_fixes_a_failing_test_through_two_crashes(
    own_server, model, tmp_path, bubblewrap
):
    source = commit(tmp_path / "project", PROJECT)
    fixes = {
        "add": "sed -i s/-/+/ add.sh; git commit -qam Add",
        "double": "sed -i s/3/2/ double.sh",
    }
    may_finish = {name: threading.Event() for name in fixes}
    finishing = []

    lead = [
        calls(shell("sh test.sh")),
        calls(*(task("coder", name) for name in fixes)),
        calls(shell("sh test.sh")),
        calls(task("reviewer", "Review.")),
        "Fixed, tested and approved.",
    ]

    def team(asked):
        assert "Test with `sh test.sh`." in asked.instructions
        if asked.instructions.startswith("You lead"):
            return lead.pop(0)
        name = asked.user_texts[0]
        if not asked.outputs:
            return calls(shell(fixes.get(name, "git diff HEAD")))
        finishing.append(name)
        return Reply("Done.", hold=may_finish.get(name))

    model.always("m", team)
    server = own_server().start()
    api = server.api()
    add_provider(api, model, default_model="m")
    body = {"agent": "coding-team", "input": "Fix the test.", "repository": {"url": str(source)}}
    run = ok(api.post("/v1/runs", json=body))
    session, folder = (
        Session(api, run["session_id"]),
        server.data / "workspaces" / run["session_id"],
    )
    until(lambda: len(finishing) == 2)

    def finish(name):
        """Let a coder answer, and wait until its merge waits for the workspace's lock."""
        heads = {path: path.read_text() for path in folder.glob("history/work/*.head")}
        may_finish[name].set()
        until(lambda: any(path.read_text() != head for path, head in heads.items()))

    with holding(folder / "write.lock"):  # The first crash comes just before a merge.
        finish("add")
        server.stop()
    assert (folder / "work/add.sh").read_text() == PROJECT["add.sh"]
    server.start()
    until(lambda: len(session.outputs()) == 2)
    with ExitStack() as database:  # The second comes after one, before its result is stored.
        with holding(folder / "write.lock"):
            finish("double")
            database.enter_context(holding(server.data / "write.lock"))
        until(lambda: "* 2" in (folder / "work/double.sh").read_text())
        server.stop()
    assert len(git(folder / "work", "status", "--short").splitlines()) == 2
    server.start()

    run = ok(api.get(f"/v1/runs/{run['id']}", params={"wait": 50}))
    assert run["output_text"] == "Fixed, tested and approved."
    before, *results, after, _ = session.outputs()
    assert [json.loads(each)["stdout"] for each in (before, after)] == ["FAIL\n", "PASS\n"]
    assert results == [f"Done.\n\n[System: Merged its changes to {name}.sh.]" for name in fixes]
    assert finishing.count("add") == 1
    assert [each["kind"] for each in session.get("/snapshots")["data"]] == ["start", *["merge"] * 2]
    assert "+echo $(($1 + $2))" in session.children()[2].outputs()[0]
    copy = patched(source, tmp_path / "copy", patch_of(session))
    assert git(copy, "-c", "alias.test=!sh test.sh", "test") == "PASS"
    assert "Traceback" not in server.output
