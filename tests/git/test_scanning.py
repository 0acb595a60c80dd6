"""The server's own reading and writing of files agrees with git's."""

import json
import os
import random

import pytest

from files.git import changes, gitignore, history, remotes, starts
from files.git.history import Cause
from files.git.store import Store
from files.workspace.tree import TreeFolder, remove
from omnigent.core.errors import Invalid
from sessions_app.agents.spec import OsEnv
from sessions_app.workspaces.layout import prepare_workspace
from tests.support.git import GitServer, commit, contents, git, write

PATTERNS = ["a", "!a", "/b", "c/", "!c/", "a/b", "**/c", "b/*", "!b/a", "*", "!*/", "# a", "[ab]"]
PATTERNS += ["a/**", "!a/**/", "!a/b", "**", "!**/b", "a/**/c", "b  ", "/", "!"]


@pytest.fixture
def make(tmp_path):
    os_env = OsEnv(sandbox={"enabled": False})
    return lambda folder=None: prepare_workspace(TreeFolder(tmp_path / "tree"), "s", os_env, folder)


def fill(folder, chance, depth=0):
    """Each name becomes a file, a link, a folder or nothing."""
    for name in "abc":
        path, kind = folder / name, chance.randrange(6)
        if kind < 2:
            path.write_bytes(chance.randbytes(chance.randrange(3)))
            path.chmod(0o755 if kind else 0o644)
        elif kind == 2:
            path.symlink_to(chance.choice(["a", "../b", "absent"]))
        elif kind < 5 and depth < 2:
            path.mkdir()
            fill(path, chance, depth + 1)


def refill(root, chance):
    remove(root)
    root.mkdir()
    fill(root, chance)


def test_any_files_can_be_restored_from_any_others(make):
    workspace, chance, states = make(), random.Random(1), []
    with history.opened(workspace) as past:
        for _ in range(12):
            refill(workspace.root, chance)
            states.append((past.record(Cause("edit")), contents(workspace.root)))
        for snapshot, expected in chance.sample(states, len(states)):
            assert past.restore(snapshot, "me")[2] == []
            assert contents(workspace.root) == expected


def test_the_same_files_are_ignored_as_by_git(make, tmp_path):
    workspace, chance = make(), random.Random(2)
    git(tmp_path, "init", "-q", "reference")
    for _ in range(40):
        refill(root := workspace.root, chance)
        for folder in [root, *(p for p in sorted(root.iterdir()) if not p.is_symlink())]:
            if folder.is_dir():
                write(folder, {".gitignore": "\r\n".join(chance.sample(PATTERNS, 3))})
        listed = git(
            tmp_path / "reference", "--work-tree", root, "ls-files", "-o", "--exclude-standard"
        )
        assert [each.path for each in changes.changes(workspace)] == sorted(listed.split())


@pytest.mark.parametrize(
    ("ignore_file", "kept", "ignored"),
    [
        ("Icon\r\r\n", "src/Icon/index.js", "src/Icon\r"),
        ("Icon[\r]\n", "src/Icon/index.js", "src/Icon\r"),
        ("data/**\n!data/README.md\n", "data/README.md", "data/big.csv"),
        ("data/**\n!data/**/\n!data/**/*.py\n", "data/a/load.py", "data/a/big.csv"),
        ("config/*\n!config/dev\n", "config/dev/app.ini", "config/prod/app.ini"),
        ("*.key\n!config/**/\n", "config/dev/app.ini", "config/dev/app.key"),
        ("a\\  \n", "a", "a "),
    ],
)
def test_common_ignore_files_keep_what_git_keeps(make, tmp_path, ignore_file, kept, ignored):
    workspace = make()
    write(workspace.root, {".gitignore": ignore_file, kept: "", ignored: ""})
    git(tmp_path, "init", "-q", "reference")
    listing = ("--work-tree", workspace.root, "ls-files", "-o", "--exclude-standard")

    assert git(tmp_path / "reference", *listing).split("\n") == [".gitignore", kept]
    assert [each.path for each in changes.changes(workspace)] == [".gitignore", kept]


CLASSES = ["alnum", "alpha", "blank", "cntrl", "digit", "graph", "lower", "print", "punct", "space"]
CLASSES += ["upper", "xdigit"]
BRACKETS = [f"[[:{name}:]]" for name in CLASSES]
BRACKETS += ["[![:digit:]]", "[^[:upper:]x-z]", "[[:digit:]-a]", "[[:nope:]a]", "[[:digit]", "[[:]"]
BRACKETS += ["[]-a]", "[!]]", "[a-]", "[--0]", "[z-a]", "[a-c-e]", "[a&&b]", "[[a]", "[a/b]", "[a"]
BRACKETS += [r"[\]]", r"[a\-c]", r"[A-\]]", r"[\\]", r"\[", "[é]", "[é][é]", "?", "??", "é"]


def test_a_space_after_an_escaped_backslash_is_dropped():
    assert gitignore.Patterns("a\\\\ \n").ignores("a\\", False)


