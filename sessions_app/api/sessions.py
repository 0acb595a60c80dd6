"""Routes that create, list, read, change, fork and delete sessions."""

from typing import Any

from django.contrib.auth.models import User
from rest_framework import serializers
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request

from files.git.store import GitMissing
from files.workspace.tree import WorkspaceMissing
from omnigent.core.db import separately
from omnigent.core.errors import Forbidden, Invalid, NotFound, TooLarge
from omnigent.core.text import Json
from sessions_app import catalog, wire
from sessions_app.accounts import access
from sessions_app.accounts.access import Level
from sessions_app.api import session_fields as fields
from sessions_app.api import session_list, snapshots, unsupported
from sessions_app.api.agents import uploaded_files
from sessions_app.api.errors import describe
from sessions_app.api.paging import PageQuery, page
from sessions_app.api.parsing import InputSerializer, read_json
from sessions_app.api.routing import SESSION, Access, ApiRequest, Router, RouteView
from sessions_app.lifecycle import budgets, forks, outputs, sessions
from sessions_app.lifecycle.transactions import locked
from sessions_app.models import Agent, Session
from sessions_app.wire import answers
from sessions_app.wire.answers import Answer, Deleted, Page
from sessions_app.workspaces import folders, repositories
from sessions_app.workspaces.snapshots import copy_to_fork

router = Router("Sessions")


class SnapshotQuery(InputSerializer):
    include_items = serializers.BooleanField(default=True)


class ItemQuery(PageQuery):
    limit = serializers.IntegerField(min_value=1, max_value=1000, default=100)
    order = serializers.ChoiceField(["asc", "desc"], default="asc")


class UploadedSession(Answer):
    session_id: str
    agent_id: str
    agent_name: str
    warnings: list[str]


class SessionView(RouteView):
    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        if request.method == "GET" and kwargs["session_id"] == "projects":
            raise NotFound(unsupported.explain(request.path, "GET"))


@router.route(
    "GET",
    "/v1/sessions",
    Access.USER,
    query=session_list.SessionQuery,
    answer=Page[answers.SessionRow],
)
def list_sessions(request: ApiRequest) -> Json:
    """List sessions."""
    return session_list.page(request.user.pk, request.validated_query)


@router.route(
    "POST",
    "/v1/sessions",
    Access.USER,
    body=fields.NewSession,
    form=fields.NewSessionForm,
    answer=answers.Session | UploadedSession,
    status=201,
)
def create_session(request: ApiRequest) -> Json:
    """Create a session of a stored agent, or of an uploaded one."""
    if request.is_multipart:
        return _upload(request, request.validated_data)
    body = request.validated_data
    parent, history = _parent(request, body, Level.EDIT), body.pop("initial_items", None)
    if parent:
        agent = access.agent_for_child(request.user, parent, body.pop("agent_id"))
        body["confined"] = request.user.pk != parent.owner_id
    else:
        agent = access.agent_for(request.user.pk, body.pop("agent_id"))
    body["folder"] = folders.check_requested_folder(request.user, body.get("workspace"), parent)
    session = _create(request.user, agent, parent, history=history, **body)
    return _created(session, request.user, fields.NewSession.warnings(request.data))


def _upload(request: ApiRequest, form: Json) -> Json:
    given = read_json(form["metadata"], "metadata")
    try:
        metadata = fields.Metadata.read(given, "metadata")
    except ValidationError as error:
        raise Invalid(describe(error)) from None
    parent = _parent(request, metadata, Level.OWNER)  # It adds an agent to the tree.
    upload = catalog.Upload(
        uploaded_files(form), trusted=request.user.is_superuser, uploader=request.user
    )
    with separately():  # A repeat finds the same agent.
        agent = catalog.register(request.user, upload)
    metadata["folder"] = folders.check_requested_folder(
        request.user, metadata.get("workspace"), parent
    )
    session = _create(request.user, agent, parent, **metadata)
    return {
        "session_id": session.id,
        "agent_id": agent.id,
        "agent_name": agent.name,
        "warnings": agent.definition().warnings + fields.Metadata.warnings(given, "metadata"),
    }


def _create(user: User, agent: Agent, parent: Session | None, **fields: Any) -> Session:
    repository = fields.pop("repository", None)
    if repository and parent:
        raise Invalid("repository: a child works in its parent's workspace; leave the field out.")
    if repository and fields["folder"]:
        raise Invalid("Give either repository or workspace, not both.")
    with repositories.cloned(user, repository) as cloned:
        return sessions.create(user, agent, parent=parent, **fields, **cloned)


def _parent(request: ApiRequest, body: Json, needed: Level) -> Session | None:
    parent_id = body.pop("parent_session_id", None)
    return access.session_for(request.user, parent_id, needed) if parent_id else None


def _created(session: Session, user: User, warnings: list[str]) -> Json:
    extra = {"warnings": warnings} if warnings else {}
    return snapshots.snapshot(session, user) | extra


@router.route(
    "GET", SESSION, Level.READ, query=SnapshotQuery, answer=answers.Session, view=SessionView
)
def get_session(request: ApiRequest, session: Session) -> Json:
    """Read a session."""
    return snapshots.snapshot(session, request.user, **request.validated_query)


@router.route("PATCH", SESSION, Level.EDIT, body=fields.SessionChange, answer=answers.Session)
def update_session(request: ApiRequest, session: Session) -> Json:
    """Change a session."""
    changes = request.validated_data
    if changes.keys() & {"archived", "limits", "external_session_id"}:
        access.require(request.user, session, Level.OWNER)
    with locked(session.root_id) as tree:
        session = tree.session(session.id)
        if "limits" in changes:
            budgets.set_limits(tree, session, changes.pop("limits"))
        sessions.update(tree, session, **changes)
    return snapshots.snapshot(session, request.user)


@router.route("DELETE", SESSION, Level.OWNER, answer=Deleted)
def delete_session(request: ApiRequest, session: Session) -> Json:
    """Delete a session with its descendants and files."""
    with locked(session.root_id) as tree:
        sessions.delete(tree, tree.session(session.id))
    return {"id": session.id, "object": "conversation.deleted", "deleted": True}


@router.route("GET", f"{SESSION}/items", Level.READ, query=ItemQuery, answer=Page[answers.Item])
def list_items(request: ApiRequest, session: Session) -> Json:
    """List the transcript."""
    items = wire.item_rows(session.items.all())
    return page(request.validated_query, items, _whole_items, by=("seq",))


def _whole_items(rows: list[Json]) -> list[Json]:
    return [wire.flat_item(row) for row in outputs.with_full_text(rows)]


@router.route(
    "POST", f"{SESSION}/fork", Level.READ, body=fields.Fork, answer=answers.Session, status=201
)
def fork_session(request: ApiRequest, session: Session) -> Json:
    """Copy the history and the files to a new session."""
    body = request.validated_data
    agent_id = body.pop("agent_id", None)
    agent = access.agent_for(request.user.pk, agent_id) if agent_id else None
    warnings = fields.Fork.warnings(request.data)

    def copy_files(copy: Session) -> Json:
        try:
            return copy_to_fork(session, request.user, body.get("up_to_response_id"), copy)
        except (Forbidden, GitMissing, TooLarge, WorkspaceMissing) as refusal:
            warnings.append(f"The fork starts with no files. {refusal.message}")
            return {}

    copy = forks.fork(session, request.user, agent=agent, prepare=copy_files, **body)
    return _created(copy, request.user, warnings)
