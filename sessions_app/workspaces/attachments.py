"""A session's files: adding, copying to a descendant, and removing."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

from django.utils.encoding import force_str

from files import blobs, kinds
from files.models import File
from omnigent.core.errors import Invalid, NotFound
from omnigent.core.text import Json, clean
from sessions_app import wire
from sessions_app.agents.spec import AgentSpec
from sessions_app.lifecycle import purging, transcript
from sessions_app.lifecycle.leases import Lease
from sessions_app.lifecycle.transactions import locked
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Session
from sessions_app.usage import quotas
from sessions_app.wire import events

MAX_COPIES = 20
MAX_COPIED_BYTES = 256 * kinds.MIB


class Upload(NamedTuple):
    name: str
    declared_type: str | None
    size: int
    data: IO[Any]

    @classmethod
    def of(cls, part: Any) -> "Upload":
        """From a file of a form. Django has split the charset off its Content-Type."""
        charset = force_str(part.charset or "", errors="ignore")
        return cls(part.name, f"{part.content_type}; charset={charset}", part.size, part)


@contextmanager
def stored(agent: AgentSpec, upload: Upload) -> Iterator[File]:
    """Store the bytes of a file for this agent, and yield its row, which is for `add` to save.

    Raises `UnsupportedType` or `TooLarge`. If the block raises, the bytes are removed again.
    """
    name = clean(upload.name)
    content_type = kinds.content_type_of(name, upload.declared_type)
    has_workspace = any(each.os_env for each in (agent, *agent.descendants()))
    if kinds.is_unknown(name, content_type) and not has_workspace:
        if kinds.looks_like_text(upload.data.read(kinds.HEAD_BYTES)):
            content_type = "text/plain"
        upload.data.seek(0)
    charset = kinds.charset_of(upload.declared_type)
    kinds.check(name, content_type, upload.size, any_type=has_workspace)
    with blobs.saved(upload.data) as key:
        yield File(
            name=name, content_type=content_type, charset=charset, size=upload.size, blob=key
        )


def upload(
    session: Session, name: str, declared_type: str | None, size: int, data: IO[Any]
) -> File:
    given = Upload(name, declared_type, size, data)
    with stored(session.spec(), given) as file, locked(session.root_id) as tree:
        add(tree, tree.session(session.id), file)
    return file


def produce(lease: Lease, name: str, content: bytes) -> File:
    """Store a file that the agent made for its user."""
    content_type = kinds.content_type_of(name, None)
    kinds.check(name, content_type, len(content), any_type=True)
    file = File(name=name, content_type=content_type, size=len(content), produced=True)
    with blobs.saved(io.BytesIO(content)) as file.blob, lease.tx() as tree:
        add(tree, lease.session, file)
        tree.emit(lease.session, events.OutputFileDone(file.id, name, content_type))
    return file


def add(tree: Tree, session: Session, file: File) -> None:
    session.require_visible()
    quotas.require_storage(session.owner_id, file)
    file.session_id = session.id
    file.save(force_insert=True)
    resource = wire.file_object(file)
    transcript.add_resource_event(
        tree, session, "session.resource.created", "file", file.id, resource
    )
    tree.emit(session, events.ResourceCreated(resource=resource))


def find_for_copy(source: Session, file_ids: Sequence[str]) -> list[File]:
    """Return the files, or raise if they cannot all be copied in one transaction."""
    if len(set(file_ids)) != len(file_ids):
        raise Invalid("file_ids names a file twice.")
    if len(file_ids) > MAX_COPIES:
        raise Invalid(f"file_ids names {len(file_ids)} files; the limit is {MAX_COPIES}.")
    found = File.objects.filter(session=source).in_bulk(file_ids)
    if missing := [file_id for file_id in file_ids if file_id not in found]:
        raise NotFound(f"File {missing[0]} not found in session {source.id}.")
    if sum(file.size for file in found.values()) > MAX_COPIED_BYTES:
        raise Invalid(f"The files have more than {MAX_COPIED_BYTES // kinds.MIB} MiB together.")
    return [found[file_id] for file_id in file_ids]


def copy(tree: Tree, files: Sequence[File], destination: Session) -> list[File]:
    copies = [file.copy_for(destination.id) for file in files]
    for file in copies:
        add(tree, destination, file)
    return copies


def block(file: File) -> Json:
    """Return the content block that attaches a file to a message."""
    type_ = "input_image" if file.content_type.startswith("image/") else "input_file"
    return {"type": type_, "file_id": file.id, "filename": file.name}


def blocks_of(session: Session, file_ids: Sequence[str]) -> list[Json]:
    """Return the blocks that attach files which the session already has."""
    files = File.objects.filter(session=session).in_bulk(file_ids) if file_ids else {}
    if missing := set(file_ids).difference(files):
        raise Invalid(f"This session has no file {min(missing)}. Upload it first.")
    return [block(files[file_id]) for file_id in file_ids]


def remove(tree: Tree, session: Session, file: File) -> None:
    File.objects.filter(id=file.id).delete()
    transcript.add_resource_event(tree, session, "session.resource.deleted", "file", file.id, None)
    tree.emit(
        session,
        events.ResourceDeleted(resource_id=file.id, resource_type="file", session_id=session.id),
    )
    tree.after_commit(lambda: purging.release_bytes([file.blob]))
