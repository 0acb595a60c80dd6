"""Copies of the source with a safeguard taken out, to show that the checker notices."""

import re
import shutil
from typing import NamedTuple

from tests.support.processes import ROOT


class Mutant(NamedTuple):
    mode: str
    fault: str  # The one that the safeguard is there for.
    check: str  # The one that should fail.
    changes: list  # Of a path, a pattern and its replacement.

    def write(self, folder):
        parts = ("omnigent", "sessions_app", "runners", "files", "templates", "tests/support")
        for part in parts:
            shutil.copytree(ROOT / part, folder / part)
        for name in ("manage.py", "tests/__init__.py"):
            shutil.copy(ROOT / name, folder / name)
        for path, pattern, replacement in self.changes:
            text, count = re.subn(pattern, replacement, (folder / path).read_text())
            assert count == 1, f"{path} has {pattern} {count} times"
            (folder / path).write_text(text)
        return folder


MUTANTS = {
    "fencing": Mutant(
        "postgres",
        "strand",
        "no_stale_write",
        [("sessions_app/lifecycle/leases.py", r"(?m)raise LeaseLost$", "return")],
    ),
    # Two things keep a dispatch unique: a constraint, and that a waiting call is not run again.
    "unique-dispatch": Mutant(
        "default",
        "kill",
        "dispatched_once",
        [
            ("sessions_app/migrations/0001_initial.py", r"(?=.call., .index.\))", "'id', "),
            (
                "runners/tool_calls.py",
                r"== Call\.State\.READY(?=:\n)",
                "== 'ready' or (call.state == 'waiting' and call.name.startswith('task_'))",
            ),
        ],
    ),
}
