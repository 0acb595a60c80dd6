"""Keeps a history within the context window by replacing its older part with a summary."""

import logging
from collections.abc import Sequence
from itertools import takewhile

from omnigent.core.text import cut
from runners.harnesses import token_estimates
from runners.harnesses.base import Entry, Message, ModelError, ToolCall, ToolOutput
from runners.harnesses.recovery import REJECTED, history_without
from runners.policy_gates import inputs
from runners.prompting import history, summaries
from runners.prompting.history import History, is_answer, is_input
from runners.turn_context import TurnContext
from sessions_app.agents.executors import MODEL_LOOPS
from sessions_app.lifecycle import compactions, endings, outputs, transcript
from sessions_app.lifecycle.tree import write
from sessions_app.models import Dispatch, Turn
from sessions_app.wire import events

log = logging.getLogger(__name__)

KEPT_SHARE = 0.4  # Of the size at which compaction starts.
SMALLEST_WINDOW = 8000  # Assumed for a model that refuses less than its stated window.
MIN_SUSPECT_TOKENS = 4000
MAX_LISTED = 50


def load_history(ctx: TurnContext, instructions: str) -> History:
    """Returns the turn's history, compacted first if it nearly fills the context window."""
    past = history.load(ctx)
    if _is_automatic(ctx) and not past.just_compacted and _is_full(ctx, past, instructions):
        try:
            if _compact(ctx, past, ctx.context_window, _kept_tokens(ctx)):
                past = history.load(ctx)
        except ModelError as error:  # There may still be room for an answer.
            log.warning("Cannot compact session %s: %s", ctx.session.id, error.message)
    return past


