"""Decides which of a runner's queued turns gets a thread next."""

import threading
from collections import Counter, deque
from collections.abc import Callable
from typing import NamedTuple


class Job(NamedTuple):
    owner_id: int
    root_id: str
    turn_id: str


class Backlog:
    """Runs `limit` jobs at once, and one more for each user who would otherwise have none.

    A free slot goes to the user with the fewest jobs running, and within that to the tree with
    the fewest, so a wide tree delays only itself.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._lock = threading.Lock()
        self._waiting: dict[int, dict[str, deque[Job]]] = {}  # By user, then by tree.
        self._known: set[Job] = set()
        self._running: Counter[int | str] = Counter()  # By user, and by tree.
        self._total = 0

    def __len__(self) -> int:
        return len(self._known)

    def __contains__(self, job: Job) -> bool:
        return job in self._known

    def forget(self, job: Job) -> None:
        """The job's turn has left the queue. Until then, adding it again does nothing."""
        with self._lock:
            self._known.discard(job)

    def submit(self, new: Job, run: Callable[[Job], None]) -> None:
        """Add a job, then run jobs on this thread while any may start. `run` must not raise."""
        with self._lock:
            if new not in self._known:
                self._known.add(new)
                trees = self._waiting.setdefault(new.owner_id, {})
                trees.setdefault(new.root_id, deque()).append(new)
            job = self._take()
        while job:
            run(job)
            with self._lock:
                self._count(job, -1)
                job = self._take()

    def _take(self) -> Job | None:
        if not self._waiting:
            return None
        owner_id = min(self._waiting, key=self._running.__getitem__)
        if self._total >= self._limit and self._running[owner_id]:
            return None
        trees = self._waiting.pop(owner_id)
        jobs = trees.pop(min(trees, key=self._running.__getitem__))
        job = jobs.popleft()
        # Reinserted last, so that ties are broken round-robin.
        if jobs:
            trees[job.root_id] = jobs
        if trees:
            self._waiting[owner_id] = trees
        self._count(job, 1)
        return job

    def _count(self, job: Job, change: int) -> None:
        self._total += change
        for key in (job.owner_id, job.root_id):
            self._running[key] += change
            if not self._running[key]:
                del self._running[key]
