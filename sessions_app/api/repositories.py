"""Routes for a workspace's history: its patch, its snapshots, and pushing it."""

from typing import Literal

from django.http import FileResponse
from pydantic import Field
from rest_framework import serializers

from files.git import changes
from files.git.history import Kind, Snapshot
from omnigent.core.text import Json
from sessions_app import wire
from sessions_app.accounts.access import Level
from sessions_app.api.parsing import StrictSerializer, Text, optional_text
from sessions_app.api.routing import SESSION, ApiRequest, Router
from sessions_app.api.workspace import ChangeQuery, open_workspace
from sessions_app.models import Session
from sessions_app.wire.answers import Answer, Identified, Page
from sessions_app.workspaces import repositories, snapshots

router = Router("Patches and snapshots")

PATCH = "text/x-diff"


class Restore(StrictSerializer):
    snapshot_id = optional_text()
    response_id = optional_text()

    def validate(self, attrs: Json) -> Json:
        if bool(attrs.get("snapshot_id")) == bool(attrs.get("response_id")):
            raise serializers.ValidationError("Give either `snapshot_id` or `response_id`.")
        return attrs


class Push(StrictSerializer):
    branch = Text()
    message = optional_text(10_000)
    secret = optional_text()


class WorkspaceSnapshot(Identified):
    object: Literal["workspace.snapshot"]
    kind: Kind
    by: str | None = Field(description="The agent, or the user who restored.")
    session_id: str | None
    response_id: str | None


class Restored(Answer):
    undo_snapshot_id: str = Field(description="Restore it to undo this.")
    restored: list[str]
    skipped: list[str] = Field(description="Read-only for you, too large, or ignored by now.")


class Pushed(Answer):
    url: str
    branch: str
    commit: str


@router.route("GET", f"{SESSION}/patch", Level.READ, query=ChangeQuery, answer=PATCH)
def get_patch(request: ApiRequest, session: Session) -> FileResponse:
    """Download the team's change since the start, for `git apply`."""
    patch = changes.patch(open_workspace(request, session), request.validated_query.get("snapshot"))
    name = f"omnigent-{session.id[-8:]}.patch"
    return FileResponse(patch, as_attachment=True, filename=name, content_type=PATCH)


@router.route("POST", f"{SESSION}/push", Level.OWNER, body=Push, answer=Pushed)
def push(request: ApiRequest, session: Session) -> Json:
    """Push the change to the session's repository, as a new branch."""
    return repositories.push(session, request.user, **request.validated_data)


@router.route("GET", f"{SESSION}/snapshots", Level.READ, answer=Page[WorkspaceSnapshot])
def list_snapshots(request: ApiRequest, session: Session) -> Json:
    """List the workspace's snapshots, oldest first."""
    found = snapshots.listed(open_workspace(request, session))
    return wire.list_object([_snapshot(each, session) for each in found])


@router.route("POST", f"{SESSION}/restore", Level.EDIT, body=Restore, answer=Restored)
def restore(request: ApiRequest, session: Session) -> Json:
    """Put the files back as they were at a snapshot, or at the end of a response."""
    return snapshots.restore(session, request.user, **request.validated_data)


def _snapshot(snapshot: Snapshot, session: Session) -> Json:
    created_at = int(snapshot.at) or wire.seconds(session.created_at)
    names = {"id": snapshot.id, "object": "workspace.snapshot"}
    return {**names, "created_at": created_at, **vars(snapshot.cause)}
