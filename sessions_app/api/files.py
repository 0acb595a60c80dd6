"""Routes for a session's files."""

from typing import Literal

from django.http import FileResponse
from rest_framework import serializers

from files import blobs
from files.models import File
from omnigent.core.db import release_connection
from omnigent.core.errors import Forbidden, NotFound
from omnigent.core.text import Json
from sessions_app import wire
from sessions_app.accounts import access
from sessions_app.accounts.access import Level
from sessions_app.api.paging import PageQuery, each, page
from sessions_app.api.parsing import InputSerializer, Text
from sessions_app.api.routing import SESSION, ApiRequest, Router
from sessions_app.lifecycle.transactions import locked
from sessions_app.models import Session
from sessions_app.wire import answers
from sessions_app.wire.answers import Answer, Deleted, Page
from sessions_app.workspaces import attachments

router = Router("Files")

FILES = f"{SESSION}/resources/files"


class FileForm(InputSerializer):
    file = serializers.FileField(allow_empty_file=True)


class Copy(InputSerializer):
    source_session_id = Text()
    file_ids = serializers.ListField(child=Text(), min_length=1)


class FileCopy(Answer):
    new_id: str
    filename: str
    content_type: str


class CopiedFiles(Answer):
    object: Literal["session.files.copied"]
    session_id: str
    mapping: dict[str, FileCopy]


def _file(session: Session, file_id: str) -> File:
    if file := session.files.filter(id=file_id).first():
        return file
    raise NotFound(f"File {file_id} not found in session {session.id}.")


@router.route("GET", FILES, Level.READ, query=PageQuery, answer=Page[answers.File])
def list_files(request: ApiRequest, session: Session) -> Json:
    """List a session's files."""
    files = session.files.all()
    return page(request.validated_query, files, each(wire.file_object))


@router.route("POST", FILES, Level.EDIT, form=FileForm, answer=answers.File, status=201)
def upload_file(request: ApiRequest, session: Session) -> Json:
    """Add a file."""
    part = request.validated_data["file"]
    file = attachments.upload(session, *attachments.Upload.of(part))
    return wire.file_object(file)


@router.route("GET", f"{FILES}/<file_id>", Level.READ, answer=answers.File)
def get_file(request: ApiRequest, session: Session, file_id: str) -> Json:
    """Read a file's metadata."""
    return wire.file_object(_file(session, file_id))


@router.route("DELETE", f"{FILES}/<file_id>", Level.EDIT, answer=Deleted)
def delete_file(request: ApiRequest, session: Session, file_id: str) -> Json:
    """Delete a file."""
    with locked(session.root_id) as tree:
        session = tree.session(session.id)
        attachments.remove(tree, session, _file(session, file_id))
    return {"id": file_id, "object": "session.resource.deleted", "deleted": True}


@router.route("GET", f"{FILES}/<file_id>/content", Level.READ, answer="*/*")
def download_file(request: ApiRequest, session: Session, file_id: str) -> FileResponse:
    """Download a file."""
    file = _file(session, file_id)
    release_connection()
    response = FileResponse(
        blobs.open_blob(file.blob),
        as_attachment=True,
        filename=file.name,
        content_type=file.content_type,
    )
    response.block_size = 1 << 18
    return response


@router.route("POST", f"{FILES}:copy", Level.EDIT, body=Copy, answer=CopiedFiles)
def copy_files(request: ApiRequest, session: Session) -> Json:
    """Copy files from an ancestor."""
    body = request.validated_data
    source = access.session_for(request.user, body["source_session_id"])
    with locked(session.root_id) as tree:
        session, *ancestors = tree.lineage(tree.session(session.id))
        if source not in ancestors:
            raise Forbidden("Files can be copied only from an ancestor of this session.")
        originals = attachments.find_for_copy(source, body["file_ids"])
        copies = attachments.copy(tree, originals, session)
    mapping = {
        old.id: {"new_id": new.id, "filename": new.name, "content_type": new.content_type}
        for old, new in zip(originals, copies, strict=True)
    }
    return {"object": "session.files.copied", "session_id": session.id, "mapping": mapping}
