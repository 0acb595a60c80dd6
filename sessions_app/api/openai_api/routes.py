"""The routes of OpenAI's API. A handler returns the run, and its `then` writes the answer."""

from dataclasses import replace
from functools import partial
from typing import Literal

from rest_framework import serializers

from omnigent.core.errors import Invalid, NotFound
from omnigent.core.text import Json
from sessions_app import wire
from sessions_app.accounts.access import Level
from sessions_app.api.links import base_url
from sessions_app.api.openai_api import answering, responses, retries
from sessions_app.api.openai_api.chat import ChatCompletion, ChatFormat, ChatRequest
from sessions_app.api.openai_api.errors import OpenAiView, unsupported
from sessions_app.api.openai_api.parameters import paragraphs, read_conversation
from sessions_app.api.openai_api.responses import OpenAiResponse, ResponseFormat, ResponseRequest
from sessions_app.api.parsing import InputSerializer
from sessions_app.api.routing import Access, ApiRequest, Router
from sessions_app.models import Agent, Dispatch, OpenAiRequest
from sessions_app.runs import results, starting
from sessions_app.wire.answers import Answer, List

router = Router("OpenAI's API")
route = partial(router.route, access=Access.USER, view=OpenAiView)


class OpenAiModel(Answer):
    id: str
    object: Literal["model"]
    created: int
    owned_by: str
    description: str | None


class ResponseQuery(InputSerializer):
    stream = serializers.BooleanField(required=False)


def _model_object(request: ApiRequest, agent: Agent) -> Json:
    return {
        "id": agent.name,
        "object": "model",
        "created": wire.seconds(agent.created_at),
        "owned_by": request.user.username if agent.owner_id else "system",
        "description": agent.definition().spec.description,
    }


def _find_agent(request: ApiRequest, model: str) -> Agent:
    try:
        return starting.find_agent(request.user, model)
    except NotFound as missing:
        raise NotFound(missing.message, code="model_not_found", param="model") from None


def _recorded(request: ApiRequest, new: starting.NewRun, **fields: object) -> starting.NewRun:
    row = retries.identity(request) | fields
    return replace(new, on_start=lambda run: OpenAiRequest.objects.create(run=run, **row))


def _retried_run(request: ApiRequest) -> Json | None:
    run_id = retries.claim_earlier_run(request)
    return results.run_object(results.find(request.user, run_id)) if run_id else None


def _previous_run(request: ApiRequest, response_id: str) -> Dispatch:
    param = "previous_response_id"
    try:
        run = responses.find(request.user, response_id, Level.EDIT)
    except NotFound as missing:
        raise NotFound(missing.message, code="previous_response_not_found", param=param) from None
    if run.state != Dispatch.State.COMPLETED:
        raise Invalid(f"{param}: that response has not completed.", param=param)
    return run


def _answer_chat(request: ApiRequest, run: Json) -> None:
    asked, run = ChatRequest.read(request.data), answering.current(request, run)
    answering.answer(request, run, ChatFormat(run, asked), stream=bool(asked.stream), wait=True)


def _answer_response(request: ApiRequest, run: Json) -> None:
    asked, run = ResponseRequest.read(request.data), answering.current(request, run)
    form = ResponseFormat(run, base_url(request))
    answering.answer(request, run, form, stream=bool(asked.stream), wait=not asked.background)


@route("GET", "/v1/models", answer=List[OpenAiModel])
def list_models(request: ApiRequest) -> Json:
    """List the agents that you can run, by name."""
    agents = sorted(starting.runnable_agents(request.user).items())
    return {"object": "list", "data": [_model_object(request, agent) for _, agent in agents]}


@route("GET", "/v1/models/<model>", answer=OpenAiModel)
def get_model(request: ApiRequest, model: str) -> Json:
    """Read an agent that you can run."""
    return _model_object(request, _find_agent(request, model))


@route("POST", "/v1/chat/completions", body=ChatRequest, answer=ChatCompletion, then=_answer_chat)
def create_chat_completion(request: ApiRequest) -> Json:
    """Run an agent on a conversation. With `stream`, the answer is OpenAI's chunks."""
    asked = ChatRequest.read(request.data)
    if run := _retried_run(request):
        return run
    _find_agent(request, asked.model)
    return results.run_object(starting.start(request.user, _recorded(request, asked.to_run())))


@route("POST", "/v1/responses", body=ResponseRequest, answer=OpenAiResponse, then=_answer_response)
def create_response(request: ApiRequest) -> Json:
    """Run an agent as a response. With `stream`, the answer is OpenAI's events."""
    asked = ResponseRequest.read(request.data)
    if run := _retried_run(request):
        return run
    if asked.background and asked.store is False:
        raise Invalid("A background response must be stored, or nobody can read it.", param="store")
    _find_agent(request, asked.model)
    conversation = read_conversation(
        responses.resolve_references(request.user, asked.input), "input"
    )
    previous_id = asked.previous_response_id
    previous = _previous_run(request, previous_id) if previous_id else None
    inherited = responses.request_of(previous.id).system_text if previous else ""
    system_text = paragraphs(inherited, conversation.system_text)
    new = asked.new_run(
        conversation,
        instructions=paragraphs(asked.instructions, system_text),
        output_schema=asked.output_schema(),
        reasoning_effort=asked.reasoning.effort if asked.reasoning else None,
    )
    new = _recorded(request, new, parameters=asked.repeated(), system_text=system_text)
    if previous:
        return results.run_object(starting.start_after(request.user, previous, new))
    return results.run_object(starting.start(request.user, new))


@route("GET", "/v1/responses/<response_id>", query=ResponseQuery, answer=OpenAiResponse)
def get_response(request: ApiRequest, response_id: str) -> Json:
    """Read a response, or stream it from its start. This needs read access to its session."""
    run = results.run_object(responses.find(request.user, response_id))
    if "starting_after" in request.query_params:
        raise unsupported("starting_after", "a response is streamed from its start.")
    form = ResponseFormat(run, base_url(request))
    if request.validated_query.get("stream"):
        answering.answer(request, run, form, stream=True, wait=True)
    return form.whole(run)


@route("POST", "/v1/responses/<response_id>/cancel", answer=OpenAiResponse)
def cancel_response(request: ApiRequest, response_id: str) -> Json:
    """Stop a response with its whole team. This needs edit access to its session."""
    results.cancel(responses.find(request.user, response_id, Level.EDIT))
    run = results.run_object(responses.find(request.user, response_id))
    return ResponseFormat(run, base_url(request)).whole(run)
