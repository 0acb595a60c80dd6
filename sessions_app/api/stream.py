"""The route of the event stream. It only authorises: `sessions_app.streaming` then takes over."""

import json
from dataclasses import asdict

from django.http import HttpResponse
from rest_framework import serializers
from rest_framework.request import Request

from omnigent.core.errors import Invalid
from sessions_app.api.base import View
from sessions_app.api.parsing import Shape, Text
from sessions_app.streaming.subscription import Ticket

TICKET_HEADER = "x-stream-ticket"
RECHECK = "omnigent.recheck"  # In the scope of a request that an open stream makes for itself.


class StreamQuery(Shape):
    tree = serializers.BooleanField(default=False, help_text="Also the events of all descendants.")
    after = serializers.IntegerField(
        min_value=0, required=False, help_text="As Last-Event-ID, which wins."
    )
    draft_of = Text(
        required=False, help_text="A session whose answer in progress is sent from its start."
    )


class Stream(View):
    def check_throttles(self, request: Request) -> None:
        if RECHECK not in request.META.get("asgi.scope", ()):
            super().check_throttles(request)

    def get(self, request: Request, session_id: str) -> HttpResponse:
        session = self.session()
        query = StreamQuery.read(request.query_params, "query")
        after = query.get("after")
        if given := request.headers.get("Last-Event-ID"):
            if not (given.isascii() and given.isdigit() and len(given) < 19):
                raise Invalid("Last-Event-ID must be the `id` of an event.")
            after = int(given)
        ticket = Ticket(
            self.user.pk, session.root_id, session.id, query["tree"], after, query.get("draft_of")
        )
        return HttpResponse(headers={TICKET_HEADER: json.dumps(asdict(ticket))})
