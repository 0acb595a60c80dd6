"""`doctor`: what is wrong with this set-up, and how to mend it."""

import io
import shutil
import tempfile
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError
from django.db import connection
from django.utils import timezone

from files import blobs
from files.kinds import MIB
from files.workspace import process
from files.workspace import sandbox as bubblewrap
from files.workspace.tree import TreeFolder
from omnigent import startup
from omnigent.core.abort import Abort
from omnigent.core.db import write_tx
from omnigent.core.errors import Unavailable
from omnigent.management import base
from sessions_app import health
from sessions_app.agents.spec import OsEnv
from sessions_app.models import Runner, Turn
from sessions_app.workspace_layout import lay_out

SECONDS = 20
MIN_FREE = 200 * MIB
MAX_SKEW = 2


def folders() -> str:
    for folder in (settings.DATA_DIR, settings.WORKSPACES_DIR):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        if (free := shutil.disk_usage(folder).free) < MIN_FREE:
            raise Unavailable(f"{folder} has only {free // MIB} MiB free.")
    return f"{settings.DATA_DIR} and {settings.WORKSPACES_DIR} can be written"


def database() -> str:
    driver = connection.Database  # type: ignore[attr-defined]
    if connection.vendor == "sqlite":
        with write_tx():
            return f"SQLite {driver.sqlite_version}"
    # Outside the pool, which would only say that it timed out.
    with driver.connect(**connection.get_connection_params()) as direct:
        ((version, now),) = direct.execute("SELECT current_setting('server_version'), now()")
    if (skew := abs(now - timezone.now()).total_seconds()) > MAX_SKEW:
        raise Unavailable(f"Its clock is {skew:.0f} s off this machine's. Run NTP on both.")
    return f"PostgreSQL {version}"


def turns() -> str:
    if startup.needs_migrating():
        return "the next start sets up or upgrades the tables"
    online = Runner.live().count()
    if settings.REDIS_URL and not online:
        raise Unavailable("No runner is online.")
    if late := Turn.objects.filter(due_at__lt=timezone.now() - timedelta(minutes=1)).count():
        raise Unavailable(f"{late} have waited over a minute for a runner.")
    return f"runners online: {online}"


def storage() -> str:
    with blobs.saved(io.BytesIO(b"doctor")) as key:
        blobs.read(key)
    blobs.remove([key])
    return f"the bucket {settings.S3_BUCKET}" if settings.S3_BUCKET else "the data folder"


def sandbox() -> str:
    with tempfile.TemporaryDirectory() as folder:
        workspace = lay_out(TreeFolder(Path(folder)), "doctor", OsEnv())
        ended = process.run(bubblewrap.command(workspace, ["true"]), SECONDS, Abort())
    if ended.exit_code:
        raise Unavailable(ended.stderr)
    return "bubblewrap starts"


ADVICE: dict[health.Check, str] = {
    folders: "Free some space, or mend OMNIGENT_DATA_DIR and OMNIGENT_WORKSPACES_DIR.",
    database: "With PostgreSQL: start it, and check DATABASE_URL. "
    "With SQLite: resume or end any suspended process that uses the data folder.",
    health.redis: "Start Redis, and check REDIS_URL.",
    turns: "Start `serve` or, with REDIS_URL, `runner`. If they are busy, add runners.",
    storage: "With S3: make the bucket, and check OMNIGENT_S3_BUCKET, OMNIGENT_S3_ENDPOINT and "
    "the AWS_ keys. Otherwise let this user write the data folder.",
    sandbox: "Install bubblewrap and allow user namespaces. Only sandboxed tools need it.",
}


class Command(base.Command):
    help = "Check each part of the set-up, and say how to mend what fails."

    def handle(self, **_: Any) -> None:
        failed = []
        for check, advice in ADVICE.items():
            if (check is health.redis and not settings.REDIS_URL) or (
                check is turns and "database" in failed
            ):
                continue
            ok, detail = health.outcome(check, SECONDS)
            self.stdout.write(f"{'ok' if ok else 'FAIL':5}{check.__name__}: {detail}")
            if not ok:
                failed.append(check.__name__)
                self.stdout.write(f"     {advice}")
        if failed:
            raise CommandError(f"Mend these: {', '.join(failed)}.")
