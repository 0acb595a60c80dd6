"""Opaque ids that sort by age."""

import secrets
import time


def new_id() -> str:
    """Return 32 hex digits. The time comes first, so that inserts append to an index."""
    return f"{time.time_ns():016x}{secrets.token_hex(8)}"
