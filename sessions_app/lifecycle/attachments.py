"""A session's files: adding, copying to a descendant, and removing."""

import io
from collections.abc import Sequence
from typing import IO, Any

from files import blobs, kinds
from files.models import File
from omnigent.core.errors import Invalid, NotFound
from omnigent.core.text import Json, clean
from sessions_app import wire
from sessions_app.lifecycle import transcript
from sessions_app.lifecycle.leases import Lease
from sessions_app.lifecycle.tree import Tree, locked
from sessions_app.models import Session

MAX_COPIES = 20
MAX_COPIED_BYTES = 256 * kinds.MIB


def upload(
    session: Session, name: str, declared_type: str | None, size: int, data: IO[Any]
) -> File:
    """Raises `UnsupportedType` or `TooLarge`, and then stores nothing."""
    name = clean(name)
    content_type = kinds.content_type_of(name, declared_type)
    team = (spec := session.spec(), *spec.descendants())
    kinds.check(name, content_type, size, any_type=any(agent.os_env for agent in team))
    with blobs.saved(data) as key, locked(session.root_id) as tree:
        file = File(name=name, content_type=content_type, size=size, blob=key)
        add(tree, tree.session(session.id), file)
    return file


def produce(lease: Lease, name: str, content: bytes) -> File:
    """Store a file that the agent made for its user."""
    content_type = kinds.content_type_of(name, None)
    kinds.check(name, content_type, len(content), any_type=True)
    file = File(name=name, content_type=content_type, size=len(content), produced=True)
    with blobs.saved(io.BytesIO(content)) as file.blob, lease.tx() as tree:
        add(tree, lease.session, file)
        facts = {"file_id": file.id, "filename": name, "content_type": content_type}
        tree.emit(lease.session, "response.output_file.done", **facts)
    return file


def add(tree: Tree, session: Session, file: File) -> None:
    file.session_id = session.id
    file.save(force_insert=True)
    resource = wire.file_object(file)
    transcript.mark(tree, session, "session.resource.created", "file", file.id, resource)
    tree.emit(session, "session.resource.created", resource=resource)


def to_copy(source: Session, file_ids: Sequence[str]) -> list[File]:
    """The named files, if all of them can be copied in one go."""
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
    """The part of a message that attaches a file."""
    type_ = "input_image" if file.content_type.startswith("image/") else "input_file"
    return {"type": type_, "file_id": file.id, "filename": file.name}


def remove(tree: Tree, session: Session, file: File) -> None:
    File.objects.filter(id=file.id).delete()
    transcript.mark(tree, session, "session.resource.deleted", "file", file.id, None)
    tree.emit(
        session,
        "session.resource.deleted",
        resource_id=file.id,
        resource_type="file",
        session_id=session.id,
    )
    tree.after_commit(lambda: blobs.release([file.blob]))
