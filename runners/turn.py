"""The story of a turn: ask the model, run its calls, and again until it has answered.

Each step is committed before the next begins, so a turn can be taken up anywhere by any runner.
"""

import logging
from collections.abc import Callable

from django.utils import timezone

from omnigent.core.db import AWAY, release_connection
from omnigent.core.errors import Refusal
from runners import calling, compaction, hosting, output_schema, prompt
from runners.checkpoints import inputs, outputs
from runners.checkpoints.gate import Denied
from runners.deltas import Deltas, Unheard
from runners.drafts import drafted
from runners.harnesses import retry
from runners.harnesses.base import ModelError, Request
from runners.history import is_answer
from runners.tools.base import Toolbox
from runners.tools.registry import schemas, toolbox_for
from runners.work import Work
from sessions_app import access, content, metrics, prices
from sessions_app.lifecycle import answers, budgets, calls, endings, leases, recovery, transcript
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Call

log = logging.getLogger(__name__)

# For a turn with no input of its own: a retry of one that had answered, or one woken for a child's
# question that has been answered since. Providers refuse a history that ends with an answer.
NOTHING_NEW = "[System: nothing new has come. Go on if work is left, or give your answer again.]"


def run(work: Work, open_calls: list[Call], draining: Callable[[], bool]) -> None:
    """Carry a claimed turn on until it ends or parks. Raises `Aborted` if it is taken away."""
    try:
        with hosting.program(work):
            _carry_on(work, open_calls, draining)
    except Denied as denied:
        outputs.answer_with(work, denied)
    except ModelError as error:
        _fail(work, "llm", error.code, error.message)
    except Refusal as error:
        _fail(work, "execution", error.code, error.message)
    except AWAY:
        raise  # The database is away. The lease lapses, and the turn is taken up again.
    except Exception as error:
        with work.lease.tx():  # If the turn is gone, it only missed rows that went with it.
            log.exception("Turn %s failed", work.turn.id)
        message = f"The turn failed with {type(error).__name__}; the server's log has the details."
        _fail(work, "execution", "internal_error", message)


def _carry_on(work: Work, open_calls: list[Call] | None, draining: Callable[[], bool]) -> None:
    access.require_use(work.session)
    tools = toolbox_for(work)
    while open_calls is not None:
        if draining():
            with work.lease.tx() as tree:
                recovery.hand_back(tree, work.turn)
            return
        if open_calls:
            usable = hosting.with_own_tools(work, tools, open_calls)
            all_done = calling.run(work, usable, open_calls)
            open_calls = [] if all_done else leases.park_unless_ready(work.lease)
        elif work.turn.background:
            with work.lease.tx() as tree:
                endings.complete_background(tree, work.turn)
            return
        elif work.turn.held_answer:
            open_calls = _release(work, *outputs.screen_answer(work))
        elif work.turn.compaction:
            open_calls = compaction.on_request(work)
        else:
            open_calls = _ask_model(work, tools)


def _ask_model(work: Work, tools: Toolbox) -> list[Call] | None:
    """Get and store one answer. Gives its calls, or None if the turn is over."""
    executor = work.executor
    if work.turn.answers >= executor.max_iterations:
        message = f"The turn reached its limit of {executor.max_iterations} model calls."
        raise Refusal(message, code="max_iterations")
    inputs.screen_messages(work)
    inputs.screen_results(work)
    instructions = prompt.instructions(work)
    history = compaction.fitted(work, instructions)
    if history and is_answer(history[-1]):
        with work.lease.tx() as tree:
            cue = content.user_message(NOTHING_NEW, is_meta=True)
            transcript.add_input(tree, work.session, cue, turn=work.turn)
        return []
    if not budgets.allow_model_call(work.lease, executor):
        return None
    request = Request(
        executor=executor,
        instructions=instructions,
        history=history,
        tools=schemas(work, tools, history),
        web_search="web_search" in work.spec.builtins,
        trusted=work.definition.trusted,
        cache_key=work.session.id,
        host=work.host,
    )
    inputs.screen_request(work, request)
    watched = outputs.are_watched(work)
    release_connection()

    deltas, started_at = Deltas(work), timezone.now()
    try:
        with deltas.recapping():
            answer = retry.answer(request, Unheard() if watched else deltas, work.abort)
    except ModelError as error:
        compaction.make_room(work, error)
        return []  # The history is shorter now: ask again.
    metrics.MODEL_LATENCY.observe((timezone.now() - started_at).total_seconds())
    drafts, text = drafted(answer, work.session.agent_name, tools)
    window = prices.context_window(executor, answer.spend.model)
    answered = work.turn.answers
    if not watched:
        deltas.finish(text)

    def store(tree: Tree) -> list[Call] | None:
        if work.turn.answers > answered:
            return calls.open_in(work.turn)
        if watched:
            answers.record(tree, work.turn, [], answer.spend, started_at, window)
            answers.hold(work.turn, drafts, answer.spend)
            return []
        opened = answers.record(tree, work.turn, drafts, answer.spend, started_at, window)
        if not opened:
            _complete(tree, work, text)
        return opened or None

    return work.lease.insist(work.turn, store)


def _release(work: Work, drafts: list[answers.Draft], text: str) -> list[Call] | None:
    """Store an answer as the policies left it."""
    Deltas(work).finish(text)
    with work.lease.tx() as tree:
        opened = answers.release(tree, work.turn, drafts)
        if not opened:
            _complete(tree, work, text)
    return opened or None


def _complete(tree: Tree, work: Work, text: str) -> None:
    result, flaw = output_schema.check(work.spec.delegation.output_schema, text)
    endings.complete(tree, work.turn, result, flaw)


def _fail(work: Work, source: str, code: str, message: str) -> None:
    log.info("Turn failed with %s", code)
    work.lease.insist(work.turn, lambda tree: endings.fail(tree, work.turn, source, code, message))
