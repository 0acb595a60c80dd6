"""Routes for a session's files."""

from django.http import FileResponse
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from files import blobs
from files.models import File
from omnigent.core.db import release_connection
from omnigent.core.errors import Forbidden, NotFound
from sessions_app import access, wire
from sessions_app.access import Level
from sessions_app.api.base import View
from sessions_app.api.paging import PageQuery, each, page
from sessions_app.api.parsing import Shape, Text
from sessions_app.lifecycle import attachments
from sessions_app.lifecycle.tree import locked
from sessions_app.models import Session


class FileForm(Shape):
    file = serializers.FileField(allow_empty_file=True)


class Copy(Shape):
    source_session_id = Text()
    file_ids = serializers.ListField(child=Text(), min_length=1)


def _file(session: Session, file_id: str) -> File:
    if file := session.files.filter(id=file_id).first():
        return file
    raise NotFound(f"File {file_id} not found in session {session.id}.")


class Files(View):
    def get(self, request: Request, session_id: str) -> Response:
        files = self.session().files.all()
        return page(PageQuery.read(request.query_params, "query"), files, each(wire.file_object))

    def post(self, request: Request, session_id: str) -> Response:
        session = self.session(Level.EDIT)
        part = FileForm.read(request.data)["file"]
        file = attachments.upload(session, part.name, part.content_type, part.size, part)
        return Response(wire.file_object(file), status=201)


class FileDetail(View):
    def get(self, request: Request, session_id: str, file_id: str) -> Response:
        return Response(wire.file_object(_file(self.session(), file_id)))

    def delete(self, request: Request, session_id: str, file_id: str) -> Response:
        with locked(self.session(Level.EDIT).root_id) as tree:
            session = tree.session(session_id)
            attachments.remove(tree, session, _file(session, file_id))
        return Response({"id": file_id, "object": "session.resource.deleted", "deleted": True})


class FileContent(View):
    def get(self, request: Request, session_id: str, file_id: str) -> FileResponse:
        file = _file(self.session(), file_id)
        release_connection()
        response = FileResponse(
            blobs.open_blob(file.blob),
            as_attachment=True,
            filename=file.name,
            content_type=file.content_type,
        )
        response.block_size = 1 << 18
        return response


class FileCopy(View):
    def post(self, request: Request, session_id: str) -> Response:
        session = self.session(Level.EDIT)
        body = Copy.read(request.data)
        source = access.session_for(self.user, body["source_session_id"])
        with locked(session.root_id) as tree:
            session, *ancestors = tree.lineage(tree.session(session_id))
            if source not in ancestors:
                raise Forbidden("Files can be copied only from an ancestor of this session.")
            originals = attachments.to_copy(source, body["file_ids"])
            copies = attachments.copy(tree, originals, session)
        mapping = {
            old.id: {"new_id": new.id, "filename": new.name, "content_type": new.content_type}
            for old, new in zip(originals, copies, strict=True)
        }
        return Response(
            {"object": "session.files.copied", "session_id": session_id, "mapping": mapping}
        )
