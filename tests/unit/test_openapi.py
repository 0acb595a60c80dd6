"""The OpenAPI document is valid and whole, and costs nothing until it is asked for."""

import re
import subprocess
import sys

from django.urls import URLResolver, get_resolver
from drf_spectacular.drainage import GENERATOR_STATS
from drf_spectacular.validation import validate_schema

from sessions_app.api.events import HANDLERS
from sessions_app.api.openapi.document import DESCRIBED, document
from tests.support.processes import ROOT


def served(patterns, prefix="/"):
    for each in patterns:
        path = prefix + re.sub(r"<(\w+:)?(\w+)>", r"{\2}", str(each.pattern))
        if isinstance(each, URLResolver):
            yield from served(each.url_patterns, path)
        elif view := getattr(each.callback, "cls", None):
            methods = set(view().allowed_methods) - {"HEAD", "OPTIONS"}
            yield from (f"{method} {path}" for method in methods)


def test_every_route_is_in_it_and_no_other():
    paths = document()["paths"]
    listed = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    routes = set(served(get_resolver().url_patterns))

    assert routes - listed == set(), "Describe these in sessions_app/api/openapi/routes.py"
    assert DESCRIBED.keys() == routes


def test_every_type_of_event_is_in_it():
    schemas = document()["components"]["schemas"]
    types = [schemas[name]["properties"]["type"] for name in schemas if name.endswith("Event")]
    assert {name for type_ in types for name in type_.get("enum") or [type_["const"]]} == {
        *HANDLERS
    }


def test_it_is_valid_and_made_without_warnings():
    document.cache_clear()
    validate_schema(document())
    assert not GENERATOR_STATS


def test_a_server_starts_without_it():
    code = (
        "import sys, django; django.setup(); import omnigent.asgi, omnigent.urls;"
        "print([name for name in sys.modules if 'api.openapi' in name or 'spectacular.' in name])"
    )
    ran = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)

    assert ran.stdout == "[]\n", ran.stderr
