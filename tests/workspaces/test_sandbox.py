import os
import signal
import socket
import subprocess
import threading
import uuid
from pathlib import Path

import pytest

from files.workspace import disk, process, sandbox
from files.workspace.tree import remove
from omnigent.core.abort import Abort, Aborted
from omnigent.core.errors import Forbidden, Invalid, Unavailable
from tests.support.using import running
from tests.support.waiting import until

either_way = pytest.mark.parametrize("enabled", [True, False], ids=["sandboxed", "bare"])


@either_way
def test_a_command_runs_in_the_workspace(make, sh, enabled):
    workspace = make(enabled=enabled)
    done = sh(workspace, "pwd; echo é > made; printf 'bad \\xff' >&2; exit 3")
    assert done == process.Finished(f"{workspace.root}\n", "bad \ufffd", 3)
    assert (workspace.root / "made").read_text() == "é\n"


def test_the_data_folder_other_trees_and_home_are_absent(make, sh, secret):
    other = make(tree="other")
    workspace = make()
    for path in (secret, other.root, workspace.state, Path.home(), "/etc/shadow", __file__):
        assert sh(workspace, f"test -e {path}").exit_code == 1, path


def test_the_data_folder_is_hidden_inside_an_admins_folder(make, sh, secret, tmp_path):
    workspace = make(folder=tmp_path)
    assert sh(workspace, "ls -A data; cat data/token; mv data moved; cat moved/token").stdout == ""
    with pytest.raises(Forbidden):
        disk.read(workspace, "data/token")


@either_way
def test_only_named_variables_pass(make, sh, monkeypatch, enabled):
    monkeypatch.setenv("SERVER_KEY", "hunter2")
    monkeypatch.setenv("WANTED", "yes")
    script = "env; cat /proc/1/environ" if enabled else "env"
    seen = sh(make(enabled=enabled, env_passthrough=["WANTED", "UNSET"]), script).stdout
    assert "WANTED=yes" in seen
    assert "hunter2" not in seen


def test_there_is_no_network_unless_asked_for(make, sh):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        assert sh(make(), connect).exit_code == 1
        assert sh(make(allow_network=True), connect).exit_code == 0


def test_it_has_no_capabilities(workspace, sh):
    assert sh(workspace, "grep CapEff /proc/self/status").stdout.split()[1] == "0" * 16


def test_the_shell_and_the_file_tools_obey_the_same_rules(make, sh, tmp_path):
    root = make().root
    outside = {name: tmp_path / name / "file" for name in ("shelf", "drop", "unnamed")}
    expected = {
        "plain": "r",
        "out/file": "rw",
        "out/keys/file": "",
        "notes": "rw",
        "masked": "",
        ".env": "",
        ".git/config": "",
        ".venv/file": "r",
        "deep/.keep": "r",
        outside["shelf"]: "r",
        outside["drop"]: "rw",
        outside["unnamed"]: "",
    }
    for path in expected:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text("text")
    (tmp_path / "alias").symlink_to(tmp_path / "shelf")
    expected[tmp_path / "alias/file"] = "r"
    workspace = make(
        write_paths=["out", str(tmp_path / "drop")],
        write_files=["notes"],
        read_paths=[str(tmp_path / "alias"), "out"],
        mask_paths=["masked", "out/keys"],
    )

    def works(operation, *arguments):
        try:
            operation(workspace, *arguments)
        except (Forbidden, Invalid):
            return False
        return True

    for path, access in expected.items():
        by_shell = sh(workspace, f"grep -q text {path} && printf r; echo text > {path} && printf w")
        by_tools = "r" * works(disk.read, str(path)) + "w" * works(disk.write, str(path), b"text")
        assert by_shell.stdout == access, path
        assert by_tools == access, path


def test_a_mask_survives_an_attempt_to_rename_its_folder(make, sh):
    disk.write(make(), "config/deep/key", b"hunter2")
    workspace = make(mask_paths=["config/deep/key"])
    assert sh(workspace, "mv config c; mv config/deep d; touch config/new").exit_code == 0
    assert "hunter2" not in sh(workspace, "grep -r hunter .").stdout
    with pytest.raises(Invalid):
        disk.delete(workspace, "config", recursive=True)


def test_a_write_path_that_is_a_link_grants_nothing(make, sh, tmp_path):
    (tmp_path / "theirs").mkdir()
    workspace = make(write_paths=["out"])
    prepared = sandbox.command(workspace, ["touch", "out/file"])
    (workspace.root / "out").rmdir()
    (workspace.root / "out").symlink_to(tmp_path / "theirs")
    assert "became a link" in process.run(prepared, 60, Abort()).stderr
    assert sh(make(write_paths=["out"]), "echo x > out/file").exit_code == 1
    assert list((tmp_path / "theirs").iterdir()) == []


