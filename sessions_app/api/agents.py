"""Routes for agents. No answer contains an API key."""

from typing import Any, Literal

from django.http import HttpResponse
from django.utils.http import content_disposition_header
from rest_framework import serializers

from omnigent.core.errors import NotFound
from omnigent.core.text import Json
from sessions_app import catalog, models, wire
from sessions_app.accounts import access
from sessions_app.accounts.access import Level
from sessions_app.agents import archive
from sessions_app.api import unsupported
from sessions_app.api.paging import PageQuery, each, page
from sessions_app.api.parsing import InputSerializer
from sessions_app.api.routing import SESSION, Access, ApiRequest, Router, RouteView
from sessions_app.lifecycle import sessions
from sessions_app.models import Session
from sessions_app.wire.answers import Deleted, Identified, Open, Page

router = Router("Agents")


class BundleForm(InputSerializer):
    bundle = serializers.FileField(allow_empty_file=True)


class AgentQuery(PageQuery):
    scope = serializers.ChoiceField(["installed", "user"], default="installed")


class RemovalQuery(InputSerializer):
    force = serializers.BooleanField(default=False, help_text="Delete your sessions of it too.")


class Named(Open):
    name: str


class Agent(Identified):
    object: Literal["agent"]
    name: str
    version: int
    description: str | None
    updated_at: int | None
    harness: str | None
    builtin: bool
    skills: list[Named]
    policies: list[Named]
    mcp_servers: list[Named]
    tools: list[Named]
    terminals: list[Json]
    warnings: list[str]


def uploaded_files(form: Json) -> catalog.Files:
    return archive.unpack(form["bundle"].read())


def agent_object(agent: models.Agent) -> Json:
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


class AgentView(RouteView):
    def http_method_not_allowed(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        if request.method == "PATCH":
            raise NotFound(unsupported.explain(request.path, "PATCH"))
        return super().http_method_not_allowed(request, *args, **kwargs)


@router.route("GET", "/v1/agents", Access.USER, query=AgentQuery, answer=Page[Agent])
def list_agents(request: ApiRequest) -> Json:
    """List agents."""
    query = request.validated_query
    owner = request.user if query["scope"] == "user" else None
    return page(query, models.Agent.objects.filter(owner=owner), each(agent_object))


@router.route("POST", "/v1/agents", Access.USER, form=BundleForm, answer=Agent)
def create_agent(request: ApiRequest) -> Json:
    """Store an agent."""
    files = uploaded_files(request.validated_data)
    upload = catalog.Upload(files, trusted=request.user.is_superuser, uploader=request.user)
    return agent_object(catalog.register(request.user, upload))


@router.route("GET", "/v1/agents/<agent_id>", Access.USER, answer=Agent, view=AgentView)
def get_agent(request: ApiRequest, agent_id: str) -> Json:
    """Read an agent."""
    return agent_object(access.agent_for(request.user.pk, agent_id))


@router.route("DELETE", "/v1/agents/<agent_id>", Access.USER, query=RemovalQuery, answer=Deleted)
def delete_agent(request: ApiRequest, agent_id: str) -> Json:
    """Delete an agent."""
    agent = access.agent_for(request.user.pk, agent_id)
    catalog.require_control(agent, request.user)
    if request.validated_query["force"]:
        sessions.delete_all(Session.with_hidden.filter(agent=agent, owner=request.user))
    catalog.remove(agent, request.user)
    return {"id": agent_id, "object": "agent.deleted", "deleted": True}


@router.route("GET", f"{SESSION}/agent", Level.READ, answer=Agent)
def get_session_agent(request: ApiRequest, session: Session) -> Json:
    """Read a session's agent."""
    return agent_object(session.agent)


@router.route("PUT", f"{SESSION}/agent", Level.OWNER, form=BundleForm, answer=Agent)
def replace_session_agent(request: ApiRequest, session: Session) -> Json:
    """Store a new version of a session's agent."""
    agent = session.agent
    files = uploaded_files(request.validated_data)
    return agent_object(catalog.replace(agent, request.user, files))


@router.route("GET", f"{SESSION}/agent/contents", Level.READ, answer="application/gzip")
def download_session_agent(request: ApiRequest, session: Session) -> HttpResponse:
    """Download a session's agent, with its keys masked."""
    access.require_agent_access(session)  # A fork must not expose the agent's later versions.
    return download_of(session.agent)


def download_of(agent: models.Agent, version: int | None = None) -> HttpResponse:
    return HttpResponse(
        archive.pack(catalog.masked_files(agent, version)),
        content_type="application/gzip",
        headers={"Content-Disposition": content_disposition_header(True, f"{agent.name}.tar.gz")},
    )
