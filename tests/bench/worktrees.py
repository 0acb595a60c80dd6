"""What eight children cost on 10,000 files: `pytest -s tests/bench/worktrees.py`."""

import random
import statistics
import subprocess
import time
from contextlib import contextmanager

from tests.support.agents import calls, send
from tests.support.api import ok
from tests.support.git import CODER, commit, patch_of
from tests.support.using import shell

FILES, CHILDREN = 10_000, 8


@contextmanager
def timed(name):
    start = time.monotonic()
    yield
    print(f"\n{name}: {time.monotonic() - start:.2f} s", end="")


def mebibytes(folder):
    return int(subprocess.check_output(["du", "-sm", folder]).split()[0])


def test_eight_children(api, actor, server, tmp_path):
    text = random.Random(1).randbytes
    files = {f"src/{n % 500}/{n}.txt": text(1000).hex("\n", 40) + "\n" for n in range(FILES)}
    repository = {"url": str(commit(tmp_path / "source", files))}
    for name, os_env in {
        "sharing the workspace": CODER,
        "in worktrees": {"worktree": "merge"},
    }.items():
        coder = actor("coder", os_env=os_env).always(
            lambda asked: "Done." if asked.outputs else calls(shell(asked.user_texts[0]))
        )
        work = [send("coder", f"echo x >> src/{n}/{n}.txt", str(n)) for n in range(CHILDREN)]
        lead = actor(tools={"coder": coder}).says(calls(*work))
        with timed("Clone"):
            session = api.start(lead.file, repository=repository)
        folder = server.data / "workspaces" / session.id
        before = mebibytes(folder)
        with timed(f"{CHILDREN} children {name}"):
            body = {"session_id": session.id, "input": "Go.", "wait": 150}
            assert ok(api.post("/v1/runs", json=body, timeout=160))["status"] == "completed"
        print(f"\nDisk: {before} MiB, then {mebibytes(folder)} MiB", end="")
        with timed("Patch"):
            assert patch_of(session).count(b"\n+x\n") == CHILDREN
        with timed("Delete"):
            ok(api.delete(session.path))

    alone = actor(os_env=CODER)
    session, seconds = api.start(alone.file, repository=repository), []
    for _ in range(3):
        alone.says(calls(shell("echo x >> src/0/0.txt")))
        start = time.monotonic()
        session.ask("Go.")
        seconds.append(time.monotonic() - start)
    print(f"\nA turn that changes one file: median {statistics.median(seconds):.2f} s")
