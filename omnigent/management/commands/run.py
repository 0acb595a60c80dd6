"""`run`: one prompt to a team, from the terminal."""

import json
import os
import sys
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError, CommandParser

from omnigent import hosting
from omnigent.core.errors import Invalid, NotFound, Refusal
from omnigent.core.text import Json, clean
from omnigent.management import base
from omnigent.terminal.connection import Connection
from omnigent.terminal.team import Team, printable
from omnigent.terminal.watching import watch
from sessions_app import content
from sessions_app.agents import archive, variables


class Command(base.Command):
    help = (
        "Give an agent a prompt, and print its final answer. Its team shows on stderr, and Ctrl-C "
        "stops it. A server that is running does the work, with its own API keys; else this does."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("agent", metavar="AGENT", help="an installed name, a YAML file or a bundle's folder")
        add("prompt", metavar="PROMPT", help="the first message, in quotes")
        add(
            "--file",
            metavar="F",
            dest="files",
            type=Path,
            action="append",
            default=[],
            help="attach a file; may be repeated",
        )
        add("--workspace", metavar="DIR", type=Path, help="the folder that the team works in")
        add("--json", dest="as_json", action="store_true", help="print the outcome as JSON")

    def handle(
        self,
        *,
        agent: str,
        prompt: str,
        files: list[Path],
        workspace: Path | None,
        as_json: bool,
        **_: Any,
    ) -> None:
        if missing := [path for path in files if not path.is_file()]:
            cause = "a folder goes in --workspace" if missing[0].is_dir() else "no such file"
            raise Invalid(f"--file {missing[0]}: {cause}.")
        if workspace and not workspace.is_dir():
            raise Invalid(f"--workspace {workspace}: no such folder.")
        fields = {"workspace": str(workspace.resolve())} if workspace else {}
        with Connection() as server:
            found = self._find(server, agent)
            session_id = server.call(
                "POST", "/v1/sessions", json={"agent_id": found["id"], **fields}
            )["id"]
            path, team = f"/v1/sessions/{session_id}", Team(session_id, found["name"])
            _send(server, path, prompt, files)
            try:
                if server.borrowed:
                    page = f"{settings.PUBLIC_URL or server.borrowed}/sessions/{session_id}"
                    self.stderr.write(f"In the browser: {page}", str)
                watch(server, team)
            except KeyboardInterrupt:
                server.call("POST", f"{path}/events", json={"type": "stop_session"})
                team.root.become("cancelled")
            snapshot = server.call("GET", path, params={"include_items": False})

        root = team.root
        hosting.exit_soon(int(root.state != "completed"))
        if as_json:
            usage = {key: snapshot[key] for key in ("usage_by_model", "total_cost_usd")}
            self.stdout.write(json.dumps(root.as_json() | usage, indent=2))
        elif root.state == "completed":
            answer = root.answer or ""
            self.stdout.write(printable(answer) if sys.stdout.isatty() else answer)
        self.stdout.flush()
        if root.state != "completed":
            raise CommandError(_cause(root.error, server) if root.error else "Cancelled.")

    def _find(self, server: Connection, name: str) -> Json:
        installed = server.call("GET", "/v1/agents", params={"limit": 1000})["data"]
        for agent in installed:
            if agent["name"] == name:
                return agent
        if not Path(name).exists():
            names = ", ".join(agent["name"] for agent in installed)
            raise NotFound(f"{name} is no file, folder or installed agent. Installed: {names}.")
        bundle = archive.pack(variables.expand(archive.read_path(Path(name)), os.environ))
        agent = server.call("POST", "/v1/agents", files={"bundle": bundle})
        for warning in agent["warnings"]:
            self.stderr.write(f"Warning: {warning}")
        return agent


def _cause(error: Json, server: Connection) -> str:
    message = printable(error["message"])
    if server.borrowed and error["code"] == "harness_not_configured":
        message += (
            f"\nThis ran on the server at {server.borrowed}, which does not see this terminal's "
            "variables. To set one, start the server again with it."
        )
    return message


def _send(server: Connection, path: str, prompt: str, files: list[Path]) -> None:
    """Attach the files and post the prompt. A refusal leaves no session behind."""
    message = content.user_message(clean(prompt))
    try:
        for file in files:
            with file.open("rb") as data:
                stored = server.call(
                    "POST", f"{path}/resources/files", files={"file": (clean(file.name), data)}
                )
            message["content"].append(
                {"type": "input_file", "file_id": stored["id"], "filename": stored["name"]}
            )
        reply = server.call(
            "POST",
            f"{path}/events",
            json={"type": "message", "data": message},
            headers={"Prefer": "respond-async"},
        )
    except Refusal:
        server.call("DELETE", path)
        raise
    if reply.get("denied"):
        raise Invalid(f"Denied by policy: {reply['reason']}")
