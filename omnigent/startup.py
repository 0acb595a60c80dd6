"""Making the data folder and the database ready, the first time and after an upgrade."""

import fcntl
import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from omnigent import datadir
from sessions_app import accounts, catalog
from sessions_app.agents import archive

SETUP_LOCK = 0x6F6D6E69  # Any number that PostgreSQL's other users are unlikely to pick.
OPEN_FILES = 65_536


def prepare() -> None:
    """Migrate, and see to the admin, its token and the demo. It may be run again at any time."""
    _allow_open_files()
    with _alone():
        if needs_migrating():
            call_command("migrate", verbosity=0)
        if not (settings.DATA_DIR / "token").exists():
            token = accounts.issue_token(accounts.admin(), "data folder")
            datadir.write_private(settings.DATA_DIR / "token", token)
        if not catalog.is_installed("demo"):
            catalog.install(archive.read_path(settings.PACKAGE_DIR / "demo.yaml"))


def needs_migrating() -> bool:
    migrations = MigrationExecutor(connection)
    return bool(migrations.migration_plan(migrations.loader.graph.leaf_nodes()))


def _allow_open_files() -> None:
    """Each stream and model request is a socket, and many systems start a process with 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS may allow fewer than its hard limit says.
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))


@contextmanager
def _alone() -> Iterator[None]:
    """Processes that start together take turns, on one machine and across several."""
    with (settings.DATA_DIR / "setup.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if connection.vendor != "postgresql":
            yield
            return
        connection.cursor().execute("SELECT pg_advisory_lock(%s)", [SETUP_LOCK])
        try:
            yield
        finally:
            connection.cursor().execute("SELECT pg_advisory_unlock(%s)", [SETUP_LOCK])
