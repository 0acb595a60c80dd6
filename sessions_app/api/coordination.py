"""The record's routes, one for each of its operations."""

from django.db.models import QuerySet
from django.urls import URLPattern, path
from rest_framework.request import Request
from rest_framework.response import Response

from omnigent.core.errors import Invalid
from sessions_app.api.base import View
from sessions_app.api.paging import PageQuery, each, page
from sessions_app.coordination import operations
from sessions_app.coordination.operations.base import Operation
from sessions_app.coordination.shapes import show


def _handler(operation: Operation) -> object:
    def handle(view: View, request: Request, **in_path: str) -> Response:
        if not isinstance(request.data, dict):
            raise Invalid("The body must be a JSON object.")
        arguments = {**request.query_params.dict(), **dict(request.data.items()), **in_path}
        result = operations.run(operation.name, view.user, **arguments)
        if isinstance(result, QuerySet):
            return page(PageQuery.read(request.query_params, "query"), result, each(show))
        return Response(show(result), status=operation.status)

    handle.__doc__ = operation.description
    return handle


def routes() -> list[URLPattern]:
    handlers: dict[str, dict[str, object]] = {}
    for operation in operations.OPERATIONS.values():
        handlers.setdefault(operation.path, {})[operation.method.lower()] = _handler(operation)
    views: dict[str, type[View]] = {
        route: type("Coordination", (View,), methods) for route, methods in handlers.items()
    }
    return [path(route, view.as_view()) for route, view in views.items()]
