"""Stores bytes in Django's default storage, under random keys."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any

from django.core.files import File as Content
from django.core.files.storage import default_storage

from omnigent.core.errors import Unavailable
from omnigent.core.ids import new_id

log = logging.getLogger(__name__)


@contextmanager
def saved(content: IO[Any]) -> Iterator[str]:
    """Store the bytes and yield their key. They are deleted if the block raises."""
    name = new_id()
    key = f"{name[-2:]}/{name}"
    try:
        with _translate_errors("written"):
            default_storage.save(key, Content(content))
        yield key
    except BaseException:
        remove([key])
        raise


@contextmanager
def _translate_errors(done: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each backend has errors of its own.
        log.warning("The file storage cannot be %s: %s", done, error)
        cause = getattr(error, "strerror", None) or type(error).__name__
        problem = f"The file storage cannot be {done} ({cause})."
        raise Unavailable(problem, code="storage_unavailable") from error


def open_blob(key: str) -> IO[bytes]:
    with _translate_errors("read"):
        content = default_storage.open(key)
        content.seek(0)  # S3 fetches on first use, which is too late for an error status.
        return content


def read(key: str) -> bytes:
    with open_blob(key) as content:
        return content.read()


def remove(keys: Iterable[str]) -> None:
    for key in keys:
        try:
            default_storage.delete(key)
        except Exception as error:  # No row refers to it, so it only wastes space.
            log.warning("Cannot remove the stored file %s: %s", key, error)
