"""Tools for a session's files: what people attached, and what the agent hands them."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from files import kinds
from files.workspace import disk
from omnigent.core.errors import NotFound, UnsupportedType
from omnigent.core.text import Json
from runners.tools.base import Effect, Invocation, Tool, tool
from runners.tools.runtime.programs import workspace_for
from runners.turn_context import TurnContext
from sessions_app import wire
from sessions_app.workspaces import attachments
from sessions_app.workspaces.folders import attachment_path


def offer(ctx: TurnContext) -> Iterator[Tool]:
    return (each for each in _TOOLS if each.name in ctx.spec.builtins)


@tool(Effect.OUTSIDE)
def upload_file(inv: Invocation, path: str) -> Json:
    """Hand a file of the workspace to the user, who can then download it."""
    content = disk.read(workspace_for(inv.ctx), path)
    name = path.rstrip("/").rpartition("/")[2]
    file = attachments.produce(inv.ctx.lease, name, content)
    return {"file_id": file.id, "filename": file.name}


@tool(Effect.NONE)
def list_files(
    inv: Invocation,
    limit: Annotated[int, Field(ge=1, le=1000)] = 20,
    after: Annotated[str | None, Field(description="The last id of the page before.")] = None,
) -> Json:
    """List this session's attached and uploaded files, newest first."""
    files = inv.session.files.filter(from_tool=False).order_by("-id")
    found = list((files.filter(id__lt=after) if after else files)[: limit + 1])
    return wire.list_object([wire.file_object(file) for file in found[:limit]], len(found) > limit)


@tool(Effect.NONE)
def download_file(inv: Invocation, file_id: str) -> str:
    """Read one of this session's files as text."""
    file = inv.session.files.filter(id=file_id).first()
    if file is None:
        raise NotFound(f"File {file_id} not found in this session.")
    if kinds.kind_of(file.content_type) is not kinds.Kind.TEXT:
        placed = inv.ctx.spec.os_env and not file.produced
        advice = f" It is in the workspace at {attachment_path(file)}." if placed else ""
        raise UnsupportedType(f"{file.name} is {file.content_type}, not text.{advice}")
    return file.read_text()


_TOOLS = [each.failing_as_json() for each in (upload_file, list_files, download_file)]
