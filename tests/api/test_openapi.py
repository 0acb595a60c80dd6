"""The OpenAPI document is valid and whole, and costs nothing until it is asked for."""

import re
import subprocess
import sys

import pytest
from django.urls import URLResolver, get_resolver
from drf_spectacular.drainage import GENERATOR_STATS
from drf_spectacular.validation import validate_schema

from sessions_app.api.events import HANDLERS
from sessions_app.api.openapi.document import document
from sessions_app.api.routing import Access, Router, url_patterns
from tests.support import event_schema, event_tour
from tests.support.processes import ROOT


def served(patterns, prefix="/"):
    for each in patterns:
        path = prefix + re.sub(r"<(\w+:)?(\w+)>", r"{\2}", str(each.pattern))
        if isinstance(each, URLResolver):
            yield from served(each.url_patterns, path)
        elif view := getattr(each.callback, "cls", None):
            methods = set(view().allowed_methods) - {"HEAD", "OPTIONS"}
            yield from (f"{method} {path}" for method in methods)


def test_the_document_lists_exactly_the_served_routes():
    paths = document()["paths"]
    listed = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    routes = set(served(get_resolver().url_patterns))

    assert listed == routes


def test_every_route_has_a_summary():
    operations = [each for path in document()["paths"].values() for each in path.values()]
    assert [each["operationId"] for each in operations if not each.get("summary")] == []


def test_a_route_cannot_be_declared_twice():
    first, second = Router("First"), Router("Second")
    first.route("GET", "/v1/things", Access.PUBLIC, answer=None)
    second.route("GET", "/v1/things", Access.ADMIN, answer=None)

    with pytest.raises(ValueError, match="GET /v1/things is declared twice"):
        url_patterns([first, second])


def test_the_document_lists_every_event_that_a_client_may_post():
    schemas = document()["components"]["schemas"]
    types = [
        schemas[name]["properties"]["type"]
        for name in schemas
        if name.endswith("Event") and name != "StreamEvent"
    ]
    assert {name for type_ in types for name in type_.get("enum") or [type_["const"]]} == {
        *HANDLERS
    }


def test_every_event_of_a_real_stream_matches_its_schema(api, actor, bubblewrap):
    events = event_tour.of_every_type(api, actor)

    assert event_schema.problems(events) == []
    published = event_schema.published_union()["discriminator"]["mapping"]
    assert {event["type"] for event in events} == published.keys()


@pytest.mark.parametrize("fields", [{}, {"title": 1}, {"title": "A", "colour": "red"}])
def test_an_event_with_a_missing_wrong_or_extra_field_does_not_match(fields):
    assert event_schema.problems([{"type": "session.title", **fields}])


def test_the_document_is_valid_and_generated_without_warnings():
    document.cache_clear()
    validate_schema(document())
    assert not GENERATOR_STATS


def test_a_server_starts_without_importing_the_generator():
    code = (
        "import sys, django; django.setup(); import omnigent.asgi, omnigent.urls;"
        "print([name for name in sys.modules if 'api.openapi' in name or 'spectacular.' in name])"
    )
    ran = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)

    assert ran.stdout == "[]\n", ran.stderr
