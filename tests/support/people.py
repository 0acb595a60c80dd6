"""People: sharing sessions between them, and their visits to pages."""

import re

import httpx2

from tests.support.api import Session, ok

PROXY = "127.0.0.2"  # A loopback address from which tests act as a proxy.
READ, EDIT, MANAGE, OWNER = 1, 2, 3, 4
# An agent that anyone may upload.
PLAIN = {"name": "plain", "prompt": "Hello.", "executor": {"model": "gpt-5"}}


def grant(session, name, level):
    return session.api.put(f"{session.path}/permissions", json={"user_id": name, "level": level})


def share(session, client, level):
    """The session as that client sees it."""
    ok(grant(session, client.name, level))
    return Session(client, session.id)


class Visitor(httpx2.Client):
    """Keeps cookies and sends the CSRF token, as a browser on our pages does."""

    def __init__(self, server, headers=None, source="127.0.0.1"):
        transport = httpx2.HTTPTransport(local_address=source, verify=False)
        super().__init__(base_url=server.url, headers=headers, transport=transport, timeout=60)

    @property
    def csrf_token(self):
        if "csrftoken" not in self.cookies:
            self.get("/account", follow_redirects=True)
        return self.cookies["csrftoken"]

    def submit(self, path, **fields):
        return self.post(path, data=fields, headers={"X-CSRFToken": self.csrf_token})

    def new_token(self):
        return re.search(r"omni_[\w-]+", self.submit("/account/tokens", name="test").text)[0]


def behind_proxy(server, name=None, address=None):
    """A visitor of whom the proxy says who, or where, they are."""
    said = {"X-Forwarded-Email": name, "X-Forwarded-For": address}
    return Visitor(server, {key: value for key, value in said.items() if value}, PROXY)
