"""Routes for agents. No answer holds a key."""

from typing import Any

from django.http import HttpResponse
from django.utils.http import content_disposition_header
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from omnigent.core.errors import NotFound
from omnigent.core.text import Json
from sessions_app import access, catalog, wire
from sessions_app.access import Level
from sessions_app.agents import archive
from sessions_app.api import unsupported
from sessions_app.api.base import View
from sessions_app.api.paging import PageQuery, each, page
from sessions_app.api.parsing import Shape
from sessions_app.lifecycle import sessions
from sessions_app.models import Agent


class BundleForm(Shape):
    bundle = serializers.FileField(allow_empty_file=True)


class AgentQuery(PageQuery):
    scope = serializers.ChoiceField(["installed", "user"], default="installed")


class RemovalQuery(Shape):
    force = serializers.BooleanField(default=False, help_text="Delete your sessions of it too.")


def uploaded_files(form: Json) -> catalog.Files:
    return archive.unpack(form["bundle"].read())


def agent_object(agent: Agent) -> Json:
    definition = agent.definition()
    spec = definition.spec
    return {
        "id": agent.id,
        "object": "agent",
        "name": agent.name,
        "version": agent.version,
        "description": spec.description,
        "created_at": wire.seconds(agent.created_at),
        "updated_at": agent.updated_at and wire.seconds(agent.updated_at),
        "harness": spec.executor.harness,
        "builtin": agent.owner_id is None,
        "skills": [{"name": skill.name, "description": skill.description} for skill in spec.skills],
        "policies": [
            {"name": policy.name, "type": "function", "on": [], "description": policy.handler}
            for policy in spec.policies
        ],
        "mcp_servers": [
            {"name": server.name, "transport": "http" if server.url else "stdio"}
            for server in spec.mcp_servers
        ],
        "tools": [
            {"name": function.name, "runtime": "server" if function.callable else "client"}
            for function in spec.functions
        ],
        "terminals": [],
        "warnings": definition.warnings,
    }


class Agents(View):
    def get(self, request: Request) -> Response:
        query = AgentQuery.read(request.query_params, "query")
        owner = self.user if query["scope"] == "user" else None
        return page(query, Agent.objects.filter(owner=owner), each(agent_object))

    def post(self, request: Request) -> Response:
        files = uploaded_files(BundleForm.read(request.data))
        upload = catalog.Upload(files, trusted=self.user.is_superuser)
        return Response(agent_object(catalog.register(self.user, upload)))


class AgentDetail(View):
    def get(self, request: Request, agent_id: str) -> Response:
        return Response(agent_object(access.agent_for(self.user.pk, agent_id)))

    def delete(self, request: Request, agent_id: str) -> Response:
        agent = access.agent_for(self.user.pk, agent_id)
        catalog.require_control(agent, self.user)
        if RemovalQuery.read(request.query_params, "query")["force"]:
            sessions.delete_all(agent.sessions.filter(owner=self.user))
        catalog.remove(agent, self.user)
        return Response({"id": agent_id, "object": "agent.deleted", "deleted": True})

    def http_method_not_allowed(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        if request.method == "PATCH":
            raise NotFound(unsupported.explain(request.path, "PATCH"))
        return super().http_method_not_allowed(request, *args, **kwargs)


class SessionAgent(View):
    def get(self, request: Request, session_id: str) -> Response:
        return Response(agent_object(self.session().agent))

    def put(self, request: Request, session_id: str) -> Response:
        agent = self.session(Level.OWNER).agent
        files = uploaded_files(BundleForm.read(request.data))
        return Response(agent_object(catalog.replace(agent, self.user, files)))


class SessionAgentContents(View):
    def get(self, request: Request, session_id: str) -> HttpResponse:
        session = self.session()
        access.require_use(session)  # A fork is no window on the agent's later versions.
        return download_of(session.agent)


def download_of(agent: Agent, version: int | None = None) -> HttpResponse:
    return HttpResponse(
        archive.pack(catalog.masked_files(agent, version)),
        content_type="application/gzip",
        headers={"Content-Disposition": content_disposition_header(True, f"{agent.name}.tar.gz")},
    )
