"""Backs up a data folder as one archive, and restores it into any database and storage."""

import os
import shutil
import sqlite3
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path, PurePosixPath

from django.apps import apps
from django.conf import settings
from django.core.files import File
from django.core.files.storage import default_storage
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import connection, connections, transaction

from omnigent.core.errors import Conflict, Invalid
from omnigent.server import data_folder, database_checks, key_rotation, startup
from sessions_app.models import (
    AgentVersion,
    Provider,
    Runner,
    Schedule,
    Secret,
    Session,
    Trigger,
    Webhook,
)

DATABASE = "omnigent.sqlite3"
KEYS = ("secret_key", "token")
BATCH = 500


def write(target: Path, *, with_keys: bool = True) -> None:
    """The server may be running: the database is copied as one consistent snapshot."""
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
        partial = scratch / "partial"
        partial.touch(0o600)  # It holds every user's work.
        with tarfile.open(partial, "w:gz", compresslevel=3) as archive:
            archive.add(scratch / DATABASE, DATABASE)
            names = (*KEYS, "files") if with_keys else ("files",)
            parts = {name: settings.DATA_DIR / name for name in names}
            for name, top in (parts | {"workspaces": settings.WORKSPACES_DIR}).items():
                for path in _walk(top.resolve()):
                    with suppress(FileNotFoundError):  # Deleted since it was listed.
                        archive.add(path, name / path.relative_to(top.resolve()), recursive=False)
        partial.rename(target)


def _walk(top: Path) -> Iterator[Path]:
    yield top
    for folder, folders, files in os.walk(top):
        yield from (Path(folder, name) for name in (*folders, *files))


def restore(source: Path) -> None:
    """Load a backup into the configured database and storage, which must be empty."""
    database_checks.require_usable()
    with tempfile.TemporaryDirectory(dir=settings.DATA_DIR) as name:
        unpacked = Path(name)
        try:
            with tarfile.open(source, "r:gz") as archive:
                # Python has extraction filters only from 3.11.4, and Debian 12 has 3.11.2.
                archive.extraction_filter = getattr(tarfile, "tar_filter", None)
                archive.extractall(unpacked, _safe_members(archive))
        except (tarfile.TarError, EOFError, zlib.error) as error:
            raise Invalid(f"{source} is damaged, or is not a backup: {error}.") from None
        if not (unpacked / DATABASE).is_file():
            raise Invalid(f"{source} is not a backup: it has no {DATABASE}.")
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
    _adopt_key()


def _adopt_key() -> None:
    """Other processes get no copy of the backup's key, so move to the one that they share."""
    settings.DATA_FOLDER_KEYS = data_folder.secret_keys(settings.DATA_DIR, create=False)
    if not settings.SECRET_KEY_IS_FROM_ENVIRONMENT:
        settings.SECRET_KEY = settings.DATA_FOLDER_KEYS[0]
    try:
        key_rotation.require_key()
    except Invalid as error:
        raise Invalid(f"The backup is restored, but one step is left. {error.message}") from None
    key_rotation.encrypt_all()


def _safe_members(archive: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    """A workspace's symbolic links may point anywhere, but nothing is written through one."""
    links: set[PurePosixPath] = set()
    for member in archive:
        for name in (member.name, member.linkname) if member.islnk() else (member.name,):
            path = PurePosixPath(name)
            if path.is_absolute() or ".." in path.parts or links & {path, *path.parents}:
                raise tarfile.TarError(f"{name!r} leads outside the data folder")
        if member.ischr() or member.isblk():
            raise tarfile.TarError(f"{member.name!r} is a device")
        if member.issym():
            links.add(PurePosixPath(member.name))
        member.mode &= 0o755
        yield member


def _require_unused() -> None:
    if Runner.live().exists():
        raise Conflict("A server or a runner is using this database. Stop it first.")
    shipped = {"agent__name__in": startup.SHIPPED_AGENTS, "agent__owner": None, "number": 1}
    if Session.objects.exists() or AgentVersion.objects.exclude(**shipped).exists():
        raise Conflict("This database holds sessions or agents. Restore into an empty one.")
    if Secret.objects.exists() or Provider.objects.exists():
        raise Conflict("This database holds secrets or providers. Restore into an empty one.")
    if any(table.objects.exists() for table in (Schedule, Trigger, Webhook)):
        raise Conflict("This database holds automations. Restore into an empty one.")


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
        call_command("migrate", database="backup", verbosity=0)  # It may be from an older release.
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