def test_a_fork_is_a_private_copy_that_lasts(make, sh):
    shared = make()
    sh(shared, "mkdir a; echo one > a/f; chmod +x a/f; ln -s a/f link; echo k > .env; mkfifo pipe")
    sh(make(session="child", env={"fork": True}), "test -x a/f && echo two >> link")
    fork = make(session="child", env={"fork": True})
    assert sh(fork, f"cat a/f; ls -A; ls {shared.root}").stdout == "one\ntwo\na\nlink\n"
    assert disk.read(shared, "a/f") == b"one\n"


def test_scratch_starts_empty_and_can_read_the_workspace(make, sh):
    shared = make()
    disk.write(shared, "f", b"shared")
    scratch = make(write_paths=[], env={"start_in_scratch": True})
    assert sh(scratch, f"ls; touch mine && cat {shared.root}/f").stdout == "shared"
    assert [each.path for each in disk.entries(shared)] == ["f"]


def test_cwd_is_a_folder_of_the_workspace(make, sh):
    workspace = make(env={"cwd": "app/src"})
    assert sh(workspace, "touch here && ! touch ../there && pwd").stdout.endswith("work/app/src\n")


@either_way
@pytest.mark.parametrize("end", ["timeout", "abort", "exit"])
def test_nothing_outlives_a_command(make, sh, enabled, end):
    workspace, name, abort = make(enabled=enabled), uuid.uuid4().hex, Abort()
    script = f"(touch up; exec -a {name} sleep 300) & until [ -e up ]; do sleep .01; done; echo up"
    if end == "exit":
        assert sh(workspace, script) == process.Finished("up\n", "", 0)
    elif end == "timeout":
        assert sh(workspace, f"{script}; wait", timeout=1).exit_code is None
    else:
        threading.Thread(target=lambda: (until(lambda: running(name)), abort.trigger())).start()
        with pytest.raises(Aborted):
            sh(workspace, f"{script}; wait", abort=abort)
    until(lambda: not running(name))


def test_endless_output_keeps_its_start_and_end(workspace, sh):
    done = sh(workspace, "echo first; head -c 3000000 /dev/zero; echo last", max_output=1000)
    assert done.stdout.startswith("first\n")
    assert done.stdout.endswith("last\n")
    assert f"[truncated {3_000_011 - 1000} bytes]" in done.stdout


@pytest.mark.parametrize("bwrap", [None, "echo 'bwrap: No permissions' >&2; exit 1"])
def test_without_a_sandbox_nothing_runs(workspace, sh, monkeypatch, tmp_path, bwrap):
    if bwrap:
        (tmp_path / "bwrap").write_text(f"#!/bin/sh\n{bwrap}")
        (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(process, "APPARMOR_SETTING", tmp_path / "absent")
    with pytest.raises(Unavailable, match=r"Install bubblewrap.*sandbox\.type: none"):
        sh(workspace, "echo > ran")
    assert not (workspace.root / "ran").exists()


@pytest.mark.parametrize("setting", ["0\n", "1\n"])
def test_the_apparmor_advice_is_given_where_it_applies(
    workspace, sh, monkeypatch, tmp_path, setting
):
    bwrap = tmp_path / "bwrap"
    bwrap.write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    bwrap.chmod(0o755)
    (tmp_path / "setting").write_text(setting)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(process, "APPARMOR_SETTING", tmp_path / "setting")

    with pytest.raises(Unavailable) as caught:
        sh(workspace, "true")

    for advice in (f"profile bwrap {bwrap} flags=(unconfined) {{ userns, }}", "sudo sysctl"):
        assert (advice in caught.value.message) == (setting == "1\n")


def test_removing_a_tree_takes_everything_of_its_own_and_nothing_else(workspace, secret):
    subprocess.run(["mkdir", "-p", "d/" * 1500], cwd=workspace.root, check=True)
    (workspace.root / "d").chmod(0)
    (workspace.root / "link").symlink_to(secret.parent)
    remove(workspace.tree.path)
    assert os.listdir(secret.parent) == ["token"]  # noqa: PTH208


def test_a_program_that_the_shim_starts_ignores_no_signal_that_python_does(make, sh, tmp_path):
    show = ["/bin/grep", "SigIgn", "/proc/self/status"]
    isolate = [*sandbox.shim("isolate", str(tmp_path / "pid"), ""), *show]

    isolated = subprocess.run(isolate, capture_output=True, text=True)
    pinned = sh(make(write_paths=["out"]), " ".join(show))

    for done in (isolated, pinned):
        ignored = int(done.stdout.split()[1], 16)
        assert not ignored & (1 << signal.SIGPIPE - 1 | 1 << signal.SIGXFSZ - 1)
