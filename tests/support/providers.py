"""Providers that lead to the scripted model."""

import secrets

from tests.support.api import ok


def add_provider(admin, model, **fields):
    """Returns the name of a new provider, whose key is `key-of-NAME`."""
    name = fields.pop("name", f"lab-{secrets.token_hex(4)}")
    body = {"name": name, "api": "responses", "base_url": model.url, "api_key": f"key-of-{name}"}
    return ok(admin.post("/v1/providers", json=body | fields))["name"]


def through(provider, **keys):
    """The executor of an `Actor` that uses a provider."""
    return {"auth": {"type": "provider", "name": provider}, **keys}


def key_of(request):
    return request.headers["X-Api-Key"] or request.headers["Authorization"].removeprefix("Bearer ")


def failure(session):
    """Send a message, and return the error that its turn fails with."""
    session.send("Go.")
    return session.settled("failed")["last_task_error"]
