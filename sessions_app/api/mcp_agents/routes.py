"""The route of the MCP server for agents. It authenticates, and hands the request over."""

from django.http import HttpResponse

from sessions_app.api.links import base_url
from sessions_app.api.outside import MCP_OPTIONS, require_json
from sessions_app.api.routing import Access, ApiRequest, Router
from sessions_app.api.streaming.takeover import take_over

router = Router("Runs")


@router.route("POST", "/mcp/agents", Access.USER, **MCP_OPTIONS)
def mcp_agents_message(request: ApiRequest) -> HttpResponse:
    """Call agents as tools, over MCP's streamable HTTP. A tool call is answered with events."""
    from sessions_app.api.mcp_agents.transport import Exchange  # The SDK is slow to import.

    require_json(request)
    take_over(request, Exchange(dict(request.headers), request.body, base_url(request)).serve)
    return HttpResponse(status=202)
