"""Everything that a tree of sessions keeps on disk, in one folder that goes when the tree does."""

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
        """How an admin's folder looked when the tree first used it."""
        return self.path / "baselines" / hashlib.sha256(bytes(folder)).hexdigest()[:16]

    def bundle(self, key: str) -> Path:
        return self.path / "bundles" / key

    def private(self, session_id: str) -> Path:
        """A session's own copy of the workspace, or its scratch folder."""
        return self.path / "private" / session_id

    def state(self, session_id: str) -> Path:
        """What a session's programs keep between runs."""
        return self.path / "state" / session_id

    @contextmanager
    def locked(self, name: str) -> Iterator[None]:
        """Shut out other threads and processes. No sandbox can see the lock, so none holds it."""
        try:
            lock = (self.path / f"{name}.lock").open("w")
        except FileNotFoundError:
            raise WorkspaceMissing("The workspace was deleted") from None
        with lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def once(self, folder: Path, fill: Callable[[Path], object]) -> Path:
        """Make `folder` unless it exists. Nobody sees it half filled, even after a crash."""
        if not folder.exists():
            with self.locked("fill"):
                if not folder.exists():
                    draft = folder.with_name(f"{folder.name}.draft")
                    remove(draft)
                    draft.mkdir(parents=True)
                    fill(draft)
                    draft.rename(folder)
        return folder


def remove(folder: Path) -> None:
    """Unlike `shutil.rmtree`, this copes with read-only folders and with any depth."""
    for _ in range(5):  # A program that is being killed may still be writing.
        if not folder.exists():
            return
        subprocess.run(["chmod", "-R", "u+rwX", folder], check=False, capture_output=True)
        subprocess.run(["rm", "-rf", folder], check=False, capture_output=True)
