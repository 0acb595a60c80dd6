"""The upgrade gives an outcome to each call that was stored without one."""

import json
import subprocess
import sys

import pytest

from tests.support.processes import ROOT

INTERRUPTED = "[Cancelled — tool execution was interrupted.]"
OLD = [
    ("5", None, "completed"),
    ('{"error": null, "exit_code": 0}', None, "completed"),
    ("Error: ValueError: no fuel", None, "failed"),
    ('{"exit_code": 3, "error": "Command exited with status 3"}', None, "failed"),
    ("Sub-task 'scout' failed: Lost.", None, "failed"),
    ("Sub-task 'scout' failed: cancelled.", None, "cancelled"),
    ('{"error": "Denied by policy: no"}', None, "denied"),
    ('{"error": "Tool call denied by user"}', "cancel", "denied"),
    ("[Result suppressed by policy: no]", None, "denied"),
    (INTERRUPTED, "decline", "denied"),
    (INTERRUPTED, "cancel", "cancelled"),
    ("Error: the runner stopped while this tool was running, so its", None, "unknown"),
] * 20  # More than one batch.


@pytest.mark.both_modes
def test_each_old_call_and_its_item_get_the_same_outcome(own_server):
    server = own_server()
    server.data.mkdir(exist_ok=True)

    done = subprocess.run(
        [sys.executable, "-m", "tests.upgrade.old_calls"],
        input=json.dumps([(output, verdict) for output, verdict, _ in OLD]),
        env=server.env | {"DJANGO_SETTINGS_MODULE": "omnigent.settings"},
        cwd=ROOT,
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stderr
    expected = [outcome for *_, outcome in OLD]
    assert json.loads(done.stdout) == {
        "items": expected,
        "done": expected,
        "open": {"screened": "failed", "waiting": None},
    }
