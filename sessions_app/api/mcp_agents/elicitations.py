"""A run's approvals and questions as MCP elicitations, in both generations of the protocol.

Since 2026-07-28 an elicitation is a call's result, and the client calls again with the answer.
Before that it was a request on the call's stream, whose response comes in a POST of its own, to any
process. So that no process keeps state, the request's id names what it asks about, and the MCP
session's id says whether the client can show forms.
"""

import re
import secrets

from mcp import types

from omnigent.core.text import Json

SESSION_HEADER = "mcp-session-id"
_SHOWS_FORMS = "forms-"
_NO_FIELDS = {"type": "object", "properties": {}}


def form(request: Json) -> types.ElicitRequest:
    """An approval is a form with no fields, which the person accepts or declines."""
    params = request["params"]
    message = "\n\n".join(filter(None, [params["message"], params.get("content_preview")]))
    schema = params["requestedSchema"] or _NO_FIELDS
    return types.ElicitRequest(
        params=types.ElicitRequestFormParams(message=message, requested_schema=schema)
    )


def shows_forms(capabilities: types.ClientCapabilities | None) -> bool:
    modes = capabilities.elicitation if capabilities else None
    return modes is not None and (modes.form is not None or modes.url is None)


def resolve_path(session_id: str, elicitation_id: str) -> str:
    return f"/v1/sessions/{session_id}/elicitations/{elicitation_id}/resolve"


def new_session_id() -> str:
    """For a client of the earlier protocol that shows forms. It grants nothing."""
    return _SHOWS_FORMS + secrets.token_hex(16)


def session_shows_forms(headers: dict[str, str]) -> bool:
    return headers.get(SESSION_HEADER, "").startswith(_SHOWS_FORMS)


def new_request_id(session_id: str, elicitation_id: str) -> str:
    return f"{session_id}/{elicitation_id}/{secrets.token_hex(4)}"


def path_answered_by(request_id: object) -> str | None:
    """The route that takes the response to a request with this id."""
    found = re.fullmatch(r"(\w+)/(\w+)/\w+", str(request_id), re.ASCII)
    return resolve_path(found[1], found[2]) if found else None
