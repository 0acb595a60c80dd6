"""Every route, stream, page and download, as each role. The expectations are in `table.py`."""

import re
from collections import defaultdict
from urllib.parse import urlsplit

import pytest
from django.urls import URLResolver, get_resolver, resolve

from tests.accounts.table import LOGIN_ROUTES, OK, ROLES, SECRET, SIGNED_ROUTES, TABLE
from tests.accounts.world import People, World
from tests.support.people import Visitor

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")


def routes(patterns=None, prefix=""):
    """Each route with its view."""
    for each in get_resolver().url_patterns if patterns is None else patterns:
        route = prefix + str(each.pattern).removeprefix("^")
        if isinstance(each, URLResolver):
            yield from routes(each.url_patterns, route)
        else:
            yield route, each.callback


def methods_in_table():
    """For each route, the methods that the table tries."""
    methods = defaultdict(set)
    for request in [*LOGIN_ROUTES, *SIGNED_ROUTES, *(row[1] for row in TABLE)]:
        method, path = re.sub(r"{\w+}", "1", request).split()
        methods[resolve(urlsplit(path).path).route].add(method)
    return methods


def test_every_route_is_in_the_table():
    methods, missing = methods_in_table(), []
    for route, view in routes():
        if not route.startswith("admin/"):
            served = {each for each in METHODS if hasattr(getattr(view, "cls", None), each.lower())}
            missing += [f"{method} /{route}" for method in served - methods[route]]
            missing += [f"/{route}"] * (not served and not methods[route])
    assert missing == [], "Add these to tests/accounts/table.py"


@pytest.fixture(scope="module")
def people(locked_server):
    return People(locked_server)


@pytest.fixture(scope="module")
def to_read(people):
    return World(people)


def send(browser, world, request, body=None, csrf=True):
    """The status and the text of the answer. Being sent to log in counts as 401."""
    method, path = world.fill(request).split()
    fields = world.fill(body or {})
    files = {key: (key, value) for key, value in fields.items() if isinstance(value, bytes)}
    if files or not path.startswith(("/v1/", "/mcp")):
        content = {"data": {key: fields[key] for key in fields.keys() - files}, "files": files}
    else:
        content = {"json": fields}
    headers = {"Accept": "application/json, text/event-stream"}
    headers |= {"X-CSRFToken": browser.csrf_token} if csrf else {}
    with browser.stream(method, path, headers=headers, **content) as answer:
        endless = answer.headers.get("content-type", "").startswith("text/event-stream")
        text = next(answer.iter_text()) if endless else answer.read().decode(errors="replace")
    to_login = answer.headers.get("location", "").startswith("/login?")
    return 401 if to_login else answer.status_code, text


@pytest.mark.parametrize("row", TABLE, ids=[row[1] for row in TABLE])
def test_each_role_gets_what_the_table_says(people, to_read, row, request):
    rule, line, success, *body = row
    if line.endswith("/shell"):
        request.getfixturevalue("bubblewrap")
    reads = line.startswith("GET")
    world, got = to_read if reads else World(people), {}
    if not reads:
        status, text = send(people.browsers["owner"], world, line, *body, csrf=False)
        assert status == 403
        assert re.search("CSRF|form has expired", text)

    # The refused go first, so that a write which they made after all would spoil the next.
    for role, expected in sorted(zip(ROLES, rule, strict=True), key=lambda pair: pair[1] is OK):
        browser = Visitor(people.server) if "{link}" in line else people.browsers[role]
        got[role], text = send(browser, world, line, *body)
        if role in ("nobody", "stranger", "admin") or expected is not OK:
            assert SECRET not in text, role
        if expected is OK and not reads:
            world = World(people)
    assert got == {role: expected or success for role, expected in zip(ROLES, rule, strict=True)}


def test_a_method_that_the_table_leaves_out_lets_no_stranger_in(people, to_read):
    """A page is a function, which does not say which methods it serves."""
    methods = methods_in_table()
    for rule, line, *_ in TABLE:
        path = line.split()[1]
        if rule[ROLES.index("stranger")] == 404 and not path.startswith("/v1/"):
            route = resolve(urlsplit(to_read.fill(path)).path).route
            for method in set(METHODS) - methods[route]:
                status, _ = send(people.browsers["stranger"], to_read, f"{method} {path}")
                assert status in (404, 405), (method, path)


def test_public_routes_need_no_login(people):
    browser = Visitor(people.server)
    assert [send(browser, World(people), login)[0] for login in LOGIN_ROUTES] == [200, 200, 302]


@pytest.mark.parametrize("role", ["nobody", "owner"])
def test_the_console_is_for_admins(people, role):
    browser = people.browsers[role]
    paths = {
        "/" + re.sub(r"<[^>]+>", "1", re.sub(r"\(\?P<\w+>(\w*)[^)]*\)\$?", r"\1", route))
        for route, _ in routes()
        if route.startswith("admin/")
    }
    assert {"/admin/", "/admin/auth/user/1/password/", "/admin/sessions_app/turn/"} <= paths
    for path in paths - {"/admin/logout/", "/admin/password_change/"}:  # They lead to our pages.
        for answer in (browser.get(path), browser.submit(path)):
            if path != "/admin/login/":
                assert answer.headers["location"].startswith("/admin/login/?"), path
    login = browser.get("/admin/login/")
    assert login.status_code == {"nobody": 302, "owner": 403}[role]
