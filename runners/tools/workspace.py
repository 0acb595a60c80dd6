"""The file and shell tools of an agent with `os_env`."""

import io
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any

from pydantic import BaseModel, Field

from files import text
from files.workspace import disk, shell
from omnigent.core.errors import Invalid
from omnigent.core.text import Json
from runners.tools.base import Effect, Invocation, Tool, ToolFailure, tool
from runners.tools.runtime.programs import workspace_for
from runners.turn_context import TurnContext
from sessions_app.agents.signatures import InvalidArguments
from sessions_app.wire import events
from sessions_app.workspaces import tool_images

MAX_SHELL_SECONDS = 86400


class Edit(BaseModel, defer_build=True):
    oldText: str  # noqa: N815
    newText: str  # noqa: N815


def offer(ctx: TurnContext) -> Iterator[Tool]:
    if os_env := ctx.spec.os_env:
        yield from (each for each in _TOOLS if each.name.removeprefix("sys_os_") in os_env.tools)


@tool(Effect.NONE)
def sys_os_read(
    inv: Invocation,
    path: str,
    offset: Annotated[int, Field(ge=0, description="The first line, counted from 1.")] = 1,
    limit: Annotated[int, Field(ge=1, le=1_000_000, description="How many lines.")] = 2000,
) -> Json:
    """Read a text file or an image of the workspace."""
    workspace, offset = workspace_for(inv.ctx), max(offset, 1)
    content = disk.read(workspace, path)
    if image_type := _image_type(content):
        marker = tool_images.store(inv.ctx.lease, image_type, content)
        return {"path": str(workspace.resolve(path)), "content_type": image_type, "content": marker}
    decoded, encoding = text.decode(content)
    if "\0" in decoded:
        raise Invalid(f"{path} is not UTF-8 text; examine it with sys_os_shell")
    total = decoded.count("\n") + (decoded[-1:] not in "\n")
    shown = list(
        islice(io.StringIO(decoded, "\n"), min(offset - 1, total), min(offset - 1 + limit, total))
    )
    return {
        "path": str(workspace.resolve(path)),
        "encoding": encoding,
        "offset": offset,
        "limit": limit,
        "returned_lines": len(shown),
        "total_lines": total,
        "truncated": offset - 1 + limit < total,
        "content": "".join(shown),
    }


def _image_type(content: bytes) -> str | None:
    from PIL import Image  # Slow to import.

    try:
        image = Image.open(io.BytesIO(content), formats=("PNG", "JPEG", "GIF", "WEBP"))
    except (OSError, ValueError, Image.DecompressionBombError):
        return None
    return "image/jpeg" if image.format == "MPO" else Image.MIME[str(image.format)]


@tool(Effect.OUTSIDE)
def sys_os_write(inv: Invocation, path: str, content: str) -> Json:
    """Create or replace a file of the workspace, and any folders that lead to it."""
    workspace, data = workspace_for(inv.ctx), content.encode()
    created = disk.write(workspace, path, data)
    return {"path": str(workspace.resolve(path)), "bytes_written": len(data), "created": created}


@tool(Effect.OUTSIDE, example={"oldText": "<text to find>", "newText": "<its replacement>"})
def sys_os_edit(
    inv: Invocation,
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
        raise InvalidArguments("give either oldText with newText, or edits")
    workspace = workspace_for(inv.ctx)
    size = disk.edit(workspace, path, pairs)
    return {"path": str(workspace.resolve(path)), "replacements": len(pairs), "bytes_written": size}


@tool(Effect.OUTSIDE)
def sys_os_shell(
    inv: Invocation,
    command: str,
    timeout: Annotated[float, Field(gt=0, le=MAX_SHELL_SECONDS, description="Seconds.")] = 120,
) -> Json:
    """Run a shell command in the workspace, with no input. Only the workspace's files last from one
    call to the next: not /tmp, variables, the current folder or background processes."""
    result = shell.run(workspace_for(inv.ctx), command, timeout, inv.ctx.abort)
    if result["exit_code"] != 0:
        raise ToolFailure(result)
    return result


def _workspace_tool(plain: Tool) -> Tool:
    """Makes a tool report errors as JSON, and emit an event if it may have changed files."""

    def run(inv: Invocation, arguments: Json) -> Any:
        if plain.effect is Effect.OUTSIDE:
            event, session = events.WorkspaceChanged(inv.session.id), inv.session
            inv.changes.append(lambda tree: tree.emit(session, event))
        return plain.run(inv, arguments)

    return plain.replace(run=run).failing_as_json()


_TOOLS = [_workspace_tool(each) for each in (sys_os_read, sys_os_write, sys_os_edit, sys_os_shell)]
