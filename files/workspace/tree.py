"""The folder that holds a session tree's files on disk, and is deleted with the tree."""

import fcntl
import hashlib
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from omnigent.core.errors import Refusal


class WorkspaceMissing(Refusal):
    status, code = 410, "workspace_missing"


@dataclass(frozen=True)
class TreeFolder:
    path: Path

    @property
    def work(self) -> Path:
        """The workspace, unless the tree works in an admin's folder."""
        return self.path / "work"

    def baseline(self, folder: Path) -> Path:
        """Where the first release recorded how an admin's folder looked at the start."""
        return self.path / "baselines" / _key(folder)

    def history(self, folder: Path) -> Path:
        """The start and the snapshots of the workspace, or of an admin's folder."""
        return self.path / "history" / ("work" if folder == self.work else _key(folder))

    def bundle(self, key: str) -> Path:
        return self.path / "bundles" / key

    def private(self, session_id: str) -> Path:
        """A session's own copy of the workspace, its worktree, or its scratch folder."""
        return self.path / "private" / session_id

    def state(self, session_id: str) -> Path:
        """What a session's programs keep between runs."""
        return self.path / "state" / session_id

    @contextmanager
    def locked(self, name: str) -> Iterator[None]:
        """Lock across threads and processes. The lock file is outside every sandbox."""
        try:
            lock = (self.path / f"{name}.lock").open("w")
        except FileNotFoundError:
            raise WorkspaceMissing("The workspace was deleted") from None
        with lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def once(self, folder: Path, fill: Callable[[Path], object], lock: str = "fill") -> Path:
        """Create and fill `folder` atomically, unless it already exists."""
        if not folder.exists():
            with self.locked(lock):
                if not folder.exists():
                    draft = folder.with_name(f"{folder.name}.draft")
                    remove(draft)
                    draft.mkdir(parents=True)
                    fill(draft)
                    draft.rename(folder)
        return folder


def _key(folder: Path) -> str:
    return hashlib.sha256(bytes(folder)).hexdigest()[:16]


def write_atomically(path: Path, text: str) -> None:
    """For the server's own files, under a lock."""
    draft = path.with_name(f"{path.name}.draft")
    draft.write_text(text)
    draft.replace(path)


def remove(folder: Path) -> None:
    """Unlike `shutil.rmtree`, this copes with read-only folders and with any depth."""
    for _ in range(5):  # A program that is being killed may still be writing.
        if not folder.exists():
            return
        subprocess.run(["chmod", "-R", "u+rwX", folder], check=False, capture_output=True)
        subprocess.run(["rm", "-rf", folder], check=False, capture_output=True)
