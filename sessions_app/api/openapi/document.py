"""The document, which drf-spectacular makes from the URLs and their descriptions."""

import re
import threading
from functools import cache
from http import HTTPStatus
from typing import Any

from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.plumbing import ResolvedComponent
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse
from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from omnigent.core.text import Json
from sessions_app.api.authentication import HeaderAuthentication
from sessions_app.api.openapi import answers, record
from sessions_app.api.openapi.routes import ROUTES, Route
from sessions_app.api.parsing import ClosedShape, Shape

HEADINGS = ROUTES | {"Environments": dict(record.routes())}
DESCRIBED = {key: (tag, route) for tag, group in HEADINGS.items() for key, route in group.items()}
REFUSALS = {
    "422": (answers.InvalidFields, "A field is missing or has the wrong type."),
    "4XX": (answers.Refusal, "Refused; the message says why."),
    "503": (answers.Refusal, "The database or the storage is away or full. Try again."),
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
        return SchemaGenerator().get_schema(public=True) | {"tags": [{"name": n} for n in HEADINGS]}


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
    @property
    def route(self) -> Route:
        return DESCRIBED[f"{self.method} {self.path}"][1]

    def is_excluded(self) -> bool:
        return f"{self.method} {self.path}" not in DESCRIBED

    def get_tags(self) -> list[str]:
        return [DESCRIBED[f"{self.method} {self.path}"][0]]

    def get_operation_id(self) -> str:
        return self.method.lower() + re.sub(r"\W", "_", re.sub("[{}]|/v1", "", self.path))

    def get_summary(self) -> str:
        return self.route.summary.partition(". ")[0].rstrip(".")

    def get_description(self) -> str:  # type: ignore[override]
        return self.route.summary.partition(". ")[2]

    def get_auth(self) -> list[Json]:
        return super().get_auth() if self.view.permission_classes else []

    def get_override_parameters(self) -> list[Any]:
        found: list[Any] = (
            [KEY] if self.method == "POST" and getattr(self.view, "keyed", False) else []
        )
        for name in re.findall(r"{(\w+)}", self.path):
            found.append(OpenApiParameter(name, str, OpenApiParameter.PATH))
        for shape in self.route.query:
            if isinstance(shape, dict):
                found += [OpenApiParameter(*field) for field in shape["properties"].items()]
            else:
                found.append(shape)
        return found

    def get_request_serializer(self) -> Any:
        given = {"application/json": self.route.body, "multipart/form-data": self.route.form}
        return {media: self._schema(shape) for media, shape in given.items() if shape} or None

    def get_response_serializers(self) -> Any:
        own = {self.route.status: self.route.answer, **self.route.others}
        described = REFUSALS | {str(code): (own[code], HTTPStatus(code).phrase) for code in own}
        responses = {}
        for status, (shape, meaning) in described.items():
            if isinstance(shape, str):
                responses[status, shape] = OpenApiResponse(bytes, meaning)
            else:
                schema = shape and self._schema(shape)
                responses[status, "application/json"] = OpenApiResponse(schema, meaning)
        return responses

    def _schema(self, shape: Any) -> Any:
        if isinstance(shape, dict) or (isinstance(shape, type) and issubclass(shape, Shape)):
            return shape
        made = _list_of(shape)
        for name, schema in made.get("$defs", {}).items():
            component = ResolvedComponent(name, ResolvedComponent.SCHEMA, schema, name)
            self.registry.register_on_missing(component)
        return made["items"]

    def _map_basic_serializer(self, serializer: Any, direction: Any) -> Json:
        schema = super()._map_basic_serializer(serializer, direction)
        schema.pop("description", None)  # It may be a base class's.
        if isinstance(serializer, ClosedShape):
            schema["additionalProperties"] = False
        return schema
