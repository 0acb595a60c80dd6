"""Runs a bundle's `tools/python/*.py`, with a new process for each call."""

import hashlib
import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from django.core.cache.backends.locmem import LocMemCache

from files.workspace import process
from omnigent.core.errors import Invalid, Refusal
from omnigent.core.text import Json
from runners.tools.base import Effect, Invocation, Tool
from runners.tools.context import Context, with_context
from runners.tools.runtime import network_errors
from runners.tools.runtime.programs import Launcher
from runners.turn_context import TurnContext
from sessions_app import catalog
from sessions_app.agents.signatures import InvalidArguments
from sessions_app.agents.source import Source
from sessions_app.agents.tools import python_tool_names

HOST = Path(__file__).resolve().parent / "runtime/python_host"
LOAD_SECONDS = 60
BAD_ARGUMENTS = 3  # The host's exit status.
CONTEXT_FIELDS = ("session_id", "agent_name", "call_id", "variables")

_descriptions = LocMemCache("python tools", {"TIMEOUT": None, "OPTIONS": {"MAX_ENTRIES": 1000}})


def offer(ctx: TurnContext) -> Iterator[Tool]:
    for file in ctx.spec.python_files:
        for each in _describe(ctx, file):
            name, schema = each["name"], each["parameters"].copy
            run, idempotent = partial(_call, file, name), each["idempotent"]
            yield Tool(name, each["description"], schema, Effect.OUTSIDE, run, idempotent)


def _describe(ctx: TurnContext, file: str) -> list[Json]:
    key = hashlib.sha256(f"{ctx.definition.bundle}/{file}".encode()).hexdigest()
    try:
        if (described := _descriptions.get(key)) is None:
            _descriptions.set(key, described := json.loads(_host(ctx, file, {}, LOAD_SECONDS)))
        return described
    except Refusal as refusal:  # The turn continues, and calling the tool reports the cause.
        source = Source({file: catalog.file_of(ctx.session.agent, ctx.turn.agent_version, file)})
        broken = {
            "description": f"This tool could not be loaded: {refusal.message}",
            "parameters": {"type": "object", "properties": {}},
            "idempotent": False,
        }
        return [{"name": name, **broken} for name in python_tool_names(source, file)]


def _call(file: str, name: str, inv: Invocation, arguments: Json) -> Any:
    def attempt(context: Context) -> str:
        known = {key: getattr(context, key) for key in CONTEXT_FIELDS}
        known["answers"] = list(context.answers)
        request = {"name": name, "arguments": arguments, "context": known}
        while True:
            printed = _host(inv.ctx, file, request, inv.ctx.spec.tool_timeout)
            head, _, result = printed.partition("\n")
            try:
                outcome = json.loads(head)
            except ValueError:
                raise Invalid("the tool's variables are too large, or it left early") from None
            if "question" not in outcome:
                context.variables = outcome["variables"]
                return result
            known["answers"].append(context.ask(outcome["question"], outcome["timeout"]))

    return with_context(inv, attempt)


def _host(ctx: TurnContext, file: str, request: Json, timeout: float) -> str:
    launcher = Launcher(ctx)
    request = request | {"file": str(launcher.bundle / file), "state": str(launcher.state)}
    command = launcher.command([sys.executable, "-I", str(HOST / "host.py")], readable=[HOST])
    done = process.run(command, timeout, ctx.abort, stdin=json.dumps(request).encode())
    note = network_errors.report(ctx, command.take_network_errors())
    if done.exit_code is None:
        raise Invalid(f"the tool timed out after {timeout:g} seconds{note}")
    if done.exit_code == BAD_ARGUMENTS and done.stdout:
        raise InvalidArguments(done.stdout)
    if done.exit_code:
        died = f"the tool's process ended with status {done.exit_code}. {done.stderr[-2000:]}"
        raise Invalid(" ".join(filter(None, [done.stdout or died.strip(), done.limit])) + note)
    return done.stdout + note if "name" in request else done.stdout  # A description must stay JSON.
