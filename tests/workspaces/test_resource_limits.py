"""A sandboxed command gets a share of the machine, and is told when it has used it up."""

import os
import shutil

import pytest

from files.workspace import shell
from omnigent.core.abort import Abort

pytestmark = pytest.mark.usefixtures("bubblewrap")

HOLD_20_MB = "(x=$(head -c 20M /dev/zero | tr '\\0' a); sleep 60; :) &"


@pytest.fixture
def run(workspace, settings):
    settings.SANDBOX_MEMORY_MB, settings.SANDBOX_PROCESSES = 100, 40
    settings.SANDBOX_FILE_MB, settings.SANDBOX_TMP_MB = 8, 4
    return lambda script: shell.run(workspace, script, 30, Abort())


@pytest.mark.parametrize(
    ("script", "setting"),
    [
        ("dd if=/dev/zero of=/dev/null bs=200M count=1", "MEMORY_MB"),
        (f"for n in 1 2 3 4 5 6 7 8; do {HOLD_20_MB} done; wait", "MEMORY_MB"),
        ("exec >&- 2>&-; for n in $(seq 60); do sleep 60 & done; wait", "PROCESSES"),
        ("head -c 9M /dev/zero > big", "FILE_MB"),
        ("head -c 5M /dev/zero > /tmp/big", "TMP_MB"),
        ("head -c 5M /dev/zero > /dev/shm/big", "TMP_MB"),
    ],
)
def test_past_a_limit_the_output_names_it(run, script, setting):
    outcome = run(script)

    assert outcome["exit_code"] not in (0, None)
    assert f"OMNIGENT_SANDBOX_{setting}" in outcome["error"]


def test_within_the_limits_nothing_is_said(run):
    outcome = run(
        "head -c 3M /dev/zero | tee a > /tmp/a; for n in $(seq 20); do sleep .3 & done; wait"
    )

    assert outcome["exit_code"] == 0
    assert "error" not in outcome


def test_no_other_folder_is_held_in_memory(run):
    assert "Read-only file system" in run("echo > /dev/big")["stderr"]


def test_zero_turns_a_limit_off(run, settings):
    settings.SANDBOX_FILE_MB = settings.SANDBOX_TMP_MB = 0
    assert run("head -c 9M /dev/zero > /tmp/big")["exit_code"] == 0


def test_the_defaults_allow_a_parallel_build(workspace):
    if not all(shutil.which(program, path="/usr/bin") for program in ("make", "gcc")):
        pytest.skip("make or gcc is not installed")
    for n in range(4):
        (workspace.cwd / f"f{n}.c").write_text(f"int f{n}(void) {{ return {n}; }}")
    (workspace.cwd / "app.c").write_text("int f3(void); int main(void) { return f3() - 3; }")
    (workspace.cwd / "Makefile").write_text("app: app.o f0.o f1.o f2.o f3.o")

    outcome = shell.run(workspace, "make -j5 CC=gcc && ./app", 120, Abort())

    assert outcome["exit_code"] == 0, outcome
    assert "error" not in outcome


def test_a_bubblewrap_that_cannot_limit_tmp_still_runs(run, tmp_path, monkeypatch, caplog):
    refuse = 'case " $* " in *" --size "*) echo "bwrap: Unknown option --size" >&2; exit 1; esac'
    (old := tmp_path / "bwrap").write_text(
        f'#!/bin/sh\n{refuse}\nexec {shutil.which("bwrap")} "$@"'
    )
    old.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    assert run("echo hello > /tmp/a; cat /tmp/a")["stdout"] == "hello\n"
    assert "/tmp has no limit" in caplog.text
