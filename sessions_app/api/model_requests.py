"""Routes for the requests that a session has sent to its model."""

from typing import Literal

from omnigent.core.text import Json
from sessions_app import wire
from sessions_app.accounts.access import Level
from sessions_app.api.paging import PageQuery, each, page
from sessions_app.api.parsing import Text
from sessions_app.api.routing import SESSION, ApiRequest, Router
from sessions_app.models import ModelRequest, Session
from sessions_app.observability import model_requests
from sessions_app.wire.answers import Answer, Identified, Page

router = Router("Model requests")


class RequestQuery(PageQuery):
    response_id = Text(required=False)


class ProviderError(Answer):
    code: str
    http_status: int | None
    message: str


class SentRequest(Identified):
    object: Literal["model_request"]
    response_id: str
    purpose: Literal["turn", "summary"]
    provider: str
    model: str
    path: str
    status: Literal["completed", "failed", "interrupted"]
    provider_request_id: str | None
    error: ProviderError | None
    seconds: float


class SentRequestWithBody(SentRequest):
    body: Json


def request_object(sent: ModelRequest) -> Json:
    same = ("response_id", "purpose", "provider", "model", "path", "status", "error")
    return {
        "id": sent.id,
        "object": "model_request",
        "created_at": wire.seconds(sent.started_at),
        "seconds": sent.seconds,
        "provider_request_id": sent.provider_request_id or None,
        **{field: getattr(sent, field) for field in same},
    }


@router.route(
    "GET", f"{SESSION}/model_requests", Level.READ, query=RequestQuery, answer=Page[SentRequest]
)
def list_model_requests(request: ApiRequest, session: Session) -> Json:
    """List the requests that a session has sent to its model, including failed attempts."""
    query, rows = request.validated_query, model_requests.listed(session)
    if "response_id" in query:
        rows = rows.filter(response_id=query["response_id"])
    return page(query, rows, each(request_object), by=("seq",))


@router.route(
    "GET", f"{SESSION}/model_requests/<request_id>", Level.READ, answer=SentRequestWithBody
)
def get_model_request(request: ApiRequest, session: Session, request_id: str) -> Json:
    """Read a request as it was sent, with secrets masked."""
    sent = model_requests.get(session, request_id)
    return request_object(sent) | {"body": model_requests.body_of(sent)}
