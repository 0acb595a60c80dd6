import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from files.git import changes
from files.workspace import disk
from omnigent.core.errors import Conflict, Invalid, NotFound, Refusal, TooLarge, UnsupportedType


def test_write_creates_folders_and_keeps_the_mode(workspace):
    assert disk.write(workspace, "a/b/run.sh", b"one") is True
    (workspace.root / "a/b/run.sh").chmod(0o750)
    assert disk.write(workspace, str(workspace.root / "a/b/run.sh"), b"two") is False
    [entry] = disk.entries(workspace, "a/b")
    assert entry.path == "a/b/run.sh"
    assert entry.size == 3
    assert entry.mode & 0o777 == 0o750


@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sampled_from(["..", ".", "", "up", "key", "loop", "sub", "token"]), max_size=6))
def test_no_path_leaves_the_workspace(workspace, secret, parts):
    (workspace.root / "sub").mkdir(exist_ok=True)
    for name, target in {"up": "../..", "key": secret, "loop": "loop"}.items():
        with suppress(FileExistsError):
            (workspace.root / name).symlink_to(target)
    path = "/".join(parts)
    with suppress(Refusal):
        assert disk.read(workspace, path) != b"hunter2"
    with suppress(Refusal):
        assert not any(each.path.startswith("..") for each in disk.entries(workspace, path))
    with suppress(Refusal):
        disk.write(workspace, path, b"overwritten")
    with suppress(Refusal):
        disk.delete(workspace, path, recursive=True)
    assert secret.read_text() == "hunter2"
    assert {each.name for each in secret.parent.iterdir()} == {"token", "tree"}


def test_a_link_swapped_in_meanwhile_leads_nowhere(workspace, secret):
    disk.write(workspace, "real/token", b"harmless")
    (workspace.root / "link").symlink_to(secret.parent)
    done = threading.Event()

    def swap():
        while not done.is_set():
            for name in ("real", "link"):
                with suppress(OSError):
                    (workspace.root / name).rename(workspace.root / "door")
                    (workspace.root / "door").rename(workspace.root / name)

    seen = set()
    with ThreadPoolExecutor() as pool:
        pool.submit(swap)
        try:
            for _ in range(1500):
                with suppress(Refusal):
                    seen.add(disk.read(workspace, "door/token"))
        finally:
            done.set()
    assert b"hunter2" not in seen


@pytest.mark.parametrize("operation", [disk.read, disk.delete, lambda w, p: disk.write(w, p, b"")])
def test_a_link_swapped_in_just_after_the_check_is_refused(
    workspace, secret, monkeypatch, operation
):
    disk.write(workspace, "door/token", b"harmless")
    resolve = type(workspace).resolve

    def resolve_then_swap(*arguments, **keywords):
        real = resolve(*arguments, **keywords)
        (workspace.root / "door").rename(workspace.root / "old")
        (workspace.root / "door").symlink_to(secret.parent)
        return real

    monkeypatch.setattr(type(workspace), "resolve", resolve_then_swap)
    with pytest.raises(Invalid):
        operation(workspace, "door/token")
    assert secret.read_text() == "hunter2"


def test_a_link_within_the_workspace_is_followed_but_deleted_itself(workspace):
    disk.write(workspace, "a/file", b"one")
    (workspace.root / "link").symlink_to("a/file")
    disk.write(workspace, "link", b"two")
    disk.delete(workspace, "link")
    assert disk.read(workspace, "a/file") == b"two"


