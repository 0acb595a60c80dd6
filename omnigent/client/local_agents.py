"""Reading an agent from this machine's disk, with the user's consent to its `.mcp.json`."""

import json
import os
import sys
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from omnigent.client.display import note, printable
from omnigent.core.errors import Invalid
from omnigent.core.text import Json
from sessions_app.agents import archive, claude_project, mcp_json, secret_references, variables
from sessions_app.agents.layout import MCP_JSON, SERVERS
from sessions_app.agents.source import Source


@dataclass(frozen=True)
class Choices:
    """What the command line says about an agent on disk."""

    allow_network: bool = False
    allowed_servers: Collection[str] = ()
    may_ask: bool = False  # Whether stdin is free for answers.
    is_admin: bool = True


def read(path: Path, choices: Choices) -> tuple[dict[str, bytes], Path | None]:
    """Returns the agent's files, and the folder that it works in if it is a Claude Code project."""
    try:
        project = claude_project.find(path)
        files = project.files(allow_network=choices.allow_network) if project else None
    except OSError as error:
        raise Invalid(f"{error.filename or path}: cannot be read: {error.strerror}") from None
    if project is None or files is None:
        if choices.allow_network:
            raise Invalid("--allow-network is for Claude Code projects. Set it in os_env.sandbox.")
        files = variables.expand(archive.read_path(path), os.environ)
        # A script that runs one of our own agents expects no question, and may leave stdin open.
        choices = replace(choices, may_ask=choices.may_ask and os.isatty(0))
        return _with_confirmed_servers(files, None, choices), None
    for warning in project.warnings:
        note(f"Warning: {warning}")
    files = _with_confirmed_servers(files, project.folder, choices)
    if project.folder == Path.home().resolve():  # ~/.claude holds personal agents, not a project.
        note("Warning: your home folder is not used as the workspace. --workspace names one.")
        return files, None
    return files, project.folder


def _with_confirmed_servers(
    files: dict[str, bytes], folder: Path | None, choices: Choices
) -> dict[str, bytes]:
    """No variable is read for a server until the user has seen where it would go."""
    source = Source(files)
    environ = {**os.environ, "CLAUDE_PROJECT_DIR": str(folder or ".")}
    for file in source.under("", MCP_JSON):
        try:
            data = mcp_json.parse(source, file)
        except Invalid as error:
            note(f"Warning: {error.message}. The file is left out")
            files = {name: content for name, content in files.items() if name != file}
            continue
        data[SERVERS] = {
            name: _located(mcp_json.confirmed(server, environ), folder)
            for name, server in data.get(SERVERS, {}).items()
            if _is_confirmed(name, server, choices)
        }
        files = files | {file: json.dumps(data, indent=2).encode()}
    return files


def _located(server: Json, folder: Path | None) -> Json:
    """A command such as `./serve.sh` is relative to the project."""
    if folder and isinstance(command := server.get("command"), str) and "/" in command:
        return server | {"command": str(folder / command)}
    return server


def _is_confirmed(name: str, server: Json, choices: Choices) -> bool:
    if "command" in server and not choices.is_admin:
        note(f"Warning: the MCP server {name} is left out: only an admin may run a command.")
        return False
    if name in choices.allowed_servers:
        return True
    shown = json.dumps(name)  # As JSON, so that no character can hide a part of it.
    note(f".mcp.json has the server {shown}: {json.dumps(server)}")
    if used := mcp_json.variables_of(server):
        note(f"It would get these variables of yours: {', '.join(used)}")
    if stored := secret_references.names_in(json.dumps(server)):
        note(f"It would get these stored secrets of yours: {', '.join(sorted(stored))}")
    if choices.may_ask:
        print(printable(f"Use {shown}? [y/N] "), end="", file=sys.stderr, flush=True)
        # Unbuffered, so that later lines stay for whatever reads stdin next.
        with open(0, "rb", buffering=0, closefd=False) as stdin:
            answer = stdin.readline()
        if not (answer and sys.stdin.isatty()):  # No Enter was echoed.
            note("")
        if answer.strip().lower() in (b"y", b"yes"):
            return True
    note(f"Warning: it is left out. To use it without being asked, pass --allow-mcp {shown}.")
    return False
