"""Opaque ids that sort by age."""

import secrets
import time


def new_id() -> str:
    """32 hex digits. The clock leads, so that indexes grow at their end."""
    return f"{time.time_ns():016x}{secrets.token_hex(8)}"
