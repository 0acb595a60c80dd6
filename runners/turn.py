"""The main loop of a turn: ask the model, run its tool calls, and repeat until it has answered.

Each step is committed before the next begins, so any runner can resume a turn at any step.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict
from enum import Enum, auto
from typing import NamedTuple

from django.utils import timezone

from omnigent.core.bus import PROVIDER_CHANGES, bus
from omnigent.core.db import TRANSIENT_DB_ERRORS
from omnigent.core.errors import Refusal
from omnigent.core.text import clean, cut
from runners import hosted_programs, output_schema, reminders, tool_calls, workspace_steps
from runners.deltas import DeltaPublisher
from runners.drafts import drafts_from
from runners.harnesses import retry
from runners.harnesses.base import Ending, ModelError, Omission, Request, SilentListener
from runners.policy_gates import inputs, outputs
from runners.policy_gates.gate import Denied
from runners.policy_gates.spending import TurnMeter
from runners.prompting import compaction, folding, output_images, system_prompt
from runners.request_log import RequestLog
from runners.tools import mcp
from runners.tools.base import Toolbox
from runners.tools.registry import schemas, toolbox_for
from runners.turn_context import TurnContext
from sessions_app.accounts import access
from sessions_app.lifecycle import answers, calls, endings, leases, phases, transcript
from sessions_app.lifecycle import inputs as pending_input
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Call
from sessions_app.observability import metrics
from sessions_app.providers import prices
from sessions_app.usage import caps

log = logging.getLogger(__name__)


class Next(Enum):
    STEP = auto()  # No call is open, so the turn's state decides what the next step is.
    STOP = auto()  # The turn has ended, parked or paused.


class RunCalls(NamedTuple):
    calls: list[Call]


StepResult = Next | RunCalls


def run(ctx: TurnContext, open_calls: list[Call], draining: Callable[[], bool]) -> None:
    """Run a claimed turn until it ends or parks. Raises `Aborted` if its lease is lost."""
    try:
        with (
            bus().subscribe(PROVIDER_CHANGES, ctx.note_provider_change),
            workspace_steps.around_turn(ctx),
            hosted_programs.program(ctx),
        ):
            _run_steps(ctx, open_calls, draining)
    except Denied as denied:
        outputs.end_with_denial(ctx, denied)
    except ModelError as error:
        _fail(ctx, "llm", error.code, error.message)
    except Refusal as error:
        _fail(ctx, "execution", error.code, error.message)
    except TRANSIENT_DB_ERRORS:
        raise  # The database is unavailable. The lease expires, and the turn is resumed.
    except Exception as error:
        with ctx.lease.tx():  # Raises if the turn was deleted, which explains the error.
            log.exception("Turn %s failed", ctx.turn.id)
        message = f"The turn failed with {type(error).__name__}; the server's log has the details."
        _fail(ctx, "execution", "internal_error", message)


def _run_steps(ctx: TurnContext, open_calls: list[Call], draining: Callable[[], bool]) -> None:
    access.require_agent_access(ctx.session)
    tools, result = toolbox_for(ctx), _after(open_calls)
    while result is not Next.STOP:
        ctx.begin_step()
        if draining():
            with ctx.lease.tx() as tree:
                leases.hand_back(tree, ctx.turn)
            return
        if isinstance(result, RunCalls):
            result = _run_calls(ctx, tools, result.calls)
        elif ctx.turn.background:
            with ctx.lease.tx() as tree:
                endings.complete_background(tree, ctx.turn)
            return
        elif ctx.turn.held_answer:
            result = _store_held_answer(ctx, *outputs.screen_answer(ctx))
        elif ctx.turn.compaction:
            ended = compaction.run_requested(ctx)
            result = Next.STOP if ended else Next.STEP
        else:
            tools = toolbox_for(ctx) if mcp.have_changed(ctx) else tools
            result = _ask_model(ctx, tools)


def _after(open_calls: list[Call]) -> StepResult:
    return RunCalls(open_calls) if open_calls else Next.STEP


def _run_calls(ctx: TurnContext, tools: Toolbox, open_calls: list[Call]) -> StepResult:
    """Run the calls that are ready, and park the turn if the rest are all waiting."""
    tools = hosted_programs.with_program_tools(ctx, tools, open_calls)
    still_open = tool_calls.run(ctx, tools, open_calls)
    only_repeats = all(call.id in ctx.repeated_sends for call in open_calls)
    if still_open == [] and only_repeats and not ctx.host:
        with ctx.lease.tx() as tree:  # The model would keep repeating them. The result wakes it.
            return _complete(tree, ctx, "", "whole")
    return Next.STOP if still_open is None else _after(still_open)


def _ask_model(ctx: TurnContext, tools: Toolbox) -> StepResult:
    """Get one answer from the model and store it."""
    executor = ctx.executor
    if ctx.turn.answers >= executor.max_iterations:
        message = f"The turn reached its limit of {executor.max_iterations} model calls."
        raise Refusal(message, code="max_iterations")
    _take_input(ctx)
    instructions = system_prompt.instructions(ctx)
    past = compaction.load_history(ctx, instructions)
    if reminder := reminders.due(ctx, past):
        with ctx.lease.tx() as tree:
            reminders.add(tree, ctx, reminder)
        return Next.STEP
    if not caps.within_budgets(ctx.lease, executor):
        return Next.STOP
    history = output_images.with_images(ctx, folding.fold_notices(ctx, past.entries()))
    request_log, meter = RequestLog(ctx), TurnMeter(ctx)
    screened = outputs.needs_screening(ctx)
    request = Request(
        executor=executor,
        instructions=instructions,
        history=history,
        tools=schemas(ctx, tools, history),
        web_search="web_search" in ctx.spec.builtins and executor.has_web_search,
        trusted=ctx.definition.trusted,
        cache_key=ctx.session.id,
        host=ctx.host,
        meter=meter,
        list_sources=ctx.output_schema is None,
        omitted=past.omitted,
        rejected_items=past.rejected_items,
        caller=ctx.caller,
        # A program repeats its answers as it wrote them, with whatever a policy has removed.
        attempts=None if ctx.host and screened else request_log.attempts,
    )
    inputs.screen_request(ctx, request)

    deltas, started_at = DeltaPublisher(ctx), timezone.now()
    try:
        with request_log.recording(), deltas.replaying_draft():
            answer = retry.answer(request, SilentListener() if screened else deltas, ctx.abort)
    except ModelError as error:
        phases.add_backoff(ctx.turn, 0)
        compaction.compact_or_raise(ctx, error)
        return Next.STEP  # The history is shorter now: ask again.
    metrics.MODEL_LATENCY.observe((timezone.now() - started_at).total_seconds())
    drafts, text = drafts_from(answer, ctx.session.agent_name, tools)
    window = prices.context_window(executor, answer.usage.model)
    answered = ctx.turn.answers
    if not screened:
        deltas.finish(text)
    held = screened or workspace_steps.before_answer(ctx, drafts)

    def store(tree: Tree) -> StepResult:
        if ctx.turn.answers > answered:
            return _after(calls.open_in(ctx.turn))
        request_log.store()
        _report_omissions(tree, ctx, [each for each in answer.omitted if each not in past.omitted])
        if held:
            answers.record(tree, ctx.turn, [], answer.usage, started_at, window)
            answers.hold(ctx.turn, drafts, answer.usage, answer.ending)
            return Next.STEP
        opened = answers.record(tree, ctx.turn, drafts, answer.usage, started_at, window)
        return RunCalls(opened) if opened else _complete(tree, ctx, text, answer.ending)

    with meter.recording_on_failure([answer.usage], started_at):
        return ctx.lease.commit_with_retry(ctx.turn, store)


def _report_omissions(tree: Tree, ctx: TurnContext, omitted: Sequence[Omission]) -> None:
    """Tell the user what was left out. Later requests read the same item, and leave it out too."""
    if omitted:
        message = cut(clean("\n".join(each.message for each in omitted)), 4000)
        data = {"source": "llm", "code": "input_omitted", "message": message}
        private = clean({"omitted": list(map(asdict, omitted))})
        transcript.add_output(tree, ctx.session, "error", data, ctx.turn, private)


def _take_input(ctx: TurnContext) -> None:
    """Prepare the input that the next model call reads."""
    inputs.screen_messages(ctx)
    pending = pending_input.waiting(ctx.session)
    inputs.screen_results(ctx, pending)
    if pending_input.has_steering(pending):
        with ctx.lease.tx() as tree:
            pending_input.take_steering(tree, ctx.session, ctx.turn)


def _store_held_answer(ctx: TurnContext, drafts: list[answers.Draft], text: str) -> StepResult:
    """Store an answer that the policies have passed. A final one delivers its worktree first."""
    if outputs.needs_screening(ctx):
        DeltaPublisher(ctx).finish(text)
    ending, delivery = ctx.turn.held_answer.get("ending", "whole"), None
    may_deliver = workspace_steps.before_answer(ctx, drafts)

    def must_deliver() -> bool:
        if not may_deliver or reminders.must_finish(ctx, ending):
            return False
        _, schema_error = output_schema.check(ctx.output_schema, text)
        return endings.is_final(ctx.session, ctx.turn, text, schema_error)

    if must_deliver():
        delivery = workspace_steps.deliver(ctx, text)
    elif may_deliver:
        workspace_steps.snapshot(ctx)
    with ctx.lease.tx() as tree:
        if delivery is None and must_deliver():  # Its last child has been stopped meanwhile.
            return Next.STEP
        opened = answers.release(tree, ctx.turn, drafts)
        if delivery:
            workspace_steps.report(tree, ctx, delivery)
        return RunCalls(opened) if opened else _complete(tree, ctx, text, ending)


def _complete(tree: Tree, ctx: TurnContext, text: str, ending: Ending) -> StepResult:
    """End the turn with an answer that has no calls, unless a person has steered it meanwhile.

    A task's answer must not be replaced, so in a task the person's message gets its own turn.
    """
    may_continue = ctx.turn.task_id is None and ctx.turn.answers < ctx.executor.max_iterations
    if may_continue and pending_input.has_steering(pending_input.waiting(ctx.session)):
        return Next.STEP
    if reminders.must_finish(ctx, ending):
        if (error := reminders.ask_again(tree, ctx, ending)) is None:
            return Next.STEP
        endings.fail(tree, ctx.turn, "llm", error.code, error.message)
        return Next.STOP
    result, schema_error = output_schema.check(ctx.output_schema, text)
    endings.complete(tree, ctx.turn, result, schema_error)
    return Next.STOP


def _fail(ctx: TurnContext, source: str, code: str, message: str) -> None:
    log.info("Turn failed with %s", code)
    ctx.lease.commit_with_retry(
        ctx.turn, lambda tree: endings.fail(tree, ctx.turn, source, code, message)
    )
