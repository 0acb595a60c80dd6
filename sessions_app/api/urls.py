"""The modules that declare routes, in the order of the OpenAPI document."""

from omnigent.core.text import Json
from sessions_app.api import (
    agents,
    allowed_hosts,
    comments,
    coordination,
    elicitations,
    events,
    files,
    imports,
    model_requests,
    monitoring,
    outside,
    permissions,
    policies,
    providers,
    repositories,
    runs,
    schedules,
    secrets,
    server_info,
    sessions,
    stream,
    tasks,
    triggers,
    usage,
    webhooks,
    workspace,
)
from sessions_app.api.mcp_agents import routes as mcp_routes
from sessions_app.api.openai_api import routes as openai_routes
from sessions_app.api.routing import Access, ApiRequest, url_patterns

ROUTERS = [
    runs.router,
    openai_routes.router,
    mcp_routes.router,
    sessions.router,
    events.router,
    stream.router,
    elicitations.router,
    imports.router,
    tasks.router,
    model_requests.router,
    usage.router,
    schedules.router,
    triggers.router,
    webhooks.router,
    agents.router,
    files.router,
    workspace.router,
    repositories.router,
    permissions.router,
    comments.router,
    policies.router,
    providers.router,
    secrets.router,
    allowed_hosts.router,
    outside.router,
    server_info.router,
    monitoring.router,
    coordination.router,
]


@server_info.router.route("GET", "/openapi.json", Access.USER, answer=Json)
def get_schema(request: ApiRequest) -> Json:
    """Read this document."""
    from sessions_app.api.openapi.document import document

    tags = dict.fromkeys(router.tag for router in ROUTERS)
    return document() | {"tags": [{"name": tag} for tag in tags]}


urlpatterns = url_patterns(ROUTERS)
