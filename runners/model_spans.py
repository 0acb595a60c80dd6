"""Makes a span of each attempt at a model call. Imported only if `settings.TRACES` is set."""

from collections.abc import Iterator, Sequence

from django.conf import settings
from django.utils import timezone

from omnigent.core.abort import Abort
from omnigent.core.ids import new_id
from omnigent.core.text import Json, to_json
from runners.harnesses.base import (
    Answer,
    Entry,
    Harness,
    Listener,
    Message,
    ModelError,
    Request,
    ToolCall,
    ToolOutput,
)
from runners.turn_context import TurnContext
from sessions_app.models import Session
from sessions_app.models.usage import TokenUsage
from sessions_app.observability.traces import content, export, spans

FINISH_REASONS = {"whole": "stop", "cut_off": "length", "refused": "content_filter"}


def traced(harness: Harness, ctx: TurnContext, purpose: str, *, screened: bool) -> Harness:
    """A `screened` answer has yet to pass the policies, so its content is left out."""
    root_id = ctx.session.root_id
    traceparent = Session.objects.filter(id=root_id).values_list("traceparent", flat=True).first()

    def run(request: Request, listener: Listener, abort: Abort) -> Answer:
        executor, started_at, error_type = request.executor, timezone.now(), None
        model = executor.model or executor.harness
        attributes: Json = {
            "gen_ai.conversation.id": ctx.session.id,
            "gen_ai.agent.name": ctx.session.agent_name,
            "gen_ai.provider.name": executor.provider or executor.harness,
            "gen_ai.request.model": model,
            "omnigent.purpose": str(purpose),
            "omnigent.outcome": "cancelled",
        }
        try:
            answer = harness(request, listener, abort)
        except ModelError as error:
            error_type = error.code
            attributes |= {"omnigent.outcome": "failed", **_usage(error.failed_attempts)}
            raise
        else:
            attributes |= _answer(answer, settings.TRACE_CONTENT and not screened)
            return answer
        finally:
            times = (started_at, timezone.now())
            if settings.TRACE_CONTENT:
                attributes |= _prompt(request)
            parent_key = spans.agent_key(ctx.turn)
            span = export.Span(new_id(), parent_key, "chat", model, *times, attributes, error_type)
            export.send(root_id, traceparent, span)

    return run


def _prompt(request: Request) -> Json:
    instructions = [content.text_part(content.text(request.instructions))]
    return {
        "gen_ai.system_instructions": to_json(instructions),
        "gen_ai.input.messages": content.messages(_newest_first(request.history)),
    }


def _answer(answer: Answer, with_content: bool) -> Json:
    reason = FINISH_REASONS.get(answer.ending, answer.ending)
    if reason == "stop" and any(isinstance(each, ToolCall) for each in answer.output):
        reason = "tool_call"
    output = content.messages(_newest_first(answer.output), reason) if with_content else None
    return {
        "omnigent.outcome": "completed",
        "gen_ai.provider.name": answer.usage.provider,
        "gen_ai.response.model": answer.usage.model,
        "gen_ai.response.finish_reasons": [reason],
        "gen_ai.output.messages": output,
        **_usage([answer.usage]),
    }


def _usage(usages: Sequence[TokenUsage]) -> Json:
    if not usages:
        return {}
    costs = [each.cost_usd for each in usages if each.cost_usd is not None]
    return {
        "gen_ai.usage.input_tokens": sum(each.input_tokens for each in usages),
        "gen_ai.usage.output_tokens": sum(each.output_tokens for each in usages),
        "gen_ai.usage.cache_read.input_tokens": sum(each.cache_read_tokens for each in usages),
        "gen_ai.usage.cache_creation.input_tokens": sum(each.cache_write_tokens for each in usages),
        "omnigent.cost_usd": sum(costs) if costs else None,
    }


def _newest_first(entries: Sequence[Entry]) -> Iterator[tuple[str, Json]]:
    """Each entry's role and part. Attachments and reasoning are left out."""
    for entry in reversed(entries):
        match entry:
            case Message():
                yield entry.role, content.text_part(entry.text)
            case ToolCall():
                call = {"id": entry.call_id, "name": entry.name, "arguments": entry.arguments}
                yield "assistant", {"type": "tool_call", **call}
            case ToolOutput():
                output = {"id": entry.call_id, "response": entry.output}
                yield "tool", {"type": "tool_call_response", **output}
