"""A bundle's `tools/python/*.py`, each call in a process of its own."""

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
from runners.tools.base import Effect, Tool, Use
from runners.tools.context import Context, with_context
from runners.tools.programs import Launcher
from runners.work import Work
from sessions_app import catalog
from sessions_app.agents.source import Source
from sessions_app.agents.tools import python_tool_names

HOST = Path(__file__).resolve().with_name("python_host")
LOAD_SECONDS = 60

_described = LocMemCache("python tools", {"TIMEOUT": None, "OPTIONS": {"MAX_ENTRIES": 1000}})


def offer(work: Work) -> Iterator[Tool]:
    for file in work.spec.python_files:
        for each in _describe(work, file):
            name, schema = each["name"], each["parameters"].copy
            yield Tool(
                name, each["description"], schema, Effect.OUTSIDE, partial(_call, file, name)
            )


def _describe(work: Work, file: str) -> list[Json]:
    key = hashlib.sha256(f"{work.definition.bundle}/{file}".encode()).hexdigest()
    try:
        if (described := _described.get(key)) is None:
            _described.set(key, described := json.loads(_host(work, file, {}, LOAD_SECONDS)))
        return described
    except Refusal as refusal:  # The turn goes on, and a call gives the cause.
        source = Source({file: catalog.file_of(work.session.agent, work.turn.agent_version, file)})
        broken = {
            "description": f"This tool could not be loaded: {refusal.message}",
            "parameters": {"type": "object", "properties": {}},
        }
        return [{"name": name, **broken} for name in python_tool_names(source, file)]


def _call(file: str, name: str, use: Use, arguments: Json) -> Any:
    def attempt(context: Context) -> str:
        known = {key: getattr(context, key) for key in ("session_id", "agent_name", "variables")}
        known["answers"] = list(context.answers)
        request = {"name": name, "arguments": arguments, "context": known}
        while True:
            printed = _host(use.work, file, request, use.work.spec.tool_timeout)
            head, _, result = printed.partition("\n")
            try:
                outcome = json.loads(head)
            except ValueError:
                raise Invalid("the tool's variables are too large, or it left early") from None
            if "question" not in outcome:
                context.variables = outcome["variables"]
                return result
            known["answers"].append(context.ask(outcome["question"], outcome["timeout"]))

    return with_context(use, attempt)


def _host(work: Work, file: str, request: Json, timeout: float) -> str:
    launcher = Launcher(work)
    request = request | {"file": str(launcher.bundle / file), "state": str(launcher.state)}
    command = launcher.command([sys.executable, "-I", str(HOST / "host.py")], readable=[HOST])
    done = process.run(command, timeout, work.abort, stdin=json.dumps(request).encode())
    if done.exit_code is None:
        raise Invalid(f"the tool timed out after {timeout:g} seconds")
    if done.exit_code:
        died = f"the tool's process ended with status {done.exit_code}. {done.stderr[-2000:]}"
        raise Invalid(done.stdout or died.strip())
    return done.stdout
