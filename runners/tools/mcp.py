"""The tools of an agent's MCP servers, named `<server>__<tool>`."""

import hashlib
import os
import re
import shutil
import sys
from collections.abc import Hashable, Iterator
from functools import partial
from pathlib import Path

from django.conf import settings
from django.core.cache.backends.locmem import LocMemCache
from django.db import connection

from files.workspace.process import Command
from omnigent.core.db import release_connection
from omnigent.core.errors import Invalid, Refusal, Unavailable
from omnigent.core.text import Json, clean, cut
from runners.harnesses.base import ToolSchema
from runners.tools import call_hints
from runners.tools.base import Effect, Invocation, Tool
from runners.tools.runtime import network_errors
from runners.tools.runtime.mcp_client import Endpoint, Listing, Server, ToolError, tool_changes
from runners.tools.runtime.programs import UNSANDBOXED, Launcher
from runners.turn_context import TurnContext
from sessions_app.agents import masking
from sessions_app.agents.signatures import InvalidArguments
from sessions_app.agents.spec import McpServer
from sessions_app.lifecycle import transcript
from sessions_app.models import Call, CallOutcome, Session
from sessions_app.policies.sandboxing import apply_sandbox_policies
from sessions_app.providers import secrets
from sessions_app.workspaces import tool_images

MAX_NAME = 64  # What providers accept.
MAX_INSTRUCTIONS = 4000  # Characters, for each server.
MIN_REDACTED = 8  # A shorter value would also match ordinary text.
RESTARTED = (
    "[System: the MCP server {name} was restarted before this call, so it has lost any state from "
    "your earlier calls.]"
)

# Cached, so that a turn does not start a server unless it calls one of its tools.
_tool_lists = LocMemCache("MCP tools", {"TIMEOUT": 300, "OPTIONS": {"MAX_ENTRIES": 1000}})


def offer(ctx: TurnContext) -> Iterator[Tool]:
    """Also puts the servers' instructions in `ctx`, for the system prompt."""
    for declared in ctx.spec.mcp_servers:
        listing = _list(ctx, declared)
        ctx.mcp_instructions[declared.name] = cut(clean(listing.instructions), MAX_INSTRUCTIONS)
        for each in listing.tools:
            if declared.tools is None or each.name in declared.tools:
                schema = ({"type": "object", "properties": {}} | clean(each.parameters)).copy
                name, run = _name(declared, each), partial(_call, declared, each)
                about, idempotent = clean(each.description), declared.is_idempotent(each.name)
                yield Tool(name, about, schema, Effect.OUTSIDE, run, idempotent)


def have_changed(ctx: TurnContext) -> bool:
    """Whether a server has changed its tools since they were offered."""
    return any(tool_changes(key) != seen for key, seen in ctx.mcp_tool_changes.values())


def _list(ctx: TurnContext, declared: McpServer) -> Listing:
    """A server that cannot be reached is reported, and the turn goes on without its tools."""
    cache_key = _digest(f"{ctx.definition.bundle}/{ctx.spec.name}/{declared.name}")
    key = _connection_key(ctx, declared)
    ctx.mcp_tool_changes[declared.name] = key, (changes := tool_changes(key))

    def fetch() -> Listing:
        server = _server(ctx, *_with_secrets(ctx, declared))
        try:
            return server.listing(ctx.abort)
        except Refusal:  # It may have needed the network to start, as `npx` does.
            network_errors.report(ctx, server.take_network_errors())
            raise

    try:
        if changes:  # The list is then this session's own, and must not be cached for others.
            return fetch()
        if (listing := _tool_lists.get(cache_key)) is None:
            listing = fetch()
            _tool_lists.set(cache_key, listing)
        return listing
    except Refusal as refusal:
        error = {"source": "tool", "code": "mcp_unavailable", "message": clean(refusal.message)}
        with ctx.lease.tx() as tree:
            transcript.add_output(tree, ctx.session, "error", error, ctx.turn)
        return Listing([], "")


