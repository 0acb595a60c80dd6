"""The route through which a client sends events to a session."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from rest_framework import serializers
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response

from omnigent.core.errors import Invalid
from omnigent.core.text import Json
from sessions_app import access, content
from sessions_app.access import Level
from sessions_app.api import client_tools
from sessions_app.api.base import View
from sessions_app.api.elicitations import Verdict
from sessions_app.api.errors import describe
from sessions_app.api.held import await_verdicts
from sessions_app.api.parsing import Shape, Text, optional_text
from sessions_app.lifecycle import (
    client_calls,
    compactions,
    endings,
    messages,
    requests,
    transcript,
    verdicts,
)
from sessions_app.lifecycle.tree import Tree, locked
from sessions_app.models import Session
from sessions_app.policies.evaluation import Decision
from sessions_app.policies.messages import decide

MAX_EVENTS = 100


class Event(Shape):
    type = Text()
    data = serializers.DictField(default=dict)  # type: ignore[assignment]
    tools = serializers.ListField(child=serializers.DictField(), required=False, allow_null=True)
    model_override = optional_text()


class Approval(Verdict):
    elicitation_id = Text()


class AssistantMessage(Shape):
    agent = Text()
    text = Text(None)


class ExternalItem(Shape):
    item_type = Text()
    item_data = serializers.DictField()
    response_id = optional_text()


@dataclass(frozen=True)
class Posted:
    tree: Tree
    session: Session
    author: str
    event: Json
    decision: Decision | None  # Of the policies, on a message.

    def data(self, shape: type[Shape]) -> Json:
        try:
            return shape.read(self.event["data"], "data")
        except ValidationError as error:
            raise Invalid(describe(error)) from None


def _user_message(event: Json) -> Json:
    data = content.item_data("message", event["data"])
    if data["role"] != "user":
        raise Invalid("data.role must be `user`.")
    return data if data.get("is_meta") else data | {"user_authored": True}


def _decide(session: Session, event: Json) -> Decision | None:
    if event["type"] == "slash_command":
        event = _as_message(session, event)
    if event["type"] != "message":
        return None
    return decide(session, _user_message(event), event.get("model_override"))


def _message(posted: Posted) -> Json:
    tools = posted.event.get("tools")
    return requests.submit(
        posted.tree,
        posted.session,
        _user_message(posted.event),
        posted.decision,
        author=posted.author,
        tools=client_tools.checked(tools, posted.session.spec()) if tools else (),
        model=posted.event.get("model_override"),
    )


def _slash_command(posted: Posted) -> Json:
    message = _as_message(posted.session, posted.event)
    answer = _message(replace(posted, event=message))
    if answer["queued"]:
        _store(posted, "slash_command", content.item_data("slash_command", posted.event["data"]))
    return answer


def _as_message(session: Session, event: Json) -> Json:
    """A slash command gives the model its skill's text, in a message that people are not shown."""
    access.require_use(session)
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


def _call_output(posted: Posted) -> Json:
    data = content.item_data("function_call_output", posted.event["data"])
    client_calls.answer(posted.tree, posted.session, **data)
    return {"queued": True, "item_id": data["call_id"]}


def _compact(posted: Posted) -> Json:
    compactions.request(posted.tree, posted.session)
    return {"queued": True}


def _interrupt(posted: Posted) -> Json:
    endings.interrupt(posted.tree, posted.session)
    return {"queued": False}


def _stop(posted: Posted) -> Json:
    endings.stop(posted.tree, posted.session)
    return {"queued": False}


def _approval(posted: Posted) -> Json:
    verdicts.resolve(posted.tree, posted.session, by=posted.author, **posted.data(Approval))
    return {"queued": False}


def _assistant_message(posted: Posted) -> Json:
    data = posted.data(AssistantMessage)
    return _store(posted, "message", content.assistant_message(data["text"], data["agent"]))


def _external_item(posted: Posted) -> Json:
    data = posted.data(ExternalItem)
    payload = content.item_data(data["item_type"], data["item_data"], "data.item_data")
    return _store(posted, data["item_type"], payload, data.get("response_id"))


def _store(posted: Posted, type_: str, data: Json, response_id: str | None = None) -> Json:
    messages.require_open(posted.session)
    item = transcript.add(
        posted.tree, posted.session, type_, data, author=posted.author, response_id=response_id
    )
    posted.tree.emit(posted.session, transcript.ITEM_DONE, item)
    return {"queued": False, "item_id": item.id}


HANDLERS: dict[str, Callable[[Posted], Json]] = {
    "message": _message,
    "slash_command": _slash_command,
    "function_call_output": _call_output,
    "compact": _compact,
    "interrupt": _interrupt,
    "stop_session": _stop,
    "approval": _approval,
    "external_assistant_message": _assistant_message,
    "external_conversation_item": _external_item,
}


class Events(View):
    def post(self, request: Request, session_id: str) -> Response:
        """One event or a list of them. A list is taken whole or not at all."""
        session = self.session(Level.EDIT)
        many = isinstance(request.data, list)
        given = request.data if many else [request.data]
        if not 1 <= len(given) <= MAX_EVENTS:
            raise Invalid(f"Send from 1 to {MAX_EVENTS} events at a time.")
        events = [Event.read(event) for event in given]
        if unknown := [event["type"] for event in events if event["type"] not in HANDLERS]:
            raise Invalid(f"Unknown event type {unknown[0]!r}; use one of {', '.join(HANDLERS)}.")
        decisions = [_decide(session, event) for event in events]
        with locked(session.root_id) as tree:
            session = tree.session(session_id)
            answers = [
                HANDLERS[event["type"]](Posted(tree, session, self.user.username, event, decision))
                for event, decision in zip(events, decisions, strict=True)
            ]
        if "respond-async" not in request.headers.get("Prefer", ""):
            answers = await_verdicts(session.root_id, answers)
        return Response(answers if many else answers[0], status=202)
