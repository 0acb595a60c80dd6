"""The stream's events as one discriminated union, built from `wire.events`."""

import dataclasses
from functools import cache, reduce
from operator import or_
from typing import Any, Literal

from pydantic import Field, RootModel, create_model

from omnigent.core.text import Json
from sessions_app.wire import events
from sessions_app.wire.answers import Answer


class Envelope(Answer):
    sequence_number: int = Field(
        default_factory=int, description="The event's id. Events that are not stored have none."
    )
    conversation_id: str = Field(
        default_factory=str, description="The session. Heartbeats and `session.reset` have none."
    )


@cache
def stream_event() -> Any:
    union = reduce(or_, map(_model, events.TYPES.values()))
    return create_model(
        "StreamEvent", __base__=RootModel, root=(union, Field(discriminator="type"))
    )


def _model(event: Any) -> type[Envelope]:
    fields: Json = getattr(event, "published_as", None) or {
        field.name: _published(field) for field in dataclasses.fields(event)
    }
    fields = {"type": Literal[event.type]} | fields
    return create_model(event.__name__, __base__=Envelope, __doc__=event.__doc__, **fields)


def _published(field: dataclasses.Field[Any]) -> Any:
    (type_,) = getattr(field.type, "__metadata__", [field.type])
    # A factory makes a field optional without publishing a default.
    return (type_, Field(default_factory=object) if field.default is events.OMITTED else ...)