def test_what_cannot_be_done_is_refused_with_its_cause(workspace):
    disk.write(workspace, "a/file", b"12345")
    os.mkfifo(workspace.root / "pipe")
    for refusal, cause, attempt in [
        (NotFound, "nope: No such file", lambda: disk.read(workspace, "nope")),
        (Invalid, "not a regular file", lambda: disk.read(workspace, "pipe")),
        (Invalid, "not a regular file", lambda: disk.write(workspace, "a", b"")),
        (Invalid, "Not a directory", lambda: disk.write(workspace, "a/file/x", b"")),
        (Invalid, "NUL", lambda: disk.read(workspace, "a\0")),
        (Invalid, "too long", lambda: disk.write(workspace, "n" * 300, b"")),
        (TooLarge, "5 bytes", lambda: disk.read(workspace, "a/file", 4)),
        (Conflict, "not empty", lambda: disk.delete(workspace, "a")),
        (Invalid, "cannot be deleted", lambda: disk.delete(workspace, ".", recursive=True)),
    ]:
        with pytest.raises(refusal, match=cause):
            attempt()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"a\nb\nc\n", b"a\nx\ny\n"),
        (b"\xef\xbb\xbfa\r\nb\r\nc\r\n", b"\xef\xbb\xbfa\r\nx\r\ny\r\n"),
        (b"caf\xe9\nb\nc", b"caf\xe9\nx\ny"),
    ],
)
def test_an_edit_keeps_how_the_file_was_saved(workspace, before, after):
    disk.write(workspace, "f", before)
    disk.edit(workspace, "f", [("b\nc", "x\ny")])
    assert disk.read(workspace, "f") == after


@pytest.mark.parametrize(("old", "cause"), [("z", "not found"), ("b", "2 times"), ("", "empty")])
def test_edits_apply_all_or_none(workspace, old, cause):
    disk.write(workspace, "f", b"a b b")
    with pytest.raises(Invalid, match=f"edit 2 .*{cause}"):
        disk.edit(workspace, "f", [("a", "x"), (old, "y")])
    assert disk.read(workspace, "f") == b"a b b"


def test_edits_at_the_same_moment_all_count(workspace):
    disk.write(workspace, "f", "".join(f"<{n}>" for n in range(40)).encode())
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: disk.edit(workspace, "f", [(f"<{n}>", "x")]), range(40)))
    assert disk.read(workspace, "f") == b"x" * 40


def test_search_matches_paths_and_globs(workspace):
    for path in ("Main.py", "src/main.js", "src/other.py", "node_modules/main.js"):
        disk.write(workspace, path, b"")

    def found(*arguments):
        return sorted(each.path for each in disk.search(workspace, *arguments))

    assert found("main") == ["Main.py", "src/main.js"]
    assert found("", ["**/*.py"]) == ["Main.py", "src/other.py"]
    assert found("main", [], ["src"]) == ["Main.py"]


def test_changes_are_measured_from_the_folder_as_it_was_found(make, tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    files = {"same": "1", "edited": "old", "gone": "bye", "resaved": "2", ".env": "key"}
    for name, text in {**files, ".gitignore": "\ufeffbuild/\r\n*.log\r\n"}.items():
        (folder / name).write_text(text)
        os.utime(folder / name, (0, 0))
    make(folder=folder)
    (folder / "gone").unlink()
    (folder / "build").mkdir()
    later = {"edited": "new", "resaved": "2", "new": "", "bin": "\0", "build/x": "", "a.log": ""}
    for name, text in later.items():
        (folder / name).write_text(text)

    workspace = make(folder=folder)
    statuses = {change.path: change.status for change in changes.changes(workspace)}
    assert statuses == {"bin": "created", "edited": "modified", "gone": "deleted", "new": "created"}
    assert changes.diff(workspace, "edited") == ("old", "new")
    assert changes.diff(workspace, "gone") == ("bye", None)
    assert changes.diff(workspace, "new") == (None, "")
    for path, refusal in [("never", NotFound), ("bin", UnsupportedType), (".env", Refusal)]:
        with pytest.raises(refusal):
            changes.diff(workspace, path)


def test_a_folder_too_large_to_track_still_works(make, tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "MAX_ENTRIES", 1)
    for name in "ab":
        (tmp_path / name).write_text(name)
    workspace = make(folder=tmp_path)
    assert disk.read(workspace, "a") == b"a"
    with pytest.raises(TooLarge, match="more than 1 files"):
        changes.changes(workspace)
