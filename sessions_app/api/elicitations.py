"""Routes for approvals and questions."""

from typing import Literal

from rest_framework import serializers

from omnigent.core.text import Json
from sessions_app.accounts.access import Level
from sessions_app.api.parsing import InputSerializer
from sessions_app.api.routing import SESSION, ApiRequest, Router
from sessions_app.lifecycle import elicitations, resolutions
from sessions_app.lifecycle.transactions import locked
from sessions_app.models import Session
from sessions_app.wire import answers
from sessions_app.wire.answers import Open

router = Router("Sessions")


class Verdict(InputSerializer):
    action = serializers.ChoiceField(["accept", "decline", "cancel"])
    content = serializers.JSONField(default=None, allow_null=True)


class Elicitation(Open):
    status: Literal["pending", "resolved"]
    message: str | None = None


@router.route("GET", f"{SESSION}/elicitations/<elicitation_id>", Level.READ, answer=Elicitation)
def get_elicitation(request: ApiRequest, session: Session, elicitation_id: str) -> Json:
    """Read an approval or a question."""
    for asked in elicitations.pending_for(session):
        if asked.id == elicitation_id:
            return {"status": "pending", "message": asked.message, **asked.params}
    return {"status": "resolved"}


@router.route(
    "POST",
    f"{SESSION}/elicitations/<elicitation_id>/resolve",
    Level.EDIT,
    body=Verdict,
    answer=answers.Accepted,
    status=202,
)
def resolve_elicitation(request: ApiRequest, session: Session, elicitation_id: str) -> Json:
    """Answer an approval or a question."""
    verdict = request.validated_data
    with locked(session.root_id) as tree:
        resolutions.resolve(tree, session, elicitation_id, by=request.user.username, **verdict)
    return {"queued": False}
