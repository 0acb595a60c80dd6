"""A user message as the `request` phase sees it."""

from files import blobs
from files.kinds import Kind, kind_of
from files.models import File
from omnigent.core.text import Json, clean
from sessions_app import content, wire
from sessions_app.models import Session
from sessions_app.policies.evaluation import Decision
from sessions_app.policies.screen import Screen


def request_data(session: Session, message: Json) -> Json:
    files = File.objects.filter(session=session, id__in=content.file_ids(message)).order_by("id")
    attachments = [
        {"filename": file.name, "content_type": file.content_type, "text": _text(file)}
        for file in files
    ]
    return {"user_content": wire.message_text(message), "attachments": attachments}


def decide(session: Session, message: Json, model: str | None = None) -> Decision | None:
    """Call it outside any transaction, for `lifecycle.requests.submit`. None: no policy looks."""
    screen = Screen.of(session, model)
    if not screen.sees("request"):
        return None
    with screen.deciding("request", request_data(session, message)) as (_, decision):
        return decision


def _text(file: File) -> str:
    is_text = kind_of(file.content_type) is Kind.TEXT
    return clean(blobs.read(file.blob).decode("utf-8-sig", "replace")) if is_text else ""
