"""Routes that describe this server, its runners and the caller."""

from contextlib import suppress
from typing import Literal

from django.conf import settings

from omnigent.core.errors import NotFound
from omnigent.core.text import Json, clean
from sessions_app import models
from sessions_app.accounts import access
from sessions_app.api.parsing import InputSerializer, Text
from sessions_app.api.routing import Access, ApiRequest, Router
from sessions_app.wire.answers import Answer

router = Router("Server")


PROTOCOL_VERSION = "0.19.1"  # The release of Omnigent whose API this is.


class HealthQuery(InputSerializer):
    session_id = Text(required=False, allow_blank=True)


class Me(Answer):
    user_id: str
    is_admin: bool


class Info(Answer):
    server_version: str
    implementation: str
    single_user: bool
    accounts_enabled: bool
    login_url: str | None
    needs_setup: bool
    sharing_mode: str
    public_sharing_enabled: bool
    features: Json


class Version(Answer):
    version: str


class Health(Answer):
    status: Literal["ok"]
    session: Json | None = None


class RunnerStatus(Answer):
    runner_id: str
    online: bool


class Runner(RunnerStatus):
    harnesses: list[str]


class Runners(Answer):
    data: list[Runner]


@router.route("GET", "/health", Access.PUBLIC, query=HealthQuery, answer=Health)
def get_health(request: ApiRequest) -> Json:
    """Check that the process is up."""
    body: Json = {"status": "ok"}
    if session_id := clean(request.query_params.get("session_id")):
        online = False
        with suppress(NotFound):
            if request.user.is_authenticated:
                online = models.Runner.is_live(
                    access.session_for(request.user, session_id).runner_id
                )
        body["session"] = {"id": session_id, "runner_online": online, "host_online": None}
    return body


@router.route("GET", "/api/version", Access.PUBLIC, answer=Version)
def get_version(request: ApiRequest) -> Json:
    """Read which release of Omnigent has this API."""
    return {"version": PROTOCOL_VERSION}


@router.route("GET", "/v1/info", Access.PUBLIC, answer=Info)
def get_info(request: ApiRequest) -> Json:
    """Describe this server."""
    return {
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


@router.route("GET", "/v1/me", Access.USER, answer=Me)
def get_me(request: ApiRequest) -> Json:
    """Read who you are logged in as."""
    return {"user_id": request.user.username, "is_admin": request.user.is_superuser}


@router.route("GET", "/v1/runners", Access.USER, answer=Runners)
def list_runners(request: ApiRequest) -> Json:
    """List the runners that are online."""
    live = models.Runner.live().order_by("load", "id")
    return {"data": [{"runner_id": r.id, "online": True, "harnesses": r.harnesses} for r in live]}


@router.route("GET", "/v1/runners/<runner_id>/status", Access.USER, answer=RunnerStatus)
def get_runner_status(request: ApiRequest, runner_id: str) -> Json:
    """Check whether a runner is online."""
    return {"runner_id": runner_id, "online": models.Runner.is_live(runner_id)}