def _call(declared: McpServer, listed: ToolSchema, inv: Invocation, arguments: Json) -> str:
    declared, used = _with_secrets(inv.ctx, declared)
    server = _server(inv.ctx, declared, used)
    store_image = partial(tool_images.store, inv.ctx.lease)
    try:
        output, is_fresh = server.call(
            listed.name, arguments, inv.call.id, inv.ctx.abort, store_image
        )
    except ToolError as error:
        message = error.message + _restart_note(declared, inv, error.details["is_fresh"])
        message += network_errors.report(inv.ctx, server.take_network_errors())
        lacking = call_hints.lacks_required(listed.parameters, arguments)
        raise (InvalidArguments if lacking else Invalid)(message) from None
    for secret in sorted(used, key=len, reverse=True):
        if len(secret) >= MIN_REDACTED:
            output = output.replace(secret, "***")
    output += network_errors.report(inv.ctx, server.take_network_errors())
    return output + _restart_note(declared, inv, is_fresh)


def _restart_note(declared: McpServer, inv: Invocation, is_fresh: bool) -> str:
    earlier = Call.objects.filter(
        turn__session=inv.session,
        name__startswith=f"{declared.name}__"[: MAX_NAME - 7],
        outcome=CallOutcome.COMPLETED,
        finished_at__lte=inv.call.created_at,
    )
    return f"\n\n{RESTARTED.format(name=declared.name)}" if is_fresh and earlier.exists() else ""


def _name(declared: McpServer, listed: ToolSchema) -> str:
    name = f"{declared.name}__{listed.name}"
    safe = re.sub(r"[^a-zA-Z0-9_-]", "_", name)
    if safe == name and len(name) <= MAX_NAME:
        return name
    return f"{safe[: MAX_NAME - 7]}_{_digest(name)[:6]}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _with_secrets(ctx: TurnContext, declared: McpServer) -> tuple[McpServer, list[str]]:
    """Fills in the uploader's secrets, and also returns their values."""
    field = "headers" if declared.url else "env"
    filled, used = secrets.fill(ctx.definition.uploader_id, getattr(declared, field), declared.url)
    return declared.model_copy(update={field: filled}), used


def _connection_key(ctx: TurnContext, declared: McpServer) -> Hashable:
    """Each session has connections of its own, since a server may keep state."""
    os_env = apply_sandbox_policies(ctx.session, ctx.spec.os_env or UNSANDBOXED)
    return ctx.session.id, ctx.definition.bundle, declared.name, os_env


def _server(ctx: TurnContext, declared: McpServer, used: list[str]) -> Server:
    key = _connection_key(ctx, declared)
    target = (
        Endpoint(declared.url, declared.headers, ctx.definition.trusted)
        if declared.url
        else _command(ctx, declared)
    )
    release_connection()
    return Server(
        name=declared.name,
        key=key,
        target=target,
        timeout=ctx.spec.tool_timeout,
        idle_seconds=declared.keep_alive or settings.IDLE_SECONDS,
        in_use=partial(_is_busy, ctx.session.id),
        secrets=_to_redact(declared, used),
        credentials=_digest(repr(used)),
    )


def _to_redact(declared: McpServer, used_secrets: list[str]) -> list[str]:
    """Returns the values to redact, longest first. An error may quote `Bearer KEY` or `KEY`."""
    values = [*declared.headers.values(), *declared.env.values(), *used_secrets]
    values += declared.variables.values()
    found = {*values, *(value.rpartition(" ")[2] for value in values), declared.url or ""}
    found.update(masking.secrets_in(" ".join([declared.url or "", *declared.args, *values])))
    return sorted(
        (secret for secret in found if len(secret) >= MIN_REDACTED), key=len, reverse=True
    )


def _command(ctx: TurnContext, declared: McpServer) -> Command:
    launcher = Launcher(ctx)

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
