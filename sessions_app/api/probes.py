"""Routes that say what this server is, and who the caller is."""

from contextlib import suppress

from django.conf import settings
from rest_framework.request import Request
from rest_framework.response import Response

from omnigent.core.errors import NotFound
from omnigent.core.text import Json, clean
from sessions_app import access
from sessions_app.api.base import View
from sessions_app.models import Runner

PROTOCOL_VERSION = "0.19.1"  # The release of Omnigent whose API this is.


class PublicView(View):
    permission_classes = ()

    def perform_authentication(self, request: Request) -> None:
        """Only if a view asks who the caller is."""


class Health(PublicView):
    def get(self, request: Request) -> Response:
        body: Json = {"status": "ok"}
        if session_id := clean(request.query_params.get("session_id")):
            online = False
            with suppress(NotFound):
                if request.user.is_authenticated:
                    online = Runner.is_live(access.session_for(self.user, session_id).runner_id)
            body["session"] = {"id": session_id, "runner_online": online, "host_online": None}
        return Response(body)


class Version(PublicView):
    def get(self, request: Request) -> Response:
        return Response({"version": PROTOCOL_VERSION})


class Info(PublicView):
    def get(self, request: Request) -> Response:
        return Response(
            {
                "server_version": PROTOCOL_VERSION,
                "implementation": "omnigent-django",
                "single_user": not settings.AUTH_REQUIRED,
                "accounts_enabled": settings.AUTH_REQUIRED,
                "login_url": "/login" if settings.AUTH_REQUIRED else None,
                "needs_setup": False,
                "sharing_mode": "on",
                "public_sharing_enabled": True,
                "features": {},
            }
        )


class Schema(View):
    def get(self, request: Request) -> Response:
        from sessions_app.api.openapi.document import document

        return Response(document())


class Me(View):
    def get(self, request: Request) -> Response:
        return Response({"user_id": self.user.username, "is_admin": self.user.is_superuser})
