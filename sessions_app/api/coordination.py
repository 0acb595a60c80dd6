"""The routes of environments, one for each operation."""

from django.db.models import QuerySet

from omnigent.core.errors import Invalid
from omnigent.core.text import Json
from sessions_app.api.paging import PageQuery, each, page
from sessions_app.api.routing import Access, ApiRequest, Router
from sessions_app.coordination import operations
from sessions_app.coordination.operations.base import Operation
from sessions_app.coordination.serialization import serialize

router = Router("Environments")


def _declare(operation: Operation) -> None:
    def handle(request: ApiRequest, **in_path: str) -> Json:
        if not isinstance(request.data, dict):
            raise Invalid("The body must be a JSON object.")
        arguments = {**request.query_params.dict(), **dict(request.data.items()), **in_path}
        result = operations.run(operation.name, request.user, **arguments)
        if isinstance(result, QuerySet):
            return page(PageQuery.read(request.query_params, "query"), result, each(serialize))
        return serialize(result)

    handle.__doc__ = operation.description
    # An operation checks access and arguments itself. Its types are slow to build, so
    # `openapi.coordination` adds them only when the document is asked for.
    method, path = operation.method, f"/{operation.path}"
    router.route(method, path, Access.USER, answer=Json, status=operation.status)(handle)


for _operation in operations.OPERATIONS.values():
    _declare(_operation)
