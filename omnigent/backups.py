"""A data folder as one archive, and such an archive into any database and storage."""

import os
import shutil
import sqlite3
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.core.files import File
from django.core.files.storage import default_storage
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import connection, connections, transaction

from omnigent.core.errors import Conflict, Invalid
from sessions_app.models import AgentVersion, Runner, Session

DATABASE = "omnigent.sqlite3"
KEYS = ("secret_key", "token")
BATCH = 500


def write(target: Path) -> None:
    """The server may be running: the database is copied as it was at one moment."""
    if connection.vendor != "sqlite" or settings.S3_BUCKET:
        raise Invalid(
            "This backs up SQLite and local files. Use pg_dump and your S3 store's tools."
        )
    if not Path(connection.settings_dict["NAME"]).exists():
        raise Invalid(f"There is no database in {settings.DATA_DIR}. Check --data-dir.")
    if target.exists():
        raise Conflict(f"{target} exists already.")
    with tempfile.TemporaryDirectory(dir=target.parent) as name:
        scratch = Path(name)
        connection.cursor().execute("VACUUM INTO %s", [str(scratch / DATABASE)])
        draft = scratch / "draft"
        draft.touch(0o600)  # It holds API keys.
        with tarfile.open(draft, "w:gz", compresslevel=3) as archive:
            archive.add(scratch / DATABASE, DATABASE)
            parts = {name: settings.DATA_DIR / name for name in (*KEYS, "files")}
            for name, top in (parts | {"workspaces": settings.WORKSPACES_DIR}).items():
                for path in _walk(top.resolve()):
                    with suppress(FileNotFoundError):  # Deleted since it was listed.
                        archive.add(path, name / path.relative_to(top.resolve()), recursive=False)
        draft.rename(target)


def _walk(top: Path) -> Iterator[Path]:
    yield top
    for folder, folders, files in os.walk(top):
        yield from (Path(folder, name) for name in (*folders, *files))


def restore(source: Path) -> None:
    """Load a backup into the configured database and storage, which must hold no work."""
    with tempfile.TemporaryDirectory(dir=settings.DATA_DIR) as name:
        unpacked = Path(name)
        try:
            with tarfile.open(source, "r:gz") as archive:
                archive.extractall(unpacked, filter="tar")
        except (tarfile.TarError, EOFError, zlib.error) as error:
            raise Invalid(f"{source} is damaged, or is no backup: {error}.") from None
        if not (unpacked / DATABASE).is_file():
            raise Invalid(f"{source} is no backup: it holds no {DATABASE}.")
        call_command("migrate", verbosity=0)
        _require_unused()

        _store_files(unpacked / "files")
        settings.WORKSPACES_DIR.mkdir(parents=True, exist_ok=True)
        for workspace in unpacked.glob("workspaces/*"):
            shutil.rmtree(settings.WORKSPACES_DIR / workspace.name, ignore_errors=True)
            shutil.move(workspace, settings.WORKSPACES_DIR)
        _load_database(unpacked / DATABASE)  # After the files, so a failed restore can be repeated.
        for key in KEYS:
            with suppress(FileNotFoundError):
                (unpacked / key).replace(settings.DATA_DIR / key)


def _require_unused() -> None:
    if Runner.live().exists():
        raise Conflict("A server or a runner is using this database. Stop it first.")
    if Session.objects.exists() or AgentVersion.objects.exclude(agent__name="demo").exists():
        raise Conflict("This database holds sessions or agents. Restore into an empty one.")


def _store_files(folder: Path) -> None:
    for path in folder.rglob("*"):
        key = path.relative_to(folder).as_posix()
        if path.is_file():
            default_storage.delete(key)
            with path.open("rb") as content:
                default_storage.save(key, File(content))


def _load_database(path: Path) -> None:
    sqlite = {"ENGINE": "django.db.backends.sqlite3", "NAME": path, "OPTIONS": {}}
    connections.settings["backup"] = connection.settings_dict | sqlite
    with closing(connections["backup"]):
        call_command("migrate", database="backup", verbosity=0)  # It may be of an older release.
        if connection.vendor == "sqlite":
            with closing(sqlite3.connect(path)) as backup:
                backup.backup(connection.connection)
        else:
            _copy_rows()


def _copy_rows() -> None:
    tables = [model for model in apps.get_models(include_auto_created=True) if model._meta.managed]
    tables = [model for model in tables if not model._meta.proxy]
    with transaction.atomic(), connection.cursor() as cursor:  # References are checked at its end.
        cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        call_command("flush", interactive=False, inhibit_post_migrate=True, verbosity=0)
        for model in tables:
            rows = model._base_manager.using("backup").iterator(BATCH)
            while batch := list(islice(rows, BATCH)):
                model._base_manager.bulk_create(batch)
        for statement in connection.ops.sequence_reset_sql(no_style(), tables):
            cursor.execute(statement)
