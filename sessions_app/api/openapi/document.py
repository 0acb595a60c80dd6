"""The document, which drf-spectacular generates from the declared routes."""

import inspect
import re
import threading
from functools import cache
from http import HTTPStatus
from typing import Any

from drf_spectacular.drainage import warn
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.plumbing import ResolvedComponent
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse
from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from omnigent.core.text import Json
from sessions_app.api.authentication import HeaderAuthentication
from sessions_app.api.openapi import coordination
from sessions_app.api.openapi.events import stream_event
from sessions_app.api.parsing import InputSerializer, StrictSerializer
from sessions_app.api.routing import Route
from sessions_app.wire import answers

REFUSALS = {
    "422": (answers.InvalidFields, "A field is missing or has the wrong type."),
    "4XX": (answers.Refusal, "Refused; the message says why."),
    "503": (answers.Refusal, "The database or the storage is unavailable or full. Try again."),
}
KEY = OpenApiParameter(
    "Idempotency-Key",
    {"type": "string", "pattern": "^[ -~]{1,255}$"},
    OpenApiParameter.HEADER,
    description="A repeat within 24 hours has no further effect, and gets the first answer.",
)

_generating = threading.Lock()  # A view's inspector holds the route that it is working on.


@cache
def document() -> Json:
    with _generating:
        return SchemaGenerator().get_schema(public=True)


class Bearer(OpenApiAuthenticationExtension):
    target_class = HeaderAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: AutoSchema) -> Json:
        return {"type": "http", "scheme": "bearer"}


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


@cache
def _list_of(shape: Any) -> Json:
    """In a list, a model at the top becomes a component like the others."""
    return TypeAdapter(list[shape]).json_schema(
        ref_template="#/components/schemas/{model}", schema_generator=_Untitled
    )


class Inspector(AutoSchema):
    """Describes an operation from its `Route`."""

    route: Route

    def get_operation(
        self, path: str, path_regex: str, path_prefix: str, method: str, registry: Any
    ) -> Any:
        declared = self.view.routes[method]  # type: ignore[attr-defined]
        self.route = coordination.with_types(declared)
        docstring = " ".join((inspect.getdoc(declared.handler) or "").split())
        self._summary, _, self._description = docstring.partition(". ")
        return super().get_operation(path, path_regex, path_prefix, method, registry)

    def get_tags(self) -> list[str]:
        return [self.route.tag]

    def get_operation_id(self) -> str:
        return self.method.lower() + re.sub(r"\W", "_", re.sub("[{}]|/v1", "", self.path))

    def get_summary(self) -> str:
        return self._summary.rstrip(".")

    def get_description(self) -> str:  # type: ignore[override]
        return self._description

    def get_auth(self) -> list[Json]:
        return [] if self.route.is_public else super().get_auth()

    def get_override_parameters(self) -> list[Any]:
        found: list[Any] = [KEY] if self.route.takes_idempotency_key else []
        for name in re.findall(r"{(\w+)}", self.path):
            found.append(OpenApiParameter(name, str, OpenApiParameter.PATH))
        query = self.route.query or []
        for shape in query if isinstance(query, list) else [query]:
            if isinstance(shape, dict):
                found += [OpenApiParameter(*field) for field in shape["properties"].items()]
            else:
                found.append(shape)
        return found

    def get_request_serializer(self) -> Any:
        given = {"application/json": self.route.body, "multipart/form-data": self.route.form}
        return {media: self._schema(shape) for media, shape in given.items() if shape} or None

    def get_response_serializers(self) -> Any:
        own = {self.route.status: self.route.answer, **self.route.other_answers}
        described = REFUSALS | {str(code): (own[code], HTTPStatus(code).phrase) for code in own}
        responses = {}
        for status, (shape, meaning) in described.items():
            if shape == "text/event-stream":
                responses[status, shape] = OpenApiResponse(
                    self._schema(stream_event()), "The `data` of each event, until `[DONE]`."
                )
            elif isinstance(shape, str):
                responses[status, shape] = OpenApiResponse(bytes, meaning)
            else:
                schema = shape and self._schema(shape)
                responses[status, "application/json"] = OpenApiResponse(schema, meaning)
        return responses

    def _schema(self, shape: Any) -> Any:
        if isinstance(shape, dict) or (
            isinstance(shape, type) and issubclass(shape, InputSerializer)
        ):
            return shape
        made = _list_of(shape)
        for name, schema in made.get("$defs", {}).items():
            component = ResolvedComponent(name, ResolvedComponent.SCHEMA, schema, name)
            self.registry.register_on_missing(component)
            if self.registry[component].schema != schema:
                warn(f"Two different types are named {name}. Rename one of them.")
        return made["items"]

    def _map_basic_serializer(self, serializer: Any, direction: Any) -> Json:
        schema = super()._map_basic_serializer(serializer, direction)
        schema.pop("description", None)  # It may be inherited from a base class.
        if isinstance(serializer, StrictSerializer):
            schema["additionalProperties"] = False
        return schema