def test_brackets_match_the_same_names_as_in_git(tmp_path):
    git(tmp_path, "init", "-q")
    paths = [f"x{middle}y" for middle in [*map(chr, range(1, 128)), "é", "[a", "d]"]]
    asked = "".join(f"{path}\0" for path in [*paths, "known"]).encode()
    for brackets in BRACKETS:
        write(tmp_path, {".gitignore": (text := f"x{brackets}y\nknown\n")})
        by_git = git(tmp_path, "check-ignore", "-z", "--stdin", stdin=asked).split("\0")[:-2]
        patterns = gitignore.Patterns(text)
        assert [path for path in paths if patterns.ignores(path, False)] == by_git, brackets


@pytest.mark.parametrize("codec", ["utf-16", "cp1252"])
def test_instructions_are_read_in_the_encoding_that_they_were_saved_in(make, tmp_path, codec):
    write(tmp_path / "project", {"AGENTS.md": "Ask Zoë.\r\n".encode(codec)})

    assert starts.instructions(make(tmp_path / "project")) == {"AGENTS.md": "Ask Zoë."}


def test_a_start_that_the_first_release_recorded_still_counts(make, tmp_path):
    folder = tmp_path / "project"
    write(folder, {"edited": "new", "same": "1", "made": "", "large": "Not kept."})
    large = [9, (folder / "large").stat().st_mtime_ns, None]
    files = {"edited": [3, 0, 0], "same": [1, 0, 3], "gone": [1, 0, 4], "large": large}
    index = json.dumps({"ignored": [], "files": files})
    write(TreeFolder(tmp_path / "tree").baseline(folder), {"index": index, "bytes": "old1x"})

    workspace = make(folder)

    statuses = {each.path: each.status for each in changes.changes(workspace)}
    assert statuses == {"edited": "modified", "gone": "deleted", "made": "created"}
    assert changes.diff(workspace, "edited") == ("old", "new")


def test_for_a_user_git_dials_the_checked_address_and_follows_no_redirect(
    source, tmp_path, monkeypatch
):
    monkeypatch.setattr("omnigent.core.addresses.public_addresses", lambda host: ["127.0.0.1"])
    store = Store(tmp_path / "store").create()
    with GitServer(tmp_path, "") as server:
        url = server.url.replace("127.0.0.1", "no-such-name.invalid")
        fetched = remotes.fetch(remotes.Remote(f"{url}/source", False), None, store, 2**20)
        assert fetched == (git(source, "rev-parse", "HEAD"), "trunk")
        with pytest.raises(Invalid, match="redirects"):
            remotes.fetch(remotes.Remote(f"{url}/moved", False), None, store, 2**20)


def test_a_repository_that_git_refuses_gets_advice_that_works_here(source, tmp_path):
    if os.getuid():
        pytest.skip("Only root can give a folder to another user.")
    for path in (source, source / ".git"):
        os.chown(path, 12345, -1)
    git(tmp_path, "init", "-q", "--object-format=sha256", "newer")
    newer, store = commit(tmp_path / "newer", {"a": ""}), Store(tmp_path / "store").create()

    with pytest.raises(Invalid, match="belongs to the user who runs the server"):
        remotes.fetch(remotes.Remote(str(source), True), None, store, 2**20)
    with pytest.raises(Invalid, match="only SHA-1 is supported"):
        remotes.fetch(remotes.Remote(str(newer), True), None, store, 2**20)


def test_another_branch_with_a_line_separator_in_its_name_does_not_stop_a_push(source, tmp_path):
    git(source, "branch", "pasted\u2028name")
    remote, store = remotes.Remote(str(source), True), Store(tmp_path / "store").create()
    start, _ = remotes.fetch(remote, None, store, 2**20)
    change = store.commit(store.tree({}), start, "Delete everything")

    remotes.push(remote, store, change, start, "ours")

    assert git(source, "rev-parse", "ours") == change


@pytest.mark.parametrize("digits", [7, 40])
@pytest.mark.parametrize("depth", ["9", "2"])
def test_a_clone_of_a_commit_has_nothing_newer(source, tmp_path, digits, depth):
    wanted = git(commit(source, {"app.py": "Broken."}), "rev-parse", "HEAD")
    commit(source, {"app.py": "Fixed."})
    git(tmp_path, "clone", "-q", "--depth", depth, source.as_uri(), "remote")
    remote, store = remotes.Remote(str(tmp_path / "remote"), True), Store(tmp_path / "store")

    assert remotes.fetch(remote, wanted[:digits], store.create(), 2**20) == (wanted, "work")

    listing = ("rev-list", "--objects", "--no-object-names", wanted)
    stored = git(store.path, "cat-file", "--batch-all-objects", "--batch-check=%(objectname)")
    assert stored.split() == sorted(git(remote.url, *listing).split())
    assert git(store.path, *listing) == git(remote.url, *listing)
