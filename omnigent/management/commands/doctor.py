"""`doctor`: what is wrong with this setup, and how to fix it."""

import io
import os
import shutil
import tempfile
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.files.storage import default_storage
from django.core.management.base import CommandError, CommandParser
from django.db import connection
from django.utils import timezone

from files import blobs
from files.git.store import Store
from files.kinds import MIB
from files.workspace import process
from files.workspace import sandbox as bubblewrap
from files.workspace.tree import TreeFolder
from omnigent.core.abort import Abort
from omnigent.core.db import write_tx
from omnigent.core.errors import NotConfigured, Refusal, Unavailable
from omnigent.management import base
from omnigent.server import data_folder, database_checks
from runners.harnesses import model_checks
from runners.harnesses.metering import Meter
from sessions_app.accounts import users
from sessions_app.agents import archive, secret_references, variables
from sessions_app.agents.executors import DEFAULT
from sessions_app.agents.load import load
from sessions_app.agents.spec import AgentSpec, Executor, OsEnv
from sessions_app.models import Runner, Turn, Usage
from sessions_app.observability import health
from sessions_app.providers import resolution
from sessions_app.workspaces.layout import prepare_workspace

SECONDS = 20
MIN_FREE = 200 * MIB
MAX_SKEW = 2


def folders() -> str:
    for folder in (settings.DATA_DIR, settings.WORKSPACES_DIR):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        if (free := shutil.disk_usage(folder).free) < MIN_FREE:
            raise Unavailable(f"{folder} has only {free // MIB} MiB free.")
    note = "; this is a new data folder" if data_folder.is_new(settings.DATA_DIR) else ""
    return f"{settings.DATA_DIR} and {settings.WORKSPACES_DIR} can be written{note}"


def database() -> str:
    driver = connection.Database  # type: ignore[attr-defined]
    if connection.vendor == "sqlite":
        database_checks.require_usable()
        with write_tx():
            return f"SQLite {driver.sqlite_version}"
    # Outside the pool, which would only say that it timed out.
    with driver.connect(**connection.get_connection_params()) as direct:
        ((version, now),) = direct.execute("SELECT current_setting('server_version'), now()")
    if (skew := abs(now - timezone.now()).total_seconds()) > MAX_SKEW:
        raise Unavailable(f"Its clock is {skew:.0f} s off this machine's. Run NTP on both.")
    database_checks.require_usable()
    return f"PostgreSQL {version}"


def turns() -> str:
    if database_checks.needs_migrating():
        return "the next start sets up or upgrades the tables"
    online = Runner.live().count()
    if settings.REDIS_URL and not online:
        raise Unavailable("No runner is online.")
    if late := Turn.objects.filter(due_at__lt=timezone.now() - timedelta(minutes=1)).count():
        raise Unavailable(f"{late} have waited over a minute for a runner.")
    return f"runners online: {online}"


def storage() -> str:
    with blobs.saved(io.BytesIO(b"doctor")) as key:
        if blobs.read(key) != b"doctor":
            raise Unavailable("A file was read back with different contents.")
    default_storage.delete(key)  # `blobs.remove` would only log a failure.
    return f"the bucket {settings.S3_BUCKET}" if settings.S3_BUCKET else "the data folder"


def sandbox() -> str:
    with tempfile.TemporaryDirectory() as folder:
        workspace = prepare_workspace(TreeFolder(Path(folder)), "doctor", OsEnv())
        ended = process.run(bubblewrap.command(workspace, ["true"]), SECONDS, Abort())
    if ended.exit_code:
        raise Unavailable(ended.stderr)
    return "bubblewrap starts"


def git() -> str:
    with tempfile.TemporaryDirectory() as folder:
        repository = Store(Path(folder)).create()
        repository.merge({}, {}, {})
        return repository.run("--version").decode().strip()


ADVICE: dict[health.Check, str] = {
    folders: "Free some space, or fix OMNIGENT_DATA_DIR and OMNIGENT_WORKSPACES_DIR.",
    database: "If PostgreSQL does not answer, start it and check DATABASE_URL. "
    "If SQLite does not, resume or end any suspended process that uses the data folder.",
    health.redis: "Start Redis, and check REDIS_URL, its user's ACL and Redis's maxmemory.",
    turns: "Start `serve` or, with REDIS_URL, `runner`. If they are busy, add runners.",
    storage: "With S3: create the bucket, and check OMNIGENT_S3_BUCKET, OMNIGENT_S3_ENDPOINT and "
    "the AWS_ keys. Otherwise let this user write the data folder.",
    git: "Install git 2.38 or later. Repositories, diffs, snapshots and worktrees need it.",
    sandbox: "Only sandboxed tools need it. docs/reference/sandbox.md says how to install it.",
}


def _with_provider(executor: Executor, spec: AgentSpec) -> tuple[Executor, Meter | None]:
    """Uses the admin's providers, secrets and caps, if the server has been set up."""
    if not data_folder.is_new(settings.DATA_DIR) and not database_checks.needs_migrating():
        meter = Meter(users.admin().pk, Usage.Purpose.PROVIDER_TEST, spec.name)
        return resolution.resolve_own_file(executor, spec, meter.user_id), meter
    if executor.harness == DEFAULT or secret_references.names_in(executor.api_key or ""):
        raise NotConfigured("It needs a stored provider or secret. Start the server and add it.")
    return executor, None


class Command(base.Command):
    help = "Check each part of the setup, and say how to fix what fails."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--agent",
            metavar="FILE",
            type=Path,
            help="instead, make three small real calls to each model of this agent or bundle",
        )

    def handle(self, *, agent: Path | None, **_: Any) -> None:
        if failed := self._check_models(agent) if agent else self._check_setup():
            raise CommandError(f"Fix these: {', '.join(failed)}.")

    def _check_models(self, path: Path) -> list[str]:
        loaded = load(variables.expand(archive.read_path(path), os.environ))
        for warning in loaded.warnings:
            self.stderr.write(f"Warning: {warning}")
        failed = []
        for executor, names in model_checks.models_of(loaded.spec):
            model = executor.model or executor.harness
            self.stdout.write(f"{model} ({', '.join(names)})")
            if not model_checks.can_check(executor):
                self.stdout.write(
                    "     not checked: it names no model that the server calls itself"
                )
                continue
            try:
                for finding in model_checks.check_model(*_with_provider(executor, loaded.spec)):
                    self._report(finding.check, finding.detail, finding.hint)
                    failed += [f"{finding.check} of {model}"] if finding.hint else []
            except Refusal as refusal:
                self._report("provider", refusal.message, "This call was not made.")
                failed.append(f"provider of {model}")
        return failed

    def _report(self, name: str, detail: str, hint: str) -> None:
        self.stdout.write(f"{'FAIL' if hint else 'ok':5}{name}: {detail}")
        if hint:
            self.stdout.write(f"     {hint}")

    def _check_setup(self) -> list[str]:
        failed = []
        for check, advice in ADVICE.items():
            if (check is health.redis and not settings.REDIS_URL) or (
                check is turns and "database" in failed
            ):
                continue
            found = health.outcome(check, SECONDS)
            self._report(check.__name__, found.detail, "" if found.ok else advice)
            failed += [] if found.ok else [check.__name__]
        return failed
