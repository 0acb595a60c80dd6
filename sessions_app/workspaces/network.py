"""Gives a workspace's egress rules what depends on the agent's uploader: hosts and credentials."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from django.db import DatabaseError

from files.egress.credentials import Credential
from files.workspace import process
from files.workspace.access import Workspace
from omnigent.core.abort import Abort
from omnigent.core.db import release_connection
from omnigent.core.egress_rules import Host
from omnigent.core.errors import Invalid, Unavailable
from sessions_app.agents.spec import ProxyCredential
from sessions_app.models import Session
from sessions_app.providers import allowed_hosts, secrets

MAX_COMMAND_SECONDS = 30


def connect(workspace: Workspace, session: Session, version: int | None = None) -> Workspace:
    """Without this, the workspace's rules allow nothing. `version` is that of the rules' agent."""
    if not (workspace.egress and (os_env := session.spec(version).os_env)):
        return workspace
    definition = session.agent.definition(version)
    credentials = tuple(
        Credential(
            tuple(map(Host.parse, each.hosts)),
            _Source(each, definition.uploader_id).read,
            each.username,
            each.variables,
        )
        for each in os_env.sandbox.credential_proxy
    )
    listed = None if definition.trusted else _listed_hosts
    egress = replace(workspace.egress, credentials=credentials, listed_hosts=listed)
    return replace(workspace, egress=egress)


@contextmanager
def _database() -> Iterator[None]:
    """The proxy's threads query for each request, so that a change applies to running programs."""
    try:
        yield
    except DatabaseError:
        raise Unavailable("The server could not read its database. Try again") from None
    finally:
        release_connection()


def _listed_hosts() -> list[Host]:
    with _database():
        return allowed_hosts.listed()


class _Source:
    def __init__(self, credential: ProxyCredential, uploader_id: int | None) -> None:
        self._credential, self._uploader_id = credential, uploader_id
        self._lock = threading.Lock()
        self._printed, self._expires_at = "", float("-inf")

    def read(self, host: Host) -> str:
        value = self._read(host).removeprefix("\ufeff").strip()
        if not (value and value.isascii() and value.isprintable()):
            source = self._credential.source
            raise Invalid(f"The credential from source.{source} is not one line of ASCII text")
        return value

    def _read(self, host: Host) -> str:
        name = self._credential.reference
        match self._credential.source:
            case "secret":
                with _database():
                    return secrets.reveal(self._uploader_id, [name], f"https://{host}")[name]
            case "env":
                if name not in os.environ:
                    raise Invalid(f"The server has no environment variable {name}")
                return os.environ[name]
            case "file":
                try:
                    return Path(name).expanduser().read_text("utf-8", errors="replace")
                except (OSError, RuntimeError, ValueError):
                    raise Invalid(f"The server cannot read the credential in {name}") from None
            case "command":
                return self._run(name)

    def _run(self, script: str) -> str:
        with self._lock:
            if time.monotonic() >= self._expires_at:
                command = process.Command(["/bin/sh", "-c", script], process.inherited(), Path("/"))
                done = process.run(command, MAX_COMMAND_SECONDS, Abort())
                if done.exit_code != 0:  # Its output may hold the secret, so it is not shown.
                    how = f"exited with status {done.exit_code}" if done.exit_code else "timed out"
                    raise Invalid(f"The credential's source.command {how}")
                self._printed = done.stdout
                lifetime = self._credential.refresh_seconds or float("inf")
                self._expires_at = time.monotonic() + lifetime
            return self._printed
