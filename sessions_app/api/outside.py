"""The routes through which agents that run elsewhere reach the record."""

from django.http import HttpResponse
from rest_framework.request import Request
from rest_framework.response import Response

from omnigent.core.errors import UnsupportedType
from sessions_app.api.base import View
from sessions_app.api.parsing import Shape, optional_text
from sessions_app.coordination.claude import hooks
from sessions_app.coordination.claude.payloads import Hook


class HookQuery(Shape):
    environment = optional_text()


class ClaudeHook(View):
    def post(self, request: Request) -> Response:
        environment = HookQuery.read(request.query_params, "query").get("environment")
        return Response(hooks.answer(self.user, Hook.read(request.data), environment))


class Mcp(View):
    keyed = False  # The body and the answer are the protocol's.

    def perform_authentication(self, request: Request) -> None:
        _ = request.body  # Kept, since a cookie's CSRF check would use the stream up.
        super().perform_authentication(request)

    def post(self, request: Request) -> HttpResponse:
        from sessions_app.coordination import mcp

        if not request.content_type.lower().startswith("application/json"):
            raise UnsupportedType("Send MCP messages as application/json.")
        return mcp.respond(request._request, self.user)
