"""Starting and ending real programs."""

import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support.waiting import until

ROOT = Path(__file__).resolve().parents[2]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def need(program, *folders):
    """The path of a program that is on PATH or in one of `folders`."""
    found = (shutil.which(program, path=folder) for folder in (None, *folders))
    return next(filter(None, found), None) or pytest.skip(f"{program} is not installed")


class Process:
    """A program whose output goes to a file."""

    def __init__(self, command, log, env=None, cwd=ROOT, **options):
        self.log = log
        with log.open("w") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            self.popen = subprocess.Popen(command, env=env, cwd=cwd, **streams | options)

    @property
    def output(self):
        return self.log.read_text()

    @property
    def alive(self):
        return self.popen.poll() is None

    def wait_for(self, pattern):
        def found():
            alive = self.alive
            match = re.search(pattern, self.output)
            assert match or alive, f"It ended early:\n{self.output}"
            return match

        return until(found, lambda: f"{pattern!r} in:\n{self.output}", timeout=170)

    def freeze(self):
        self.popen.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.popen.send_signal(signal.SIGCONT)

    def stop(self, how=signal.SIGKILL):
        self.popen.send_signal(how)
        return self.popen.wait(60)
