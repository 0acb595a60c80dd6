"""Sharing sessions between clients."""

from tests.support.api import Session, ok

READ, EDIT, MANAGE, OWNER = 1, 2, 3, 4
# An agent that anyone may upload.
PLAIN = {"name": "plain", "prompt": "Hello.", "executor": {"model": "gpt-5"}}


def grant(session, name, level):
    return session.api.put(f"{session.path}/permissions", json={"user_id": name, "level": level})


def share(session, client, level):
    """The session as that client sees it."""
    ok(grant(session, client.name, level))
    return Session(client, session.id)
