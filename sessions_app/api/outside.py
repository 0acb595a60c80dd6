"""The hook and MCP routes, through which agents in other programs use environments."""

from typing import Literal

from django.http import HttpResponse
from rest_framework.request import Request

from omnigent.core.errors import UnsupportedType
from omnigent.core.text import Json
from sessions_app.api.parsing import InputSerializer, Text, optional_text
from sessions_app.api.routing import Access, ApiRequest, Router, RouteView
from sessions_app.coordination.claude import hooks
from sessions_app.coordination.claude.payloads import Hook
from sessions_app.wire import answers
from sessions_app.wire.answers import Answer

router = Router("Outside agents")


class HookQuery(InputSerializer):
    environment = optional_text()


class McpQuery(InputSerializer):
    session = Text(required=False, help_text="The `session_id` of calls that give none.")


class JsonRpc(Answer):
    jsonrpc: Literal["2.0"]
    id: str | int | None = None
    method: str | None = None
    params: Json | None = None
    result: Json | None = None
    error: Json | None = None


class McpView(RouteView):
    def perform_authentication(self, request: Request) -> None:
        _ = request.body  # Caches the body, because a cookie's CSRF check would consume it.


MCP_OPTIONS: Json = {
    "body": JsonRpc,
    "answer": JsonRpc,
    "other_answers": {202: None, 400: JsonRpc | answers.Refusal, 406: JsonRpc},
    "idempotency_key": False,
    "view": McpView,
}


def require_json(request: ApiRequest) -> None:
    if not request.content_type.lower().startswith("application/json"):
        raise UnsupportedType("Send MCP messages as application/json.")


@router.route("POST", "/v1/hooks/claude", Access.USER, query=HookQuery, body=Hook, answer=Json)
def claude_hook(request: ApiRequest) -> Json:
    """Receive a hook of Claude Code, and answer in its format."""
    environment = request.validated_query.get("environment")
    return hooks.answer(request.user, Hook.read(request.data), environment)


@router.route("POST", "/mcp", Access.USER, query=McpQuery, **MCP_OPTIONS)
def mcp_message(request: ApiRequest) -> HttpResponse:
    """Call the tools of environments, over MCP's streamable HTTP."""
    from sessions_app.coordination import mcp

    require_json(request)
    return mcp.respond(request._request, request.user)
