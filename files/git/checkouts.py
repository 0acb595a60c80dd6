"""Makes the repositories that agents work in, and adds branches without running git in them."""

import os
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from files.git import scanning, starts
from files.git.history import History, Snapshot
from files.git.store import Files, Store, differing, lines, revisions
from files.workspace import disk
from files.workspace.access import Access, Workspace
from files.workspace.tree import TreeFolder
from omnigent.core.errors import Invalid

MAX_FORKED_SNAPSHOTS = 50


def create_git_folder(git_folder: Path, branch: str, branches: Mapping[str, str]) -> None:
    """In a folder that no agent can reach yet. `branches` maps names to commits."""
    for name in ("objects/info", "objects/pack", "refs/heads"):
        (git_folder / name).mkdir(parents=True, exist_ok=True)
    (git_folder / "config").write_text("[core]\n\trepositoryformatversion = 0\n\tbare = false\n")
    (git_folder / "HEAD").write_text(f"ref: refs/heads/{branch}\n")
    for name, commit in branches.items():
        (git_folder / "refs/heads" / name).parent.mkdir(parents=True, exist_ok=True)
        (git_folder / "refs/heads" / name).write_text(f"{commit}\n")


def write_index(store: Store, files: Files, index: Path, absent: Iterable[str] = ()) -> None:
    """Git will not miss the `absent` paths, so it never commits them as deleted."""
    store.fill_index(index, files)
    if paths := lines(absent, b"\0"):
        env = {"GIT_INDEX_FILE": str(index), "GIT_WORK_TREE": str(index.parent)}
        store.run("update-index", "--skip-worktree", "-z", "--stdin", stdin=paths, env=env)


def check_out(store: Store, index: Path, folder: Path) -> None:
    """Write an index's files into a folder that no agent can reach yet."""
    env = {"GIT_INDEX_FILE": str(index), "GIT_WORK_TREE": str(folder)}
    store.run("checkout-index", "--all", "--index", env=env)


def start_from_commit(tree: TreeFolder, commit: str, branch: str) -> None:
    """Make a new tree's workspace from a commit that has been fetched into its origin store."""
    folder = tree.history(tree.work)
    store = starts.snapshot_store(folder)
    files = store.files(commit)
    checked = store.tree(files)  # Git drops a path that has `..` or `.git`, or lies below a link.
    if refused := differing(files, store.files(checked)):
        raise Invalid(f"The repository has a path that git refuses to write: {refused[0]!a}")
    _copy_repository(folder, tree.work / ".git", branch, commit)
    write_index(store, files, tree.work / ".git/index")
    check_out(store, tree.work / ".git/index", tree.work)
    try:
        scanning.remember(tree.work, files, folder / "main.scan")
    except OSError as error:
        name = os.path.relpath(error.filename, tree.work)
        raise Invalid(f"The repository has a path that git refuses to write: {name}") from None
    start = starts.describe(_whole(tree), commit, files)
    replace(start, files=checked, branch=branch).save(folder)


def fork(past: History, last: Snapshot | None, tree: TreeFolder, may_read_origin: bool) -> None:
    """Give a new tree the files that `past.view` may read, as of `last` or as they are now."""
    snapshots = past.snapshots[: past.snapshots.index(last) + 1] if last else past.snapshots
    begin = max(index for index, each in enumerate(snapshots) if each.cause.kind == "start")
    first, *later = snapshots[begin:]
    later = later[-MAX_FORKED_SNAPSHOTS:]
    began, *versions = (past.visible_files(past.files(each)) for each in (first, *later))
    final = past.visible_files(past.files(last) if last else past.scan())
    final = {path: version for path, version in final.items() if not version.is_too_large}
    attachments = {path: v for path, v in past.attachments.items() if path in final}

    folder, commit, committed = tree.history(tree.work), past.start.commit, {}
    origin = starts.origin_store(folder)
    tree.work.mkdir(parents=True)
    if commit and may_read_origin and _shows_repository(past):
        shutil.copytree(starts.origin_store(past.folder).path, origin.path)
        committed = origin.files(commit)
        _copy_repository(folder, tree.work / ".git", past.start.branch, commit)
        write_index(origin, committed, tree.work / ".git/index")
    else:
        commit = None
    store = starts.snapshot_store(folder)
    needed = {v for files in (began, *versions, final, attachments) for v in files.values()}
    ids = {each.id for each in needed.difference(committed.values()) if each.is_stored}
    past.store.copy_objects(store.path, ids)
    write_index(store, final, folder / "index")
    check_out(store, folder / "index", tree.work)
    (folder / "index").unlink()
    scanning.remember(tree.work, final, folder / "main.scan")

    start = starts.describe(_whole(tree), commit, committed)
    instructions = starts.instructions(past.view)
    start = replace(start, branch=past.start.branch, at=first.at, instructions=instructions)
    replace(start, files=store.tree(began)).save(folder)
    copy = History(_whole(tree))
    copy.add_attachments(attachments)
    previous, earlier = copy.snapshots[0], began
    for snapshot, files in zip(later, versions, strict=True):
        if differing(earlier, files):
            previous = copy.append(store.tree(files), snapshot.cause, previous.id, snapshot.at)
            earlier = files


def add_branch(store: Store, git_folder: Path, name: str, commit: str, known: str | None) -> None:
    """Write a pack and a ref into a repository that has the commit `known`. No hook runs."""
    if (git_folder / "reftable").exists():
        raise Invalid("The repository keeps its branches in the reftable format")
    with store.pack(revisions([commit], known), "--revs") as parts:
        for part in parts:
            disk.place(git_folder / "objects/pack" / part.name, part.read_bytes())
    disk.place(git_folder / "refs/heads" / name, f"{commit}\n".encode())


def _copy_repository(folder: Path, git_folder: Path, branch: str, commit: str) -> None:
    """A copy, because an agent could change the objects through a hard link."""
    origin = starts.origin_store(folder).path
    shutil.copytree(origin / "objects", git_folder / "objects")
    if (origin / "shallow").exists():
        shutil.copy(origin / "shallow", git_folder)
    create_git_folder(git_folder, branch, {branch: commit})


def _shows_repository(past: History) -> bool:
    committed = past.store.files(past.start.commit)
    shows_all = all(map(past.view.shows, [".git", *committed]))
    return shows_all and not past.file("worktree").exists()


def _whole(tree: TreeFolder) -> Workspace:
    return Workspace(tree, tree.work, tree.work, tree.path, {tree.work: Access.WRITE}, tree.work)
