"""Real processes: the server, runners and Redis."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.api import Api
from tests.support.waiting import until

ROOT = Path(__file__).resolve().parents[2]
OURS = re.compile(r"OMNIGENT_|OPENAI_|ANTHROPIC_|REDIS_URL|DATABASE_URL|DJANGO_")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def need(program):
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


class Process:
    """A program whose output goes to a file."""

    def __init__(self, command, log, env=None):
        self.log = log
        with log.open("w") as output:
            self.popen = subprocess.Popen(
                command, env=env, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )

    @property
    def output(self):
        return self.log.read_text()

    def wait_for(self, pattern):
        def found():
            ended = self.popen.poll() is not None
            match = re.search(pattern, self.output)
            assert match or not ended, f"It ended early:\n{self.output}"
            return match

        return until(found, lambda: f"{pattern!r} in:\n{self.output}")

    def stop(self, how=signal.SIGKILL):
        self.popen.send_signal(how)
        return self.popen.wait(60)


class Redis:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.start()

    def start(self):
        command = [
            need("redis-server"),
            "--port",
            str(self.port),
            "--bind",
            "127.0.0.1",
            "--save",
            "",
        ]
        self.process = Process(command, self.folder / "redis.log")
        self.process.wait_for("Ready to accept")


class Server:
    """`manage.py serve` on a folder of its own. In the mode "redis", with a runner beside it."""

    def __init__(self, folder, mode="default", flags=("--no-auth",), env=None):
        self.folder, self.mode, self.flags = folder, mode, list(flags)
        self.data, self.port, self.processes = folder / "data", 0, []
        self.env = {name: value for name, value in os.environ.items() if not OURS.match(name)}
        self.env |= {"OMNIGENT_DATA_DIR": str(self.data), **(env or {})}
        self.redis = self.web = self.runner = None
        if mode == "redis":
            self.redis = Redis(folder)
            self.env["REDIS_URL"] = self.redis.url

    def start(self):
        apart = ["--no-runner"] if self.redis else []
        self.web = self.spawn("serve", "--port", str(self.port), *self.flags, *apart)
        self.url, port = self.web.wait_for(r"Serving on (http://\S+:(\d+)),").groups()
        self.port = int(port)
        if self.redis:
            self.runner = self.add_runner()
        return self

    def add_runner(self):
        runner = self.spawn("runner")
        runner.id = runner.wait_for(r"Runner (\S+) is online")[1]
        return runner

    def spawn(self, *arguments):
        log = self.folder / f"{len(self.processes)}-{arguments[0]}.log"
        self.processes.append(Process([sys.executable, "manage.py", *arguments], log, self.env))
        return self.processes[-1]

    def manage(self, *arguments, env=None, stdin=""):
        """Run a command to its end, on this server's data."""
        command = [sys.executable, "manage.py", *map(str, arguments)]
        env = self.env | (env or {})
        return subprocess.run(
            command, env=env, cwd=ROOT, input=stdin, capture_output=True, text=True, timeout=120
        )

    def stop(self, how=signal.SIGKILL):
        """By default as `kill -9` does. Gives the exit statuses."""
        return [process.stop(how) for process in self.processes if process.popen.poll() is None]

    def restart(self, how=signal.SIGKILL):
        self.stop(how)
        self.start()

    def close(self):
        self.stop()
        if self.redis:
            self.redis.process.stop()

    @property
    def output(self):
        return "".join(process.output for process in self.processes)

    @property
    def token(self):
        return (self.data / "token").read_text().strip()

    def api(self, user=None, token=None):
        """A client: as the admin, as a user named by header (`--no-auth`), or with a token."""
        if token is None and "--no-auth" not in self.flags:
            token = self.token
        headers = {"X-Forwarded-Email": user} if user else {}
        return Api(self.url, headers | ({"Authorization": f"Bearer {token}"} if token else {}))
