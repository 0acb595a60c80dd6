"""A short, seeded run of `generated.py`."""

import subprocess
import sys

import pytest

from tests.support.processes import ROOT


@pytest.mark.timeout(600)
@pytest.mark.long
def test_no_request_gets_a_500_or_an_answer_that_the_schema_lacks(bubblewrap):
    command = [sys.executable, "-m", "tests.input.generated", "--examples", "6"]
    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    assert ran.returncode == 0, ran.stdout + ran.stderr
