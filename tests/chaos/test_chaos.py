"""Short chaos runs, and proof that the checker notices when a safeguard is taken out."""

import re
import shutil
from contextlib import closing

import pytest

from tests.chaos.run import run
from tests.support.agents import calls, function, send
from tests.support.model import call
from tests.support.processes import ROOT
from tests.support.servers import Server
from tests.support.waiting import until

pytestmark = pytest.mark.timeout(600)


@pytest.mark.parametrize(("mode", "faults"), [("default", 3), ("postgres", 15)])
def test_no_guarantee_breaks(own_server, faults):
    violations, figures = run(own_server(), seed=1, faults=faults)

    assert violations == []
    assert figures["turns"]["completed"] > 10


def mutant(folder, *changes):
    """A copy of the source in which each pattern is replaced."""
    for package in ("omnigent", "sessions_app", "runners", "files", "templates", "tests/support"):
        shutil.copytree(ROOT / package, folder / package)
    for name in ("manage.py", "tests/__init__.py"):
        shutil.copy(ROOT / name, folder / name)
    for path, pattern, replacement in changes:
        text, count = re.subn(pattern, replacement, (folder / path).read_text())
        assert count == 1, f"{path} has {pattern} {count} times"
        (folder / path).write_text(text)
    return folder


def caught(folder, source, check, **options):
    """Whether one of a few runs shows the bug, which needs its moment."""
    for seed in range(5):
        (folder / str(seed)).mkdir()
        with closing(Server(folder / str(seed), "postgres")) as server:
            server.source = source
            violations, _ = run(server, seed, users=24, only="freeze runner", settle=15, **options)
        if check in dict(violations):
            return True
    return False


def test_the_checker_notices_when_fencing_is_removed(tmp_path):
    unfenced = (
        "sessions_app/lifecycle/leases.py",
        r"(?s)if not Turn\.objects.*?exists\(\):",
        "if False:",
    )

    assert caught(tmp_path, mutant(tmp_path / "source", unfenced), "no_stale_write", faults=6)


def test_the_checker_notices_when_a_dispatch_is_not_unique(tmp_path):
    """The constraint is the second safeguard. The first is that a waiting call is not run again."""
    source = mutant(
        tmp_path / "source",
        ("sessions_app/migrations/0001_initial.py", r"(?=.call., .index.\))", "'id', "),
        (
            "runners/calling.py",
            r"== Call\.State\.READY",
            "== 'ready' or (call.state == 'waiting' and not call.name.startswith('mark'))",
        ),
    )

    assert caught(tmp_path, source, "dispatched_once", faults=3)


def test_a_tool_that_keeps_killing_its_runner_fails_its_turn_and_the_parent_is_told(
    own_server, actor
):
    tools = {"kill_runner": function("kill_runner"), "add": function("add")}
    child = actor("child", tools=tools)
    # Between its tries it finishes a step, as a model does that checks what happened.
    child.always(
        lambda asked: calls(
            call("add", {"a": 1}) if len(asked.outputs) % 2 else call("kill_runner")
        )
    )
    lead = actor("lead", tools={"child": child}).says(calls(send("child", "Try.")))
    server = own_server().start()
    with server.api() as api:
        session = api.start(lead.file)
        session.send("Go.")

        for _ in range(3):
            until(lambda: not server.web.alive)
            server.start()

        session.wait(lambda now: now["status"] == "idle")
        (notice,) = session.notices()
    assert "(failed)" in notice
    assert "lost 3 times while a tool ran, the last time kill_runner" in notice
