"""Keeps every stored secret encrypted with the server's current key."""

import logging
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from django.conf import settings
from django.db import connection
from django.db.models import Q, QuerySet

from omnigent.core import encryption
from omnigent.core.db import TRANSIENT_DB_ERRORS, write_tx
from omnigent.core.errors import Conflict, Invalid, Refusal
from omnigent.server import data_folder
from sessions_app import catalog
from sessions_app.models import AgentVersion, Provider, Runner, Secret, Trigger, Webhook

log = logging.getLogger(__name__)

TABLES: tuple[Any, ...] = (Secret, Provider, Trigger, Webhook, AgentVersion)
_WITHOUT_KEY: dict[Any, str] = {
    Trigger: "The server's key was lost. Replace this trigger's secret, and resume it.",
    Webhook: "The server's key was lost. Enter the URL again, replace the secret, and resume it.",
}


def require_key() -> None:
    """Raises `Invalid` unless this process can decrypt everything that is stored."""
    if any(_unreadable(table).exists() for table in TABLES):
        raise Invalid(
            "The database holds secrets that were encrypted with another key. Give this process "
            "that key: in OMNIGENT_SECRET_KEY, in OMNIGENT_SECRET_KEY_FALLBACKS, or as the file "
            f"{settings.DATA_DIR / 'secret_key'}. If it is lost, see `rotate_key --help`."
        )


def encrypt_old_agents() -> None:
    """Encrypt the agents that were stored before encryption. What fails is left for next time."""
    old = AgentVersion.objects.filter(key_id=None)
    if not old.exists():
        return
    if not _key_is_kept():
        log.warning(
            "The keys in stored agent files are not encrypted yet, because this data folder's key "
            "is newer than the database and might not be kept. Set OMNIGENT_SECRET_KEY."
        )
        return
    for version in _each(old):
        try:
            catalog.encrypt_again(version)
        except Refusal as error:
            log.warning("Cannot encrypt %s of %s: %s", version, version.agent, error.message)
    if AgentVersion.objects.filter(key_id__gt="").exists():
        _erase_old_values()


def rotate() -> int:
    """Encrypt everything with a new key, or with the environment's. Returns the number of rows."""
    if settings.SECRET_KEY_IS_FROM_ENVIRONMENT:
        return encrypt_all()
    lock = data_folder.try_lock(settings.DATA_DIR / "serve.lock")
    if lock is None or (settings.REDIS_URL and Runner.live().exists()):
        raise Conflict("Stop the server and its runners first: they would not know the new key.")
    with lock:
        path, key = settings.DATA_DIR / "secret_key", data_folder.new_secret_key()
        # The old keys stay in the file until nothing needs them, so a crash loses nothing.
        data_folder.write_private(path, "\n".join([key, *settings.DATA_FOLDER_KEYS]))
        settings.SECRET_KEY = key
        count = encrypt_all()
        data_folder.write_private(path, key)
    return count


def encrypt_all() -> int:
    count = 0
    for table in TABLES:
        current = Q(key_id__in=("", encryption.current_key_id()))
        for row in _each(table.objects.filter(~current | Q(key_id=None))):
            count += row.key_id is not None
            if table is AgentVersion:
                catalog.encrypt_again(row)
                continue
            unchanged = table.objects.filter(pk=row.pk, ciphertext=row.ciphertext)
            row.encrypt(row.decrypt())
            with write_tx():
                unchanged.update(ciphertext=row.ciphertext, key_id=row.key_id)
    if count:
        _erase_old_values()
    return count


def discard_unreadable() -> list[str]:
    """Remove what a lost key encrypted. Returns a description of each thing that was removed."""
    lost = [f"the secret {each} of {each.owner}" for each in _unreadable(Secret)]
    lost += [f"the key of the provider {each}" for each in _unreadable(Provider)]
    lost += [f"the secret of the trigger {each}" for each in _unreadable(Trigger)]
    lost += [f"the URL and secret of the webhook {each}" for each in _unreadable(Webhook)]
    with write_tx():
        _unreadable(Secret).delete()
        _unreadable(Provider).update(ciphertext="", key_id="")
        for table, reason in _WITHOUT_KEY.items():
            _unreadable(table).update(
                ciphertext="", key_id="", state=table.State.PAUSED, paused_reason=reason
            )
    for version in _each(_unreadable(AgentVersion)):
        catalog.replace_unreadable(version)
        lost.append(f"{version} of the agent {version.agent}")
    return lost


def _unreadable(table: Any) -> QuerySet[Any]:
    return table.objects.filter(key_id__gt="").exclude(key_id__in=encryption.known_key_ids())


def _each(rows: QuerySet[Any]) -> Iterator[Any]:
    """One row at a time, with no cursor left open while it is rewritten."""
    for key in list(rows.values_list("pk", flat=True)):
        yield from rows.filter(pk=key)


def _key_is_kept() -> bool:
    """A container with PostgreSQL and no volume makes a new key at each start, then loses it."""
    if connection.vendor == "sqlite" or settings.SECRET_KEY_IS_FROM_ENVIRONMENT:
        return True
    made_at = datetime.fromtimestamp((settings.DATA_DIR / "secret_key").stat().st_mtime, UTC)
    return AgentVersion.objects.filter(key_id=None, created_at__gt=made_at).exists()


def _erase_old_values() -> None:
    """SQLite keeps overwritten values in its free pages and its log."""
    if connection.vendor == "sqlite":
        try:
            connection.cursor().execute("VACUUM")
            connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")
        except TRANSIENT_DB_ERRORS as error:
            log.warning("Old values may remain in the database file. Run VACUUM on it: %s", error)
