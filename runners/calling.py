"""Running the tool calls of one answer, each to its output or to a wait."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from django.db import connection

from omnigent.core import logs
from omnigent.core.db import release_connection
from omnigent.core.errors import Invalid, Refusal
from omnigent.core.text import to_json
from runners.checkpoints.tools import screen_calls
from runners.history import parse_arguments
from runners.tools.base import WAIT, Effect, Toolbox, Use
from runners.work import Work
from sessions_app.coordination import presence
from sessions_app.lifecycle import calls
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Call

MAX_PARALLEL = 64
MAX_PER_COMMIT = 50  # On SQLite, every other tree waits for the transaction.


def run(work: Work, tools: Toolbox, open_calls: list[Call]) -> bool:
    """Run the calls that are ready. True if every open call now has its output."""
    screen_calls(work, open_calls)
    inside: list[Use] = []
    outside: list[Use] = []
    for call in open_calls:
        if call.state == Call.State.READY:
            tool = tools.get(call.name)
            (outside if tool and tool.effect is not Effect.TREE else inside).append(
                Use(work, tools, call)
            )
    for start in range(0, len(inside), MAX_PER_COMMIT):
        with work.lease.tx() as tree:
            for use in inside[start : start + MAX_PER_COMMIT]:
                use.tree = tree
                _conclude(tree, use, _attempt(use))
    if len(outside) == 1:
        _run_outside(outside[0])
    elif outside:
        release_connection()
        with ThreadPoolExecutor(MAX_PARALLEL, "tool") as pool:
            list(pool.map(_run_in_thread, outside))
    return all(call.state == Call.State.DONE for call in open_calls)


def _run_in_thread(use: Use) -> None:
    try:
        with logs.about(session_id=use.session.id, turn_id=use.work.turn.id):
            _run_outside(use)
    finally:
        connection.close()


def _run_outside(use: Use) -> None:
    if use.tools[use.call.name].effect is Effect.OUTSIDE:
        use.work.lease.insist(use.call, lambda tree: calls.start(tree, use.call))
        release_connection()
    before, result = use.call.state, _attempt(use)

    def store(tree: Tree) -> None:
        if use.call.state == before:
            _conclude(tree, use, result)

    use.work.lease.insist(use.call, store)


def _attempt(use: Use) -> Any:
    """The tool's result. A refusal is a result too."""
    try:
        if use.call.name not in use.tools:
            offered = ", ".join(name for name, tool in use.tools.items() if tool.listed) or "none"
            raise Invalid(f"there is no tool named {use.call.name!r}. The tools are: {offered}.")
        try:
            arguments = parse_arguments(use.call.arguments)
        except ValueError as error:
            raise Invalid(f"the arguments are not valid JSON: {error}.") from None
        tool = use.tools[use.call.name]
        if tool.effect is Effect.OUTSIDE and use.work.lease.root.on_record:
            presence.require_free(use.session)
            release_connection()
        return tool.run(use, arguments)
    except Refusal as refusal:
        return f"Error: {refusal.message}"


def _conclude(tree: Tree, use: Use, result: Any) -> None:
    for change in use.changes:
        change(tree)
    if result is WAIT:
        calls.wait(tree, use.call)
    else:
        calls.finish(
            tree, use.work.turn, use.call, result if isinstance(result, str) else to_json(result)
        )