def compact_or_raise(ctx: TurnContext, error: ModelError) -> None:
    """Compact if the provider found the history too long, or may have. Otherwise raise `error`."""
    is_too_long = error.code == "context_length_exceeded"
    if not (is_too_long or error.code in REJECTED) or not _is_automatic(ctx):
        raise error
    past = history.load(ctx)
    size = max(token_estimates.estimate_history(past.entries()), 2000)
    # A server may say "too long" in words that we do not know, so a long history gets one try.
    if not is_too_long and (past.just_compacted or size < MIN_SUSPECT_TOKENS):
        raise error
    window = min(ctx.context_window, max(size, SMALLEST_WINDOW))
    try:
        compacted = _compact(ctx, past, window, min(_kept_tokens(ctx), size // 2))
    except ModelError:
        if is_too_long:
            raise
        compacted = False
    if not compacted:
        raise error


def run_requested(ctx: TurnContext) -> bool:
    """Handle a `compact` event. Returns True if that was all the turn had to do."""
    inputs.screen_messages(ctx)
    past, failure = history.load(ctx), None
    try:
        if not past.just_compacted:
            _compact(ctx, past, ctx.context_window, _kept_tokens(ctx))
    except ModelError as error:  # The session is as usable as before, so it has not failed.
        failure = {"source": "llm", "code": error.code, "message": error.message}
    with ctx.lease.tx() as tree:
        if failure:
            transcript.add_output(tree, ctx.session, "error", failure, ctx.turn)
        if ctx.turn.compaction == Turn.Compaction.ONLY:
            endings.complete(tree, ctx.turn, "")
            return True
        write(ctx.turn, compaction=None)
    return False


def _is_automatic(ctx: TurnContext) -> bool:
    """Another agent's program compacts by itself, and a script has no window."""
    return ctx.spec.executor.harness in MODEL_LOOPS


def _threshold(ctx: TurnContext) -> float:
    return ctx.context_window * ctx.spec.compaction.trigger_threshold


def _kept_tokens(ctx: TurnContext) -> float:
    return _threshold(ctx) * KEPT_SHARE


def _is_full(ctx: TurnContext, past: History, instructions: str) -> bool:
    """Uses the larger of our estimate and the provider's last count plus what came since."""
    since = takewhile(lambda line: not is_answer(line.entry), reversed(past.lines))
    counted = (ctx.session.context_tokens or 0) + sum(line.tokens for line in since)
    estimated = (
        token_estimates.estimate_text(instructions)
        + token_estimates.estimate_history(past.summary_messages())
        + sum(line.tokens for line in past.lines)
    )
    return max(counted, estimated) >= _threshold(ctx)


def _compact(ctx: TurnContext, past: History, window: int, kept_tokens: float) -> bool:
    """Returns False if there is nothing to summarize."""
    entries = [line.entry for line in past.lines]
    start = first_kept_index(entries, ctx.spec.compaction.recent_window, kept_tokens)
    if not start:
        return False
    with ctx.lease.tx() as tree:
        tree.emit(ctx.session, events.CompactionStarted(response_id=ctx.turn.id))
    older = history_without(entries[:start], past.omitted)
    summary = summaries.summarize(ctx, past.summary, older, window)

    this_turn = [line.entry for line in past.lines[:start] if line.round >= ctx.turn.first_round]
    asked = [past.request, *(e.text for e in this_turn if isinstance(e, Message) and is_input(e))]
    request = outputs.head_and_tail(
        "\n\n".join(filter(None, asked)), token_estimates.max_output_chars(window)
    )
    after = History(past.lines[start:], summary, _open_work(ctx), request)
    data = {
        "summary": summary,
        "last_item_id": past.lines[start - 1].item_id,
        "token_count": token_estimates.estimate_history(after.entries()),
    }
    private = {"open_work": after.open_work, "request": request}
    read_from = min(line.seq for line in past.lines[start - 1 :])
    with ctx.lease.tx() as tree:
        compactions.store_summary(tree, ctx.turn, data, private, read_from)
    return True


def first_kept_index(entries: Sequence[Entry], recent: int, tokens: float) -> int:
    """Returns the index of the first entry to keep verbatim, or 0 if none can be dropped.

    Keeps the latest `recent` answers and their input, up to `tokens`. A history with no more than
    `recent` answers keeps half of them. The latest input is always kept.
    """
    answered = [
        is_answer(entry) and not (at and is_answer(entries[at - 1]))
        for at, entry in enumerate(entries)
    ]
    answers, size = sum(answered), token_estimates.estimate_history(entries)
    kept = recent if answers > recent else answers // 2
    earliest = 0 if answers else len(entries) // 2
    last_output = {e.call_id: at for at, e in enumerate(entries) if isinstance(e, ToolOutput)}
    start, unanswered = 0, set[str]()
    for at, entry in enumerate(entries, 1):
        answers, size = answers - answered[at - 1], size - token_estimates.estimate_entry(entry)
        if isinstance(entry, ToolCall) and last_output.get(entry.call_id, 0) >= at:
            unanswered.add(entry.call_id)
        elif isinstance(entry, ToolOutput):
            unanswered.discard(entry.call_id)
        if not unanswered and _ends_a_step(entry, entries[at] if at < len(entries) else None):
            start = at
            if answers <= kept and size <= tokens and at >= earliest:
                break
    return start


def _ends_a_step(entry: Entry, following: Entry | None) -> bool:
    if following is None:
        return not is_input(entry)
    return is_input(following) or isinstance(entry, ToolOutput)


def _open_work(ctx: TurnContext) -> str:
    """Lists the unfinished tasks and timers, which the summary might omit."""
    found = list(ctx.session.dispatches.filter(state__in=Dispatch.OPEN).order_by("id"))
    lines = [
        f"- {each.agent_name}, task id handle_{each.id}"
        if each.turn_id
        else f"- {each}, task id {each.child_id or each.id}: {cut(each.objective, 200)}"
        for each in found[:MAX_LISTED]
    ]
    if len(found) > MAX_LISTED:
        lines.append(f"- {len(found) - MAX_LISTED} more, which sys_session_list shows")
    lines += [f"- timer {timer.id}: {cut(timer.note, 200)}" for timer in ctx.session.timers.all()]
    return "\n".join(lines)
