"""Runs the tool calls of one answer, until each has an output or is waiting."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

from django.db import connection

from omnigent.core import logs
from omnigent.core.db import release_connection
from omnigent.core.errors import Invalid, Refusal
from omnigent.core.text import to_json
from runners.harnesses.base import parse_arguments
from runners.policy_gates.tools import screen_calls
from runners.tools.base import WAIT, Effect, Invocation, Toolbox, ToolFailure
from runners.turn_context import TurnContext
from sessions_app.agents.signatures import InvalidArguments
from sessions_app.coordination import presence
from sessions_app.lifecycle import calls, engine, leases
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Call, CallOutcome

MAX_PARALLEL = 64
MAX_PER_COMMIT = 50  # On SQLite, every other tree waits for the transaction.


class Result(NamedTuple):
    value: Any  # Text, a value to send as JSON, or `WAIT`.
    outcome: CallOutcome


def run(ctx: TurnContext, tools: Toolbox, open_calls: list[Call]) -> list[Call] | None:
    """Run the calls that are ready. Returns those still open, or None if the turn has parked."""
    for call in open_calls:
        _normalize(tools, call)
    screen_calls(ctx, open_calls)
    in_transaction: list[Invocation] = []
    outside: list[Invocation] = []
    for call in open_calls:
        if call.state == Call.State.READY:
            tool = tools.get(call.name)
            (outside if tool and tool.effect is not Effect.TREE else in_transaction).append(
                Invocation(ctx, tools, call)
            )
    for start in range(0, len(in_transaction), MAX_PER_COMMIT):
        with ctx.lease.tx() as tree:
            for inv in in_transaction[start : start + MAX_PER_COMMIT]:
                inv.tree = tree
                _store_result(tree, inv, _attempt(inv, _run_in_savepoint))
                engine.advance(tree)
            if not outside and start + MAX_PER_COMMIT >= len(in_transaction):
                return [] if _are_done(open_calls) else leases.park_unless_ready(tree, ctx.turn)
    if len(outside) == 1:
        _run_outside(outside[0])
    elif outside:
        release_connection()
        with ThreadPoolExecutor(MAX_PARALLEL, "tool") as pool:
            list(pool.map(_run_in_thread, outside))
    if _are_done(open_calls):
        return []
    with ctx.lease.tx() as tree:
        return leases.park_unless_ready(tree, ctx.turn)


def _are_done(open_calls: list[Call]) -> bool:
    return all(call.state == Call.State.DONE for call in open_calls)


def _normalize(tools: Toolbox, call: Call) -> None:
    """Policies must see the call as it will run. The transcript keeps it as it was written."""
    if call.name in tools and tools[call.name].normalize is not dict:
        with suppress(ValueError):
            call.arguments = to_json(tools[call.name].normalize(parse_arguments(call.arguments)))


def _run_in_thread(inv: Invocation) -> None:
    try:
        with logs.about(session_id=inv.session.id, turn_id=inv.ctx.turn.id):
            _run_outside(inv)
    finally:
        connection.close()


def _run_outside(inv: Invocation) -> None:
    tool = inv.tools[inv.call.name]

    def start(tree: Tree) -> None:
        if inv.call.state == Call.State.READY:  # A commit that raised may have succeeded.
            calls.start(tree, inv.call, tool.idempotent)

    if tool.effect is Effect.OUTSIDE:
        inv.ctx.lease.commit_with_retry(inv.call, start)
        release_connection()
    before, result = inv.call.state, _attempt(inv, _run_tool)

    def store(tree: Tree) -> None:
        if inv.call.state == before:
            _store_result(tree, inv, result)

    inv.ctx.lease.commit_with_retry(inv.call, store)


def _attempt(inv: Invocation, run_tool: Callable[[Invocation], Any]) -> Result:
    try:
        return Result(run_tool(inv), CallOutcome.COMPLETED)
    except ToolFailure as failure:
        return Result(failure.output, failure.outcome)
    except Refusal as refusal:
        tool = inv.tools.get(inv.call.name)
        message = tool.explain(refusal) if tool else refusal.message
        return Result(f"Error: {message}", CallOutcome.FAILED)


def _run_in_savepoint(inv: Invocation) -> Any:
    """Roll back a failed call's changes, so that the transaction commits only its output."""
    try:
        with inv.tree.savepoint():
            return _run_tool(inv)
    except (ToolFailure, Refusal):
        inv.call.refresh_from_db()
        raise


def _run_tool(inv: Invocation) -> Any:
    if inv.call.name not in inv.tools:
        offered = ", ".join(name for name, tool in inv.tools.items() if tool.listed) or "none"
        raise Invalid(f"there is no tool named {inv.call.name!r}. The tools are: {offered}.")
    try:
        arguments = parse_arguments(inv.call.arguments)
    except ValueError as error:
        raise InvalidArguments(f"the arguments are not valid JSON: {error}.") from None
    tool = inv.tools[inv.call.name]
    if tool.effect is Effect.OUTSIDE and inv.ctx.lease.root.on_record:
        presence.require_writable(inv.session)
        release_connection()
    return tool.run(inv, arguments)


def _store_result(tree: Tree, inv: Invocation, result: Result) -> None:
    for change in inv.changes:
        change(tree)
    if result.value is WAIT:
        calls.wait(tree, inv.call)
    else:
        output = result.value if isinstance(result.value, str) else to_json(result.value)
        calls.finish(tree, inv.ctx.turn, inv.call, output, result.outcome)
