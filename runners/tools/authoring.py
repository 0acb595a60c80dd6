"""Tools that download an agent's files, and run an agent that the model wrote."""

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
from runners.tools.base import Effect, Invocation, Tool, tool
from runners.tools.runtime.programs import workspace_for
from runners.turn_context import TurnContext
from sessions_app import catalog
from sessions_app.accounts import access
from sessions_app.agents import archive
from sessions_app.agents.signatures import InvalidArguments
from sessions_app.agents.spec import AgentSpec, Effort, Sharing

ConfigPath = Annotated[
    str | None,
    Field(description="Instead of agent_id: an agent's file or folder in the workspace."),
]


def offer(ctx: TurnContext) -> Iterator[Tool]:
    if ctx.spec.os_env and not ctx.session.is_subtask:
        yield sys_agent_download
        if ctx.spec.spawn:
            yield sys_session_create  # Replaces the version that only takes a stored agent.


@tool(Effect.OUTSIDE)
def sys_agent_download(inv: Invocation, session_id: str, dest_filename: str | None = None) -> Json:
    """Save the files of a session's agent to the workspace as a tar.gz, with its keys masked."""
    session = inv.find_session(session_id)
    access.require_agent_access(session)
    agent, workspace = session.agent, workspace_for(inv.ctx)
    path = dest_filename or f"{agent.name}.tar.gz"
    bundle = archive.pack(catalog.masked_files(agent))
    disk.write(workspace, path, bundle)
    saved = {"path": str(workspace.resolve(path)), "bytes_written": len(bundle)}
    return saved | {"agent_id": agent.id, "name": agent.name, "version": agent.version}


@tool(Effect.OUTSIDE, example={"agent_id": "<agent_id>", "message": "<the task>"})
def sys_session_create(
    inv: Invocation,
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
        raise InvalidArguments(
            "sys_session_create requires either agent_id or config_path, and not both"
        )
    if config_path:
        upload = catalog.Upload(_agent_files(workspace_for(inv.ctx), config_path), trusted=False)
        _require_no_wider_rights(upload.loaded.spec, inv.ctx.spec)
        agent = catalog.register(inv.session.owner, upload)
    else:
        agent = children.stored_agent(inv, str(agent_id))
    with inv.ctx.lease.tx() as inv.tree:
        return children.create_child(inv, agent, title, message, model, reasoning_effort)


def _require_no_wider_rights(written: AgentSpec, author: AgentSpec) -> None:
    """A model must not give an agent more rights than a person gave the model."""
    rank = get_args(Sharing).index
    for agent in (written, *written.descendants()):
        if rank(agent.sharing) > rank(author.sharing):
            raise Forbidden(
                f"{agent.name}: agent_session_sharing cannot be more than yours, {author.sharing}"
            )
        if agent.scheduled_tasks and not author.scheduled_tasks:
            raise Forbidden(f"{agent.name}: it cannot have scheduled_tasks, because you do not")


def _agent_files(workspace: Workspace, path: str) -> catalog.Files:
    """Like `archive.read_path`, but limited to the files that the agent may read."""
    named = disk.entry(workspace, path)
    file = PurePosixPath(named.path)
    if named.is_folder:
        return _folder(workspace, named.path)

    def read_siblings(names: set[str]) -> catalog.Files:
        files = {}
        for name in names:
            with suppress(NotFound, Invalid, Forbidden):  # Then the text is the prompt itself.
                files[name] = disk.read(workspace, str(workspace.root / file.parent / name))
            archive.check_totals(len(files), sum(map(len, files.values())))
        return files

    folder = partial(_folder, workspace, str(file.parent))
    return archive.files_for(file.name, disk.read(workspace, path), folder, read_siblings)


def _folder(workspace: Workspace, top: str) -> catalog.Files:
    files, size = {}, 0
    for each in disk.walk(workspace, lambda each: each.name in disk.GENERATED, top):
        if each.is_file:
            content = disk.read(workspace, str(workspace.root / each.path))
            files[clean(os.path.relpath(each.path, top))] = content
            archive.check_totals(len(files), size := size + len(content))
    return files
