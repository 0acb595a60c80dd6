"""Encrypts stored secrets with the server's secret key.

Each row stores the id of its key beside its ciphertext, so that a wrong key is noticed when a
process starts, and a rotation can find the rows that it has not reached yet.
"""

import base64
from functools import cache
from typing import TYPE_CHECKING

from django.conf import settings
from django.utils.crypto import salted_hmac

from omnigent.core.errors import Unavailable

if TYPE_CHECKING:
    from cryptography.fernet import Fernet


def current_key_id() -> str:
    return _key_id(settings.SECRET_KEY)


def known_key_ids() -> list[str]:
    return list(_keys())


def encrypt(data: bytes) -> bytes:
    """Returns ASCII ciphertext. Store `current_key_id()` with it."""
    return _fernet(settings.SECRET_KEY).encrypt(data)


def decrypt(ciphertext: bytes, key_id: str) -> bytes:
    if (key := _keys().get(key_id)) is None:
        raise Unavailable(
            "A stored secret was encrypted with a key that this process does not have. "
            "Give every process the same OMNIGENT_SECRET_KEY.",
            code="wrong_secret_key",
        )
    return _fernet(key).decrypt(ciphertext)


def encrypt_text(text: str) -> str:
    return encrypt(text.encode()).decode()


def decrypt_text(ciphertext: str, key_id: str) -> str:
    return decrypt(ciphertext.encode(), key_id).decode()


def _keys() -> dict[str, str]:
    keys = (settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS, *settings.DATA_FOLDER_KEYS)
    return {_key_id(key): key for key in keys}


@cache
def _key_id(key: str) -> str:
    return _derive(key, "key id").hex()[:16]


@cache
def _fernet(key: str) -> "Fernet":
    from cryptography.fernet import Fernet

    return Fernet(base64.urlsafe_b64encode(_derive(key, "encryption")))


def _derive(key: str, purpose: str) -> bytes:
    return salted_hmac("omnigent.core.encryption", purpose, key, algorithm="sha256").digest()
