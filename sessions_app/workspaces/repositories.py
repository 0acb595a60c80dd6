"""Cloning a repository for a new tree, and pushing the tree's change back as a branch."""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from django.conf import settings
from django.contrib.auth.models import User

from files.git import changes, checkouts, history, remotes, starts, worktrees
from files.git.store import AUTHOR
from files.workspace.tree import TreeFolder, remove
from omnigent.core.db import release_connection
from omnigent.core.errors import Conflict, Invalid, Unavailable
from omnigent.core.ids import new_id
from omnigent.core.text import Json
from sessions_app.agents import secret_references
from sessions_app.models import Session
from sessions_app.providers import secrets
from sessions_app.workspaces import folders

MAX_URL = 2000
ABANDONED_SECONDS = 3600

# Each transfer holds a web thread, and most of those must stay free.
_transfers = threading.BoundedSemaphore(max(1, settings.WEB_THREADS // 4))


@contextmanager
def cloned(user: User, repository: Json | None) -> Iterator[Json]:
    """Clone `{url, ref, secret}`, and yield the fields of the session that is to work in it.

    The clone is removed if the block raises.
    """
    if not repository:
        yield {}
        return
    url, ref, secret = ((repository.get(key) or "").strip() for key in ("url", "ref", "secret"))
    if max(len(url), len(ref)) > MAX_URL:
        raise Invalid(f"A repository's URL and ref may have {MAX_URL:,} characters.")
    remote, session_id = _remote(user, url, secret), new_id()
    draft, tree = TreeFolder(_drafts() / session_id), folders.tree_folder(session_id)
    try:
        with _transferring():
            origin = starts.origin_store(draft.history(draft.work)).create()
            commit, branch = remotes.fetch(remote, ref, origin, settings.MAX_CLONE_MIB * 2**20)
            checkouts.start_from_commit(draft, commit, branch)
        draft.path.rename(tree.path)
        about = {"url": url, "ref": ref or None, "secret": secret or None, "commit": commit}
        yield {"id": session_id, "repository": about}
    except BaseException:
        remove(draft.path)
        remove(tree.path)
        raise


def push(
    session: Session, user: User, branch: str, message: str | None = None, secret: str | None = None
) -> Json:
    """Push the whole change as one commit on the starting commit. A repeat changes nothing."""
    repository = session.root.repository
    if not repository:
        raise Conflict("This session did not start from a repository. Download its patch instead.")
    remote = _remote(user, repository["url"], secret or repository["secret"])
    view, start = folders.workspace_for_user(session, user), repository["commit"]
    if not view.is_managed:
        raise Conflict("This agent works in a folder of its own, and not in the repository.")
    message = (message or "").strip() or session.title or branch
    with _transferring():
        with history.opened(view) as past:
            before, after = changes.for_export(past)
            if before == after:
                raise Conflict("Nothing has changed, so there is nothing to push.")
            at = past.snapshots[-1].at
            tree = past.store.tree(worktrees.withheld(past) | after)
            commit = past.store.commit(tree, start, message, at, _author(user))
        remotes.push(remote, past.store, commit, start, branch)
    return {"url": repository["url"], "branch": branch, "commit": commit}


def _author(user: User) -> str:
    email = user.email or user.username
    if not re.fullmatch(r"[^\s<>@]+@[^\s<>@]+", email):
        return AUTHOR
    name = re.sub(r"[<>\s]+", " ", user.get_full_name()).strip() or email.partition("@")[0]
    return f"{name} <{email}>"


def _remote(user: User, url: str, secret: str | None) -> remotes.Remote:
    remotes.Remote(url, user.is_superuser).check()
    if not secret:
        return remotes.Remote(url, user.is_superuser)
    name = min(secret_references.names_in(secret), default=secret)
    if not re.fullmatch(secret_references.NAME, name) or not secrets.of(user).filter(name=name):
        # It is not quoted, because it may be a token that was pasted in place of a name.
        raise Invalid(
            "secret: you have no stored secret of that name. Store the token on the Secrets page "
            "or with PUT /v1/secrets/NAME, and give its name here.",
            code="secret_missing",
        )
    return remotes.Remote(url, user.is_superuser, secrets.reveal(user.pk, [name], url)[name])


@contextmanager
def _transferring() -> Iterator[None]:
    release_connection()
    if not _transfers.acquire(timeout=5):
        raise Unavailable("Too many repositories are being cloned or pushed; try again soon.")
    try:
        yield
    finally:
        _transfers.release()


def _drafts() -> Path:
    """The folder for clones in progress. Those that a crash has left there are removed."""
    folder = settings.WORKSPACES_DIR / "cloning"
    for draft in folder.glob("*"):
        with suppress(FileNotFoundError):
            if draft.stat().st_mtime < time.time() - ABANDONED_SECONDS:
                remove(draft)
    return folder
