"""Finding the agent and the session that the user named."""

import os
import re
import sys
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from omnigent.client import local_agents
from omnigent.client.connection import Connection, session_path
from omnigent.client.display import note
from omnigent.core.errors import Invalid, NotFound
from omnigent.core.text import Json, clean
from sessions_app.agents import archive


def find_agent(server: Connection, name: str, options: Namespace | None = None) -> Json:
    """An installed name comes first, then a path, then the name of an upload, then an id.

    A Claude Code project also has `project_folder`. Without `options`, the user is asked nothing.
    """
    name_or_id, installed = clean(name), list(server.rows("/v1/agents"))
    for agent in installed:
        if name_or_id in (agent["name"], agent["id"]):
            return agent
    if os.path.exists(name):  # noqa: PTH110 - Path.exists raises if the name is too long.
        return _upload(server, Path(name), options)
    uploads = server.rows("/v1/agents", scope="user")
    if matches := [agent for agent in uploads if name_or_id in (agent["name"], agent["id"])]:
        return max(matches, key=lambda agent: agent["updated_at"] or agent["created_at"])
    names = ", ".join(agent["name"] for agent in installed)
    raise NotFound(f"{name_or_id} is not a file, folder or agent. Installed: {names}.")


def _upload(server: Connection, path: Path, options: Namespace | None) -> Json:
    choices = local_agents.Choices(
        allow_network=bool(options and options.allow_network),
        allowed_servers=options.allow_mcp if options else (),
        may_ask=options is not None and _may_ask(options),
        is_admin=server.call("GET", "/v1/me")["is_admin"],
    )
    files, folder = local_agents.read(path, choices)
    agent = server.call("POST", "/v1/agents", files={"bundle": archive.pack(files)})
    for warning in agent["warnings"]:
        note(f"Warning: {warning}")
    return agent | {"project_folder": folder}


def _may_ask(options: Namespace) -> bool:
    """Piped text that is meant for the agent must not be taken as an answer."""
    return sys.stdin.isatty() or getattr(options, "prompt", "-") != "-"


def project_workspace(server: Connection, agent: Json) -> Json:
    """The field of a new session that makes a Claude Code project's folder its workspace."""
    if (folder := agent.get("project_folder")) is None:
        return {}
    if server.is_on_this_machine and server.call("GET", "/v1/me")["is_admin"]:
        return {"workspace": _server_folder(server, folder, "--workspace")}
    note(
        f"Warning: the team starts in an empty workspace, because {server.url} cannot work in "
        f"{folder} for you. To run it on this machine, add --workspace and that folder."
    )
    return {}


def last_used_agent(server: Connection) -> Json:
    """The agent of the user's latest session that they can start again, or else the demo."""
    for session in _latest_sessions(server, limit=10):
        if "external_session_id" not in session:
            with suppress(NotFound):
                return server.call("GET", f"/v1/agents/{quote(session['agent_id'])}")
    return find_agent(server, "demo")


def find_session(server: Connection, id_or_page: str) -> Json:
    session_id = clean(id_or_page).strip().rpartition("/sessions/")[2].partition("/")[0]
    if session_id.strip("."):
        with suppress(NotFound):
            return server.call("GET", session_path(session_id), params={"include_items": False})
    raise NotFound(f"You can see no session {session_id!r}. `omnigent sessions` lists yours.")


def session_to_continue(server: Connection, agent: Json | None, options: Namespace) -> Json | None:
    """The session that `--session` or `--continue` names."""
    if options.session is not None:
        session = find_session(server, options.session)
    elif options.latest:
        found = _latest_sessions(
            server, limit=1, **({"agent_name": agent["name"]} if agent else {})
        )
        if not found:
            whose = f" with {agent['name']}" if agent else ""
            raise NotFound(f"You have no session{whose} to continue. Leave out --continue.")
        session = found[0]
    else:
        return None
    if agent and agent["name"] != session["agent_name"]:
        raise Invalid(f"That session runs {session['agent_name']}, not {agent['name']}.")
    if agent and agent["id"] != session["agent_id"]:
        note(f"Warning: the session began with other files for {agent['name']}, and keeps them.")
    return session


def _latest_sessions(server: Connection, **filters: str | int) -> list[Json]:
    params = {"visibility": "mine", "sort_by": "updated_at", **filters}
    return server.call("GET", "/v1/sessions", params=params)["data"]


def workspace_fields(server: Connection, options: Namespace) -> Json:
    """The fields of a new session that `--workspace` or `--repository` sets."""
    if (url := options.repository) is not None:
        if not re.match(r"[^/]*:", url):
            url = _server_folder(server, Path(url), "--repository")
        return clean({"repository": {"url": url, "ref": options.ref, "secret": options.secret}})
    if options.ref or options.secret:
        raise Invalid("--ref and --secret need --repository.")
    if options.workspace is None:
        return {}
    return {"workspace": _server_folder(server, options.workspace, "--workspace")}


def _server_folder(server: Connection, folder: Path, option: str) -> str:
    if server.is_remote and folder.is_absolute():  # Even on loopback, it may be in a container.
        return clean(str(folder))
    if not server.is_on_this_machine:
        raise Invalid(f"{option} {folder}: give a full path on the server at {server.url}.")
    if not folder.is_dir():
        raise Invalid(f"{option} {folder}: no such folder.")
    return clean(str(folder.resolve()))
