"""The route through which a client sends events to a session."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field, ValidationError
from rest_framework import serializers
from rest_framework.response import Response

from omnigent.core.errors import Invalid
from omnigent.core.text import Json
from sessions_app import content
from sessions_app.accounts import access
from sessions_app.accounts.access import Level
from sessions_app.api import client_tools, idempotency
from sessions_app.api.approval_wait import await_verdicts
from sessions_app.api.event_bodies import (
    Approval,
    AssistantMessage,
    EventBody,
    ExternalItem,
    Interrupt,
)
from sessions_app.api.parsing import InputSerializer, Text, optional_text
from sessions_app.api.routing import SESSION, ApiRequest, Router
from sessions_app.content import Payload
from sessions_app.lifecycle import (
    calls,
    compactions,
    engine,
    resolutions,
    retries,
    stopping,
    transcript,
)
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Session
from sessions_app.policies import held_messages
from sessions_app.policies.evaluation import Decision
from sessions_app.policies.messages import SentMessage, evaluate_and_lock
from sessions_app.wire import answers
from sessions_app.wire.events import OutputItemDone

router = Router("Sessions")


MAX_EVENTS = 100


class Event(InputSerializer):
    type = Text()
    data = serializers.DictField(default=dict)  # type: ignore[assignment]
    tools = serializers.ListField(child=serializers.DictField(), required=False, allow_null=True)
    model_override = optional_text()
    steer = serializers.BooleanField(default=False, allow_null=True)


@dataclass(frozen=True)
class PostedEvent:
    tree: Tree
    session: Session
    author: str
    event: Json
    decision: Decision | None  # What the policies decided, if the event is a message.

    def data(self, model: type[Payload]) -> Json:
        try:
            return model.model_validate(self.event["data"]).model_dump()
        except ValidationError as error:
            raise Invalid(content.explain(error, "data")) from None


def _user_message(event: Json) -> Json:
    data = content.item_data("message", event["data"])
    if data["role"] != "user":
        raise Invalid("data.role must be `user`.")
    return data if data.get("is_meta") else data | {"user_authored": True}


def _for_policies(session: Session, event: Json) -> SentMessage | None:
    if event["type"] == "slash_command":
        event = _as_message(session, event)
    if event["type"] != "message":
        return None
    return SentMessage(_user_message(event), event.get("model_override"))


def _message(posted: PostedEvent) -> Json:
    tools = posted.event.get("tools")
    return held_messages.submit(
        posted.tree,
        posted.session,
        _user_message(posted.event),
        posted.decision,
        author=posted.author,
        tools=client_tools.validate(tools, posted.session.spec()) if tools else (),
        model=posted.event.get("model_override"),
        steer=bool(posted.event["steer"]),
    )


def _slash_command(posted: PostedEvent) -> Json:
    message = _as_message(posted.session, posted.event)
    answer = _message(replace(posted, event=message))
    if answer["queued"]:
        _store(posted, "slash_command", content.item_data("slash_command", posted.event["data"]))
    return answer


def _as_message(session: Session, event: Json) -> Json:
    """Turns a slash command into a hidden message that holds its skill's text."""
    access.require_agent_access(session)
    command = content.item_data("slash_command", event["data"])
    name = command["name"]
    skills = {skill.name: skill for skill in session.spec().skills if skill.user_invocable}
    if command["kind"] != "skill":
        raise Invalid("data.kind must be `skill`.")
    if name not in skills:
        raise Invalid(f"There is no skill /{name}. The skills: {', '.join(skills) or 'none'}.")
    data = content.user_message(f"/{name} {command['arguments']}".strip(), is_meta=True)
    text = f"Follow this skill:\n\n{skills[name].instructions}"
    data["content"].append({"type": "input_text", "text": text})
    return event | {"type": "message", "data": data}


def _call_output(posted: PostedEvent) -> Json:
    data = content.item_data("function_call_output", posted.event["data"])
    calls.take_client_output(posted.tree, posted.session, **data)
    return {"queued": True, "item_id": data["call_id"]}


def _compact(posted: PostedEvent) -> Json:
    compactions.request(posted.tree, posted.session)
    return {"queued": True}


def _retry(posted: PostedEvent) -> Json:
    retries.try_again(posted.tree, posted.session)
    return {"queued": True}


def _interrupt(posted: PostedEvent) -> Json:
    stopping.interrupt(posted.tree, posted.session, **posted.data(Interrupt))
    return {"queued": False}


def _stop(posted: PostedEvent) -> Json:
    stopping.stop(posted.tree, posted.session)
    return {"queued": False}


def _approval(posted: PostedEvent) -> Json:
    resolutions.resolve(posted.tree, posted.session, by=posted.author, **posted.data(Approval))
    return {"queued": False}


def _assistant_message(posted: PostedEvent) -> Json:
    data = posted.data(AssistantMessage)
    return _store(posted, "message", content.assistant_message(data["text"], data["agent"]))


def _external_item(posted: PostedEvent) -> Json:
    data = posted.data(ExternalItem)
    payload = content.item_data(data["item_type"], data["item_data"], "data.item_data")
    return _store(posted, data["item_type"], payload, data.get("response_id"))


def _store(posted: PostedEvent, type_: str, data: Json, response_id: str | None = None) -> Json:
    posted.session.require_open()
    item = transcript.add(
        posted.tree,
        posted.session,
        type_,
        data,
        author=posted.author,
        response_id=response_id,
        outcome=data.pop("outcome", None),
    )
    posted.tree.emit(posted.session, OutputItemDone(item))
    return {"queued": False, "item_id": item.id}


HANDLERS: dict[str, Callable[[PostedEvent], Json]] = {
    "message": _message,
    "slash_command": _slash_command,
    "function_call_output": _call_output,
    "compact": _compact,
    "retry": _retry,
    "interrupt": _interrupt,
    "stop_session": _stop,
    "approval": _approval,
    "external_assistant_message": _assistant_message,
    "external_conversation_item": _external_item,
}


def _handle(posted: PostedEvent) -> Json:
    """Advances the engine after each event, so that a list acts like separate requests."""
    answer = HANDLERS[posted.event["type"]](posted)
    engine.advance(posted.tree)
    return answer


@router.route(
    "POST",
    f"{SESSION}/events",
    Level.EDIT,
    body=EventBody | Annotated[list[EventBody], Field(min_length=1, max_length=MAX_EVENTS)],
    answer=answers.Accepted | list[answers.Accepted],
    status=202,
)
def post_events(request: ApiRequest, session: Session) -> Json | list[Json]:
    """Send a message or a command. A list of them is applied in one transaction."""
    many = isinstance(request.data, list)
    given = request.data if many else [request.data]
    if not 1 <= len(given) <= MAX_EVENTS:
        raise Invalid(f"Send from 1 to {MAX_EVENTS} events at a time.")
    events = [Event.read(event) for event in given]
    if unknown := [event["type"] for event in events if event["type"] not in HANDLERS]:
        raise Invalid(f"Unknown event type {unknown[0]!r}; use one of {', '.join(HANDLERS)}.")
    sent = [_for_policies(session, event) for event in events]
    with evaluate_and_lock(session, sent) as (tree, decisions):
        session = tree.session(session.id)
        answers = [
            _handle(PostedEvent(tree, session, request.user.username, event, decision))
            for event, decision in zip(events, decisions, strict=True)
        ]
    idempotency.commit(Response(answers if many else answers[0], status=202))
    if "respond-async" not in request.headers.get("Prefer", ""):
        answers = await_verdicts(session.root_id, answers)
    return answers if many else answers[0]
