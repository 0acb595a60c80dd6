"""Declares a route once. Its URL, its access check and its OpenAPI entry all come from that."""

import json
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass, field
from enum import Enum, auto
from functools import cached_property, partial
from typing import Any, ClassVar, TypeVar

from django import urls
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponseBase
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from omnigent.core.errors import Forbidden
from omnigent.core.text import Json
from sessions_app.accounts import access, rate_limit
from sessions_app.accounts.access import Level
from sessions_app.api import idempotency
from sessions_app.api.streaming import takeover

Handler = TypeVar("Handler", bound=Callable[..., Any])

SESSION = "/v1/sessions/<session_id>"


class Access(Enum):
    """Who may call a route that is not about one session."""

    PUBLIC = auto()
    USER = auto()
    ADMIN = auto()


class ApiRequest(Request):
    """Validates on first use, so that a handler can answer 404 before an invalid body's 422."""

    user: User
    route: "Route"

    @cached_property
    def validated_query(self) -> Json:
        return self.route.query.read(self.query_params, "query")

    @cached_property
    def validated_data(self) -> Json:
        body, form = self.route.body, self.route.form
        serializer = (form or body) if self.is_multipart else (body or form)
        return serializer.read(self.data)

    @property
    def is_multipart(self) -> bool:
        return self.content_type.startswith("multipart/")


@dataclass
class Route:
    """One method of one path. Use it as a decorator, through `Router.route`.

    The handler takes an `ApiRequest` and the path's parameters, and returns the answer as plain
    JSON or as a response. Its docstring is published, with the first sentence as the summary.
    """

    tag: str
    method: str
    path: str
    # With a `Level`, the handler gets `session` in place of the path's `session_id`.
    access: Access | Level
    _: KW_ONLY
    # A type that pydantic can describe, the media type of a download, or None for no body.
    # The tests check answers against it; the server does not.
    answer: Any
    status: int = 200
    other_answers: dict[int, Any] = field(default_factory=dict)  # By status.
    # Serializers. A handler that parses `request.data` itself gives a pydantic type as `body`.
    query: Any = None
    body: Any = None
    form: Any = None  # A multipart body.
    idempotency_key: bool = True  # Whether a POST honours that header.
    view: type["RouteView"] | None = None  # To override DRF's hooks for the whole path.
    # Called with each successful answer, also a replayed one. It may `take_over` the request.
    then: Callable[[ApiRequest, Json], None] | None = None
    # Gives more keys of a successful answer, which must not be stored with an Idempotency-Key.
    secrets: Callable[[ApiRequest, Json], Json] | None = None
    handler: Callable[..., Any] = field(init=False)

    def __call__(self, handler: Handler) -> Handler:
        if isinstance(self.access, Level) and "<session_id>" not in self.path:
            raise ValueError(f"{self.path} needs <session_id>, because its access is a Level.")
        self.handler = handler
        return handler

    @property
    def is_public(self) -> bool:
        return self.access is Access.PUBLIC

    @property
    def takes_idempotency_key(self) -> bool:
        return self.idempotency_key and self.method == "POST" and not self.is_public

    def serve(self, request: ApiRequest, **path: str) -> HttpResponseBase:
        request.route = self
        if self.takes_idempotency_key and idempotency.HEADER in request.META:
            response: Any = idempotency.once(request, partial(self._respond, request, path))
        else:
            response = self._respond(request, path)
        if (self.then or self.secrets) and response.status_code == self.status:
            is_stored = not isinstance(response, Response)
            answer = json.loads(response.content) if is_stored else response.data
            if self.then:
                self.then(request, answer)
            if self.secrets:
                answer = answer | self.secrets(request, answer)
                return Response(answer, self.status, headers=dict(response.headers))
        return response

    def _respond(self, request: ApiRequest, path: dict[str, str]) -> Any:
        arguments: dict[str, Any] = dict(path)
        if isinstance(self.access, Level):
            session_id = arguments.pop("session_id")
            arguments["session"] = access.session_for(request.user, session_id, self.access)
        elif self.access is Access.ADMIN and not request.user.is_superuser:
            raise Forbidden(f"Only an admin may use {self.method} {request.path}.")
        answer = self.handler(request, **arguments)
        return answer if isinstance(answer, HttpResponseBase) else Response(answer, self.status)


class Router:
    """A module's routes, which the OpenAPI document lists under `tag`."""

    def __init__(self, tag: str) -> None:
        self.tag = tag
        self.routes: list[Route] = []

    def route(self, method: str, path: str, access: Access | Level, **options: Any) -> Route:
        """Returns the decorator that declares a route. `Route` lists the options."""
        self.routes.append(Route(self.tag, method, path, access, **options))
        return self.routes[-1]


class RouteView(APIView):
    """The DRF view that serves all the routes of one path."""

    routes: ClassVar[dict[str, Route]]  # By method.

    def initialize_request(self, request: HttpRequest, *args: Any, **kwargs: Any) -> ApiRequest:
        return ApiRequest(
            request,
            parsers=self.get_parsers(),
            authenticators=self.get_authenticators(),
            negotiator=self.get_content_negotiator(),
            parser_context=self.get_parser_context(request),
        )

    def is_public(self, method: str | None) -> bool:
        if route := self.routes.get("GET" if method == "HEAD" else str(method)):
            return route.is_public
        return all(route.is_public for route in self.routes.values())

    def perform_authentication(self, request: Request) -> None:
        """Left to the first use of `request.user`, which a public route may never make."""

    def check_permissions(self, request: Request) -> None:
        if not self.is_public(request.method):
            super().check_permissions(request)

    def check_throttles(self, request: Request) -> None:
        if not self.is_public(request.method) and not takeover.is_internal(request):
            rate_limit.count(request.user.pk)  # type: ignore[arg-type]


def url_patterns(routers: Iterable[Router]) -> list[urls.URLPattern]:
    by_path: dict[str, dict[str, Route]] = {}
    for router in routers:
        for route in router.routes:
            if by_path.setdefault(route.path, {}).setdefault(route.method, route) is not route:
                raise ValueError(f"{route.method} {route.path} is declared twice.")
    # Fewest parameters first, so that `comments/send` is tried before `comments/<comment_id>`.
    paths = sorted(by_path, key=lambda path: path.count("<"))
    return [urls.path(path.removeprefix("/"), _view(by_path[path]).as_view()) for path in paths]


def _view(routes: dict[str, Route]) -> type[RouteView]:
    base = next((route.view for route in routes.values() if route.view), RouteView)
    handlers = {method.lower(): route.serve for method, route in routes.items()}
    return type("Route", (base,), {"routes": routes, **handlers})
