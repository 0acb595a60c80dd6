"""Signs requests as Standard Webhooks does, and verifies those and GitHub's."""

import base64
import hmac
import re
import secrets
import time
from collections.abc import Mapping

from omnigent.core.errors import Unauthorized

MAX_SKEW_SECONDS = 300
_PREFIX = "whsec_"


def new_secret() -> str:
    return _PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def signed_headers(secret: str, message_id: str, body: bytes) -> dict[str, str]:
    timestamp = str(int(time.time()))
    return {
        "webhook-id": message_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": _sign(secret, message_id, timestamp, body),
    }


def verify(secret: str, headers: Mapping[str, str], body: bytes) -> str | None:
    """Returns the delivery's id, if it has one, or raises `Unauthorized`."""
    if given := headers.get("webhook-signature"):
        delivery_id, timestamp = headers.get("webhook-id"), headers.get("webhook-timestamp", "")
        if not delivery_id or not re.fullmatch(r"[0-9]{1,12}", timestamp):
            raise Unauthorized("webhook-signature needs webhook-id and webhook-timestamp.")
        if abs(time.time() - int(timestamp)) > MAX_SKEW_SECONDS:
            raise Unauthorized(f"webhook-timestamp is over {MAX_SKEW_SECONDS} s from our clock.")
        expected = _sign(secret, delivery_id, timestamp, body)
    elif given := headers.get("x-hub-signature-256", "").lower():
        delivery_id = headers.get("x-github-delivery")
        expected = "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()
    else:
        raise Unauthorized("Sign the request, in X-Hub-Signature-256 or in webhook-signature.")
    matches = any(hmac.compare_digest(expected.encode(), each.encode()) for each in given.split())
    if not (secret and matches):  # A secret is empty after the server's key was lost.
        raise Unauthorized("The signature does not match. Sign the body with the trigger's secret.")
    return delivery_id


def _sign(secret: str, message_id: str, timestamp: str, body: bytes) -> str:
    key = base64.b64decode(secret.removeprefix(_PREFIX))
    digest = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return "v1," + base64.b64encode(digest).decode()
