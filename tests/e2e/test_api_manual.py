"""What docs/api.md shows is so."""

import ast
import re
import subprocess
import sys

from django.urls import resolve

from tests.support import manual
from tests.support.processes import ROOT


def test_the_example(locked_server):
    env = {"OMNIGENT_URL": locked_server.url, "OMNIGENT_TOKEN": locked_server.token}
    command = [sys.executable, "-c", manual.example("api.md", "python")]

    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)

    assert done.stdout.count("Started ") == 3, done.stderr
    assert "All three have answered" in done.stdout


def test_each_route_exists():
    routes = re.findall(r"^\| `(GET|PUT|POST|PATCH|DELETE) (\S+)`", manual.page("api.md"), re.M)
    assert routes
    for method, path in routes:
        view = resolve(re.sub("^S", "/v1/sessions/{id}", path)).func.view_class
        assert hasattr(view, method.lower()), path


def test_each_event_that_the_source_names_is_listed():
    files = [path for top in ("sessions_app", "runners") for path in (ROOT / top).rglob("*.py")]
    named = {
        argument.value
        for path in files
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call)
        and getattr(node.func, "attr", "") in ("emit", "_publish", "_say")
        for argument in node.args
        if isinstance(argument, ast.Constant) and "." in str(argument.value)
    }
    assert "session.status" in named
    assert named - set.union(*manual.event_types()) == set()
