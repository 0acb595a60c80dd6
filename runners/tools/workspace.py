"""The file and shell tools of an agent with `os_env`."""

import io
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any

from pydantic import BaseModel, Field

from files.workspace import disk, shell
from files.workspace.access import Access, Workspace
from omnigent.core.db import release_connection
from omnigent.core.errors import Invalid
from omnigent.core.text import Json
from runners.tools import bundles
from runners.tools.base import Effect, Tool, Use, tool
from runners.work import Work
from sessions_app.agents.spec import OsEnv
from sessions_app.workspaces import workspace_of

MAX_SHELL_SECONDS = 86400


class Edit(BaseModel, defer_build=True):
    oldText: str  # noqa: N815
    newText: str  # noqa: N815


def offer(work: Work) -> Iterator[Tool]:
    if work.spec.os_env:
        yield from _TOOLS


def workspace_for(work: Work, otherwise: OsEnv | None = None) -> Workspace:
    """Looked up for each call, so that a policy added meanwhile binds the next one."""
    workspace = workspace_of(work.session, work.spec.os_env or otherwise or OsEnv())
    skills = bundles.skill_folders(work, workspace.tree).values()
    release_connection()
    return workspace.granting(skills, Access.READ)


@tool(Effect.NONE)
def sys_os_read(
    use: Use,
    path: str,
    offset: Annotated[int, Field(ge=0, description="The first line, counted from 1.")] = 1,
    limit: Annotated[int, Field(ge=1, le=1_000_000, description="How many lines.")] = 2000,
) -> Json:
    """Read a text file of the workspace."""
    workspace, offset = workspace_for(use.work), max(offset, 1)
    content = disk.read(workspace, path)
    if b"\0" in content:
        raise Invalid(f"{path} is not UTF-8 text; examine it with sys_os_shell")
    total = content.count(b"\n") + (content[-1:] not in b"\n")
    shown = list(
        islice(io.BytesIO(content), min(offset - 1, total), min(offset - 1 + limit, total))
    )
    return {
        "path": str(workspace.resolve(path)),
        "encoding": "utf-8",
        "offset": offset,
        "limit": limit,
        "returned_lines": len(shown),
        "total_lines": total,
        "truncated": offset - 1 + limit < total,
        "content": b"".join(shown).decode("utf-8-sig", "replace"),
    }


@tool(Effect.OUTSIDE)
def sys_os_write(use: Use, path: str, content: str) -> Json:
    """Create or replace a file of the workspace, and any folders that lead to it."""
    workspace, data = workspace_for(use.work), content.encode()
    created = disk.write(workspace, path, data)
    return {"path": str(workspace.resolve(path)), "bytes_written": len(data), "created": created}


@tool(Effect.OUTSIDE)
def sys_os_edit(
    use: Use,
    path: str,
    oldText: str | None = None,  # noqa: N803
    newText: str | None = None,  # noqa: N803
    edits: list[Edit] | None = None,
) -> Json:
    """Replace text in a file: oldText by newText, or several `edits` in order. Each oldText must
    occur exactly once, or nothing is changed."""
    if edits and not oldText:
        pairs = [(edit.oldText, edit.newText) for edit in edits]
    elif not edits and oldText is not None and newText is not None:
        pairs = [(oldText, newText)]
    else:
        raise Invalid("give either oldText with newText, or edits")
    workspace = workspace_for(use.work)
    size = disk.edit(workspace, path, pairs)
    return {"path": str(workspace.resolve(path)), "replacements": len(pairs), "bytes_written": size}


@tool(Effect.OUTSIDE)
def sys_os_shell(
    use: Use,
    command: str,
    timeout: Annotated[float, Field(gt=0, le=MAX_SHELL_SECONDS, description="Seconds.")] = 120,
) -> Json:
    """Run a shell command in the workspace, with no input. Only the workspace's files last from one
    call to the next: not /tmp, variables, the current folder or background processes."""
    return shell.run(workspace_for(use.work), command, timeout, use.work.abort)


def _reporting(plain: Tool) -> Tool:
    """It fails as JSON, and tells the stream if it may have changed files."""

    def run(use: Use, arguments: Json) -> Any:
        if plain.effect is Effect.OUTSIDE:
            event, session = "session.changed_files.invalidated", use.session
            use.changes.append(lambda tree: tree.emit(session, event, session_id=session.id))
        return plain.run(use, arguments)

    return plain.but(run=run).failing_as_json()


_TOOLS = [_reporting(each) for each in (sys_os_read, sys_os_write, sys_os_edit, sys_os_shell)]
