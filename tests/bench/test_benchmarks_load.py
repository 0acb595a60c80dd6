"""`make test` runs no benchmark, but it notices one that can no longer start."""

import subprocess
import sys

from tests.support.processes import ROOT


def test_every_benchmark_imports_and_finds_its_fixtures():
    modules = (ROOT / "tests/bench").glob("[a-z]*.py")
    command = [sys.executable, "-m", "pytest", "--setup-plan", "-p", "no:cacheprovider", *modules]

    plan = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    assert plan.returncode == 0, plan.stdout
    assert "large_pages.py::test_a_long_session" in plan.stdout
