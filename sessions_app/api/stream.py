"""The route of the event stream. It only authorises: `streaming` then takes over."""

from contextlib import suppress
from functools import partial

from django.http import HttpResponse
from rest_framework import serializers

from omnigent.core.db import TRANSIENT_DB_ERRORS
from omnigent.core.errors import Invalid
from sessions_app.accounts.access import Level
from sessions_app.api.parsing import InputSerializer, Text
from sessions_app.api.routing import SESSION, ApiRequest, Router
from sessions_app.api.streaming.subscription import DONE, StreamOptions, Subscription
from sessions_app.api.streaming.takeover import ACCESS_LOST, EVENT_STREAM, Client, take_over
from sessions_app.models import Session
from sessions_app.wire import Frame

router = Router("Sessions")


class StreamQuery(InputSerializer):
    tree = serializers.BooleanField(default=False, help_text="Also the events of all descendants.")
    after = serializers.IntegerField(
        min_value=0, required=False, help_text="As Last-Event-ID, which wins."
    )
    draft_of = Text(
        required=False, help_text="A session whose answer in progress is sent from its start."
    )


@router.route(
    "GET",
    f"{SESSION}/stream",
    Level.READ,
    query=StreamQuery,
    answer="text/event-stream",
)
def stream_events(request: ApiRequest, session: Session) -> HttpResponse:
    """Follow a session's events."""
    query = request.validated_query
    after = query.get("after")
    if given := request.headers.get("Last-Event-ID"):
        if not (given.isascii() and given.isdigit() and len(given) < 19):
            raise Invalid("Last-Event-ID must be the `id` of an event.")
        after = int(given)
    options = StreamOptions(
        session.root_id, session.id, query["tree"], after, query.get("draft_of")
    )
    take_over(request, partial(_stream, options, request.path))
    return HttpResponse()


async def _stream(options: StreamOptions, path: str, client: Client) -> None:
    async def write(frames: list[Frame]) -> None:
        await client.write(b"".join(frame.encode() for frame in frames))

    async def is_allowed() -> bool:
        return (await client.get(path)).status not in ACCESS_LOST

    await client.start(200, EVENT_STREAM)
    # After a database error it ends without `[DONE]`, so that its client reconnects.
    with suppress(*TRANSIENT_DB_ERRORS):
        await Subscription(options, write, is_allowed).run()
        await client.write(DONE)
