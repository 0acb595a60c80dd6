"""The tools of an agent's MCP servers, named `<server>__<tool>`."""

import hashlib
import os
import re
import shutil
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from django.conf import settings
from django.core.cache.backends.locmem import LocMemCache
from django.db import connection

from files.workspace.process import Command
from omnigent.core.db import release_connection
from omnigent.core.errors import Refusal, Unavailable
from omnigent.core.text import Json, clean
from runners.harnesses.base import ToolSchema
from runners.tools.base import Effect, Tool, Use
from runners.tools.mcp_client import Endpoint, Server
from runners.tools.programs import BARE, Launcher
from runners.work import Work
from sessions_app.agents import masking
from sessions_app.agents.spec import McpServer
from sessions_app.lifecycle import transcript
from sessions_app.models import Session
from sessions_app.policies.sandboxing import enforced

MAX_NAME = 64  # What providers accept.

# So that a turn which calls none of a server's tools need not start it.
_listed = LocMemCache("MCP tools", {"TIMEOUT": 300, "OPTIONS": {"MAX_ENTRIES": 1000}})


def offer(work: Work) -> Iterator[Tool]:
    for declared in work.spec.mcp_servers:
        for each in _list(work, declared):
            if declared.tools is None or each.name in declared.tools:
                schema = ({"type": "object", "properties": {}} | clean(each.parameters)).copy
                name, run = _name(declared, each), partial(_call, declared, each.name)
                yield Tool(name, clean(each.description), schema, Effect.OUTSIDE, run)


def _list(work: Work, declared: McpServer) -> list[ToolSchema]:
    """A server that cannot be reached is reported, and the turn goes on without its tools."""
    key = _digest(f"{work.definition.bundle}/{work.spec.name}/{declared.name}")
    try:
        if (listed := _listed.get(key)) is None:
            _listed.set(key, listed := _server(work, declared).tools(work.abort))
        return listed
    except Refusal as refusal:
        error = {"source": "tool", "code": "mcp_unavailable", "message": clean(refusal.message)}
        with work.lease.tx() as tree:
            transcript.add_output(tree, work.session, "error", error, work.turn)
        return []


def _call(declared: McpServer, name: str, use: Use, arguments: Json) -> str:
    return _server(use.work, declared).call(name, arguments, use.work.abort)


def _name(declared: McpServer, listed: ToolSchema) -> str:
    name = f"{declared.name}__{listed.name}"
    safe = re.sub(r"[^a-zA-Z0-9_-]", "_", name)
    if safe == name and len(name) <= MAX_NAME:
        return name
    return f"{safe[: MAX_NAME - 7]}_{_digest(name)[:6]}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _server(work: Work, declared: McpServer) -> Server:
    """Each session has connections of its own, since a server may keep state."""
    os_env = enforced(work.session, work.spec.os_env or BARE)
    target = (
        Endpoint(declared.url, declared.headers, work.definition.trusted)
        if declared.url
        else _command(work, declared)
    )
    release_connection()
    return Server(
        name=declared.name,
        key=(work.session.id, work.definition.bundle, declared.name, os_env),
        target=target,
        timeout=work.spec.tool_timeout,
        idle_seconds=settings.IDLE_SECONDS,
        wanted=partial(_is_busy, work.session.id),
        secrets=_secrets(declared),
    )


def _secrets(declared: McpServer) -> list[str]:
    """Longest first. A server may quote `Bearer KEY` whole, or only the key."""
    values = [*declared.headers.values(), *declared.env.values()]
    found = {*values, *(value.rpartition(" ")[2] for value in values), declared.url or ""}
    found.update(masking.secrets_in(" ".join([declared.url or "", *declared.args, *values])))
    return sorted((secret for secret in found if len(secret) >= 8), key=len, reverse=True)


def _command(work: Work, declared: McpServer) -> Command:
    launcher = Launcher(work)

    def located(word: str) -> str:
        bundled = launcher.bundle / word
        return str(bundled) if os.path.isfile(bundled) else word  # noqa: PTH113

    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    program = shutil.which(located(str(declared.command)), path=path)
    if program is None:
        raise Unavailable(f"MCP server {declared.name}: {declared.command} is not installed")
    argv = [os.path.abspath(program), *map(located, declared.args)]  # noqa: PTH100
    needed = [Path(word) for word in argv if word.startswith("/") and os.path.isfile(word)]  # noqa: PTH113
    if (needed[0].parent.parent / "pyvenv.cfg").exists():
        needed.append(needed[0].parent.parent)
    return launcher.command(argv, declared.env, needed)


def _is_busy(session_id: str) -> bool:
    busy = (Session.Status.RUNNING, Session.Status.WAITING)
    try:
        return Session.objects.filter(id=session_id, status__in=busy).exists()
    finally:
        connection.close()
