"""Sets up the data folder and the database, on the first start and after an upgrade."""

import fcntl
import logging
import resource
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.conf import settings
from django.core.management import call_command
from django.db import connection

from omnigent.server import data_folder, database_checks, key_rotation
from sessions_app import catalog
from sessions_app.accounts import users
from sessions_app.agents import archive
from sessions_app.observability import health

log = logging.getLogger(__name__)

SETUP_LOCK = 0x6F6D6E69  # Any number that PostgreSQL's other users are unlikely to pick.
OPEN_FILES = 65_536
REDIS_SECONDS = 3
SHIPPED_AGENTS = ("demo", "assistant", "research-team", "code-review-team", "coding-team")


def prepare() -> None:
    """Migrate, and create the admin, its token and the shipped agents. It is safe to run again."""
    _raise_open_file_limit()
    database_checks.require_usable()
    if data_folder.is_new(settings.DATA_DIR):
        print(
            f"Setting up a new data folder in {settings.DATA_DIR}. "
            "To use another one, pass --data-dir or set OMNIGENT_DATA_DIR.",
            file=sys.stderr,
        )
    with _setup_lock():
        migrate()
        key_rotation.require_key()
        key_rotation.encrypt_old_agents()
        if not (settings.DATA_DIR / "token").exists():
            token = users.issue_token(users.admin(), "data folder")
            data_folder.write_private(settings.DATA_DIR / "token", token)
        for name in SHIPPED_AGENTS:
            if not catalog.is_installed(name):
                files = archive.read_path(settings.PACKAGE_DIR / f"agents/{name}.yaml")
                catalog.list_last(catalog.install(files))


def migrate() -> None:
    if database_checks.needs_migrating():
        call_command("migrate", verbosity=0)


def warn_if_redis_fails() -> None:
    """Only warn: turns still run without Redis, and it may be fixed while the server runs."""
    if settings.REDIS_URL and not (found := health.outcome(health.redis, REDIS_SECONDS)).ok:
        log.warning("Work will be slow until Redis is fixed: %s", found.detail)


def _raise_open_file_limit() -> None:
    """Each stream and model request is a socket, and many systems start a process with 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS may allow fewer than its hard limit says.
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))


@contextmanager
def _setup_lock() -> Iterator[None]:
    """Processes that start together set up one at a time, on one machine or on several."""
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
