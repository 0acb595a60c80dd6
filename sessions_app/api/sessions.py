"""Routes that make, list, read, change, fork and delete sessions."""

from django.contrib.auth.models import User
from rest_framework import serializers
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response

from omnigent.core.errors import Invalid, NotFound
from omnigent.core.text import Json
from sessions_app import access, catalog, wire
from sessions_app.access import Level
from sessions_app.api import session_fields as fields
from sessions_app.api import session_list, snapshots, unsupported
from sessions_app.api.agents import uploaded_files
from sessions_app.api.base import View
from sessions_app.api.errors import describe
from sessions_app.api.paging import PageQuery, page
from sessions_app.api.parsing import Shape, Text, read_json
from sessions_app.lifecycle import budgets, forks, outputs, sessions
from sessions_app.lifecycle.tree import locked
from sessions_app.models import Session


class SnapshotQuery(Shape):
    include_items = serializers.BooleanField(default=True)


class ChildQuery(PageQuery):
    tool = Text(required=False)
    session_name = Text(required=False)


class ItemQuery(PageQuery):
    limit = serializers.IntegerField(min_value=1, max_value=1000, default=100)
    order = serializers.ChoiceField(["asc", "desc"], default="asc")


class Sessions(View):
    def get(self, request: Request) -> Response:
        query = session_list.SessionQuery.read(request.query_params, "query")
        return session_list.page(self.user.pk, query)

    def post(self, request: Request) -> Response:
        if request.content_type.startswith("multipart/"):
            return self._upload(fields.NewSessionForm.read(request.data))
        body = fields.NewSession.read(request.data)
        parent, history = self._parent(body, Level.EDIT), body.pop("initial_items", None)
        if parent:
            agent = access.agent_below(self.user, parent, body.pop("agent_id"))
        else:
            agent = access.agent_for(self.user.pk, body.pop("agent_id"))
        session = sessions.create(self.user, agent, parent=parent, history=history, **body)
        return _created(session, self.user, fields.NewSession.warnings(request.data))

    def _upload(self, form: Json) -> Response:
        given = read_json(form["metadata"], "metadata")
        try:
            metadata = fields.Metadata.read(given, "metadata")
        except ValidationError as error:
            raise Invalid(describe(error)) from None
        parent = self._parent(metadata, Level.OWNER)  # It brings another agent in.
        agent = catalog.register(
            self.user, catalog.Upload(uploaded_files(form), trusted=self.user.is_superuser)
        )
        session = sessions.create(self.user, agent, parent=parent, **metadata)
        body = {
            "session_id": session.id,
            "agent_id": agent.id,
            "agent_name": agent.name,
            "warnings": agent.definition().warnings + fields.Metadata.warnings(given, "metadata"),
        }
        return Response(body, status=201)

    def _parent(self, body: Json, needed: Level) -> Session | None:
        parent_id = body.pop("parent_session_id", None)
        return access.session_for(self.user, parent_id, needed) if parent_id else None


def _created(session: Session, user: User, warnings: list[str]) -> Response:
    said = {"warnings": warnings} if warnings else {}
    return Response(snapshots.snapshot(session, user) | said, status=201)


class SessionDetail(View):
    def get(self, request: Request, session_id: str) -> Response:
        if session_id == "projects":
            raise NotFound(unsupported.explain(request.path, "GET"))
        query = SnapshotQuery.read(request.query_params, "query")
        return Response(snapshots.snapshot(self.session(), self.user, **query))

    def patch(self, request: Request, session_id: str) -> Response:
        session = self.session(Level.EDIT)
        changes = fields.SessionChange.read(request.data)
        if changes.keys() & {"archived", "limits", "external_session_id"}:
            access.require(self.user, session, Level.OWNER)
        with locked(session.root_id) as tree:
            session = tree.session(session_id)
            if "limits" in changes:
                budgets.set_limits(tree, session, changes.pop("limits"))
            sessions.update(tree, session, **changes)
        return Response(snapshots.snapshot(session, self.user))

    def delete(self, request: Request, session_id: str) -> Response:
        with locked(self.session(Level.OWNER).root_id) as tree:
            sessions.delete(tree, tree.session(session_id))
        return Response({"id": session_id, "object": "conversation.deleted", "deleted": True})


class ChildSessions(View):
    def get(self, request: Request, session_id: str) -> Response:
        children = self.session().children.all()
        query = ChildQuery.read(request.query_params, "query")
        rows = children.filter(closed=False)
        if "tool" in query or "session_name" in query:
            # Here and not in SQL, where a prefix match ignores case on some databases.
            wanted = (query.get("tool"), query.get("session_name"))
            titles = rows.exclude(title=None).values_list("id", "title")
            rows = rows.filter(
                id__in=[key for key, title in titles if _is_named(str(title), *wanted)]
            )
        return page(query, rows, snapshots.child_rows, cursors=children)


def _is_named(title: str, tool: str | None, name: str | None) -> bool:
    before, _, after = title.partition(":")
    return tool in (None, before) and name in (None, after)


class Items(View):
    def get(self, request: Request, session_id: str) -> Response:
        items = wire.item_rows(self.session().items.all())
        return page(ItemQuery.read(request.query_params, "query"), items, _whole_items, by=("seq",))


def _whole_items(rows: list[Json]) -> list[Json]:
    return [wire.flat_item(row) for row in outputs.restore(rows)]


class Fork(View):
    def post(self, request: Request, session_id: str) -> Response:
        source = self.session()
        body = fields.Fork.read(request.data)
        agent_id = body.pop("agent_id", None)
        agent = access.agent_for(self.user.pk, agent_id) if agent_id else None
        copy = forks.fork(source, self.user, agent=agent, **body)
        return _created(copy, self.user, fields.Fork.warnings(request.data))
