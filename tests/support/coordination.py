"""An environment, in the words that tests use."""

import secrets
import uuid

from tests.support.api import Session, ok


class Place:
    def __init__(self, api, name=None, create=True):
        self.api, self.name = api, name or f"line-{secrets.token_hex(4)}"
        self.path = f"/v1/environments/{self.name}"
        if create:
            assert api.post("/v1/environments", json={"name": self.name}).status_code == 201

    def get(self, route="", **params):
        return ok(self.api.get(f"{self.path}/{route}".rstrip("/"), params=params))

    def list(self, route, **params):
        return self.get(route, limit=1000, order="asc", **params)["data"]

    def post(self, route, session=None, **body):
        """The raw answer to an operation, done by a session or else by the person."""
        body |= {"session_id": session.id} if session else {}
        return self.api.post(f"{self.path}/{route}", json=body)

    def do(self, route, session=None, **body):
        return ok(self.post(route, session, **body))

    def patch(self, **body):
        return self.api.patch(self.path, json=body)

    def todo(self, title="Mend the roof", session=None, **body):
        """The route of a new to-do."""
        return f"todos/{self.do('todos', session, title=title, **body)['id']}"

    @property
    def holder(self):
        return self.get()["holder"]


def refused(response, status=409):
    """The message of a refusal."""
    assert response.status_code == status, response.text
    return response.json()["error"]["message"]


class Terminal(Session):
    """A Claude Code session, as the server hears it through the hooks."""

    def __init__(self, api, place=None):
        self.api, self.uuid = api, str(uuid.uuid4())
        self.query = {"environment": place.name} if place else {}
        self.greeting = self.context("SessionStart", source="startup")
        (row,) = ok(api.get("/v1/sessions", params={"limit": 1}))["data"]
        super().__init__(api, row["id"])

    def hook(self, event, **fields):
        body = {"hook_event_name": event, "session_id": self.uuid, **fields}
        return ok(self.api.post("/v1/hooks/claude", params=self.query, json=body))

    def context(self, event="PostToolUse", **fields):
        """What the answer to a hook tells the model."""
        output = self.hook(event, **fields).get("hookSpecificOutput", {})
        return output.get("additionalContext", "")

    def denial(self, tool="Write", **fields):
        """Why it may not use a tool, or None."""
        answer = self.hook("PreToolUse", tool_name=tool, tool_use_id="use", **fields)
        return answer.get("hookSpecificOutput", {}).get("permissionDecisionReason")

    @property
    def record(self):
        return self.get("/presence")
