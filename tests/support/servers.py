"""Our own processes, with the services that a mode needs."""

import os
import re
import signal
import subprocess
import sys
from itertools import count

from tests.support.api import Api
from tests.support.processes import ROOT, Process
from tests.support.services import Postgres, Redis, shared_s3

OURS = re.compile(r"OMNIGENT_|OPENAI_|ANTHROPIC_|AWS_|OTEL_|REDIS_URL|DATABASE_URL|DJANGO_")


def plain_environment():
    """This process's, without any setting of ours."""
    env = {name: value for name, value in os.environ.items() if not OURS.match(name)}
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # Or every start would compile the source.
    return env


class Server:
    """`manage.py serve` on a folder of its own.

    The mode "redis" adds Redis and a runner process; "postgres" adds PostgreSQL and S3 to those.
    """

    def __init__(self, folder, mode="default", flags=("--no-auth",), env=None):
        self.folder, self.mode, self.flags = folder, mode, list(flags)
        self.data, self.port, self.processes = folder / "data", 0, []
        self.env = plain_environment()
        self.env |= {"OMNIGENT_DATA_DIR": str(self.data), **(env or {})}
        self.source, self._numbers = ROOT, count()
        self.program = [sys.executable, "manage.py"]
        self.redis = self.postgres = self.web = self.runner = None
        if mode == "postgres":
            self.s3 = shared_s3()
            self.postgres = Postgres()
            self.env = self.s3.new_bucket() | {"DATABASE_URL": self.postgres.url} | self.env
        if mode != "default":
            self.redis = Redis(folder)
            self.env["REDIS_URL"] = self.redis.url

    def start(self):
        self.web = self.add_web(self.port)
        self.url, self.port = self.web.url, self.web.port
        if self.redis:
            self.runner = self.add_runner()
        return self

    def add_web(self, port=0, env=None):
        apart = ["--no-runner"] if self.redis else []
        web = self.spawn("serve", "--port", str(port), *self.flags, *apart, env=env)
        found = web.wait_for(r"Serving on (http://\S+:(\d+)),")
        web.url, web.port = found[1], int(found[2])
        return web

    def add_runner(self, env=None):
        runner = self.spawn("runner", env=env)
        runner.id = runner.wait_for(r"Runner (\S+) is online")[1]
        return runner

    def spawn(self, *arguments, env=None, **options):
        log = self.folder / f"{next(self._numbers)}-{arguments[0]}.log"
        command = [*self.program, *arguments]
        process = Process(command, log, self.env | (env or {}), self.source, **options)
        self.processes.append(process)
        return process

    def manage(self, *arguments, env=None, stdin=""):
        """Run a command to its end, on this server's data."""
        command = [*self.program, *map(str, arguments)]
        env = self.env | (env or {})
        return subprocess.run(
            command, env=env, cwd=ROOT, input=stdin, capture_output=True, text=True, timeout=120
        )

    def stop(self, how=signal.SIGKILL):
        """By default as `kill -9` does. Gives the exit statuses."""
        return [process.stop(how) for process in self.processes if process.alive]

    def restart(self, how=signal.SIGKILL):
        self.stop(how)
        self.start()

    def close(self):
        self.stop()
        for service in filter(None, [self.redis, self.postgres]):
            service.close()

    @property
    def output(self):
        return "".join(process.output for process in self.processes)

    @property
    def token(self):
        return (self.data / "token").read_text().strip()

    def api(self, user=None, token=None, web=None):
        """A client: as the admin, as a user named by header (`--no-auth`), or with a token."""
        if token is None and "--no-auth" not in self.flags:
            token = self.token
        headers = {"X-Forwarded-Email": user} if user else {}
        url = web.url if web else self.url
        return Api(url, headers | ({"Authorization": f"Bearer {token}"} if token else {}))
