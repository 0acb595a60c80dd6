"""Tools with which an agent reads other agents' files, and runs agents that it wrote."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import PurePosixPath
from typing import Annotated, Any, get_args

from pydantic import Field

from files.workspace import disk
from files.workspace.access import Workspace
from omnigent.core.errors import Forbidden, Invalid, NotFound
from omnigent.core.text import Json, clean
from runners.tools import children
from runners.tools.base import Effect, Tool, Use, tool
from runners.tools.workspace import workspace_for
from runners.work import Work
from sessions_app import access, catalog
from sessions_app.agents import archive
from sessions_app.agents.spec import AgentSpec, Effort, Sharing

ConfigPath = Annotated[
    str | None,
    Field(description="Instead of agent_id: an agent's file or folder in the workspace."),
]


def offer(work: Work) -> Iterator[Tool]:
    if work.spec.os_env and not work.session.is_subtask:
        yield sys_agent_download
        if work.spec.spawn:
            yield sys_session_create  # In place of the one that knows only stored agents.


@tool(Effect.OUTSIDE)
def sys_agent_download(use: Use, session_id: str, dest_filename: str | None = None) -> Json:
    """Save the files of a session's agent to the workspace as a tar.gz, with its keys masked."""
    session = access.reachable_from(use.session).filter(id=session_id).first()
    if session is None:
        return {"error": "session_not_found", "session_id": session_id}
    access.require_use(session)
    agent, workspace = session.agent, workspace_for(use.work)
    path = dest_filename or f"{agent.name}.tar.gz"
    bundle = archive.pack(catalog.masked_files(agent))
    disk.write(workspace, path, bundle)
    saved = {"path": str(workspace.resolve(path)), "bytes_written": len(bundle)}
    return saved | {"agent_id": agent.id, "name": agent.name, "version": agent.version}


@tool(Effect.OUTSIDE)
def sys_session_create(
    use: Use,
    agent_id: str | None = None,
    config_path: ConfigPath = None,
    title: children.Title | None = None,
    message: str | None = None,
    model: children.Model | None = None,
    reasoning_effort: Effort | None = None,
) -> Any:
    """Make a child session that runs a stored agent, or one that you wrote. With `message` it
    starts at once, and its result wakes you. Continue it with sys_session_send."""
    if bool(agent_id) == bool(config_path):
        raise Invalid("sys_session_create requires either agent_id or config_path, and not both")
    if config_path:
        upload = catalog.Upload(_agent_files(workspace_for(use.work), config_path), trusted=False)
        _require_no_wider_sharing(upload.loaded.spec, use.work.spec)
        agent = catalog.register(use.session.owner, upload)
    else:
        try:
            agent = access.agent_in(use.session, str(agent_id))
        except NotFound:
            return {"error": "agent_not_found", "agent_id": agent_id}
    with use.work.lease.tx() as use.tree:
        return children.create_child(use, agent, title, message, model, reasoning_effort)


def _require_no_wider_sharing(written: AgentSpec, author: AgentSpec) -> None:
    """Sharing in the owner's name is for a person to allow."""
    rank = get_args(Sharing).index
    for agent in (written, *written.descendants()):
        if rank(agent.sharing) > rank(author.sharing):
            raise Forbidden(
                f"{agent.name}: agent_session_sharing cannot be more than yours, {author.sharing}"
            )


def _agent_files(workspace: Workspace, path: str) -> catalog.Files:
    """What `archive.read_path` gives, of the files that the agent itself may read."""
    named = disk.entry(workspace, path)
    file = PurePosixPath(named.path)
    if named.is_folder:
        return _folder(workspace, named.path)

    def beside(names: set[str]) -> catalog.Files:
        files = {}
        for name in names:
            with suppress(NotFound, Invalid, Forbidden):  # Then the text is the prompt itself.
                files[name] = disk.read(workspace, str(workspace.root / file.parent / name))
            archive.check_totals(len(files), sum(map(len, files.values())))
        return files

    folder = partial(_folder, workspace, str(file.parent))
    return archive.starting_at(file.name, disk.read(workspace, path), folder, beside)


def _folder(workspace: Workspace, top: str) -> catalog.Files:
    files, size = {}, 0
    for each in disk.walk(workspace, lambda each: each.name in disk.GENERATED, top):
        if each.is_file:
            content = disk.read(workspace, str(workspace.root / each.path))
            files[clean(os.path.relpath(each.path, top))] = content
            archive.check_totals(len(files), size := size + len(content))
    return files
