"""What a turn does to its workspace besides its tool calls: snapshots, and a worktree's merge."""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from files.git import history, worktrees
from files.git.history import Cause
from files.git.worktrees import Worktree
from files.workspace.access import Access, Workspace
from omnigent.core.db import TRANSIENT_DB_ERRORS, release_connection
from omnigent.core.errors import Refusal
from omnigent.core.text import clean
from runners.turn_context import TurnContext
from sessions_app.lifecycle import transcript
from sessions_app.lifecycle.answers import Draft
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.models import Turn
from sessions_app.wire import events
from sessions_app.workspaces import folders

log = logging.getLogger(__name__)

MAX_NAMED_FILES = 50


class Delivery(NamedTuple):
    note: str  # For the parent.
    failed: bool = False


def has_worktree(ctx: TurnContext) -> bool:
    return folders.has_worktree(ctx.session, ctx.spec.os_env)


@contextmanager
def around_turn(ctx: TurnContext) -> Iterator[None]:
    """Keep earlier edits out of the turn's diff, and take a snapshot if the turn is cut short."""
    if not ctx.spec.os_env:
        yield
        return
    if not ctx.turn.answers and not ctx.turn.background:
        if not has_worktree(ctx):
            _record(ctx, Cause("edit"))
        elif folders.tree_folder(ctx.session.root_id).private(ctx.session.id).exists():
            worktrees.catch_up(_workspace(ctx))
            _record(ctx, Cause("edit"))
        else:
            _workspace(ctx)  # This makes the worktree, from the parent's files as they are now.
    try:
        yield
    finally:
        if ctx.turn.background or ctx.turn.state != Turn.State.COMPLETED:
            with suppress(*TRANSIENT_DB_ERRORS):
                snapshot(ctx)


def before_answer(ctx: TurnContext, drafts: Sequence[Draft]) -> bool:
    """Take the snapshot for an answer that ends the turn, or return True if it is a worktree's.

    That answer is stored before the merge, so that after a crash the model is not asked again.
    """
    if any(draft.type == "function_call" for draft in drafts):
        return False
    if not has_worktree(ctx):
        snapshot(ctx)
    return has_worktree(ctx)


def snapshot(ctx: TurnContext) -> None:
    """Call it before the turn's end is stored, so that whoever sees the end finds the snapshot."""
    if ctx.uses_files:
        _record(ctx, _cause(ctx, "turn"))


def deliver(ctx: TurnContext, answer: str) -> Delivery:
    """Merge the worktree or keep its branch. After a crash it finishes, and repeats nothing."""
    assert ctx.spec.os_env
    merge, key = ctx.spec.os_env.worktree == "merge", f"{ctx.turn.id}/{ctx.turn.answers}"
    message = f"{ctx.session.title or ctx.session.agent_name}\n\n{answer[:4000]}"
    ctx.lease.check()
    state = worktrees.deliver(_workspace(ctx), key, _cause(ctx, "merge"), message, merge)
    causes = "hidden, read-only, unreadable or too large"
    left_out = f" Left out as {causes}: {_names(state.left_out)}." if state.left_out else ""
    return Delivery(
        clean(_describe(state, ctx.session.id) + left_out),
        failed=bool(state.conflicts or state.blocked),
    )


def report(tree: Tree, ctx: TurnContext, delivery: Delivery) -> None:
    """With no task there is no result to carry the note, so a conflict goes in the transcript."""
    write(ctx.turn, note=delivery.note)
    tree.emit(ctx.session, events.WorkspaceChanged(str(ctx.session.parent_id)))
    if delivery.failed and ctx.turn.task_id is None:
        data = {"source": "execution", "code": "merge_conflict", "message": delivery.note}
        transcript.add_output(tree, ctx.session, "error", data, ctx.turn)


def _describe(state: Worktree, session_id: str) -> str:
    where = f"on the branch {state.kept_as or state.branch}"
    if not state.kept_as:
        where += f" in the worktree of session {session_id}"
    if state.conflicts:
        return (
            f"Merge conflict in {_names(state.conflicts)}. Nothing was merged, and your files are "
            f"unchanged. The work is kept {where}."
        )
    if state.blocked:
        return (
            f"Merge conflict in {_names(state.blocked)}, which changed during the merge or could "
            f"not be written. The other files were merged. All of the work is kept {where}."
        )
    if not state.changed:
        return "It changed no files."
    if state.merged:
        return f"Merged its changes to {_names(state.changed)}."
    return f"Its changes to {_names(state.changed)} are {where}, and are not merged."


def _names(paths: Sequence[str]) -> str:
    """A model chose these names, so odd ones are quoted."""
    named = [
        path if re.fullmatch(r"[\w./-]+", path) else json.dumps(path, ensure_ascii=False)
        for path in paths[:MAX_NAMED_FILES]
    ]
    more = len(paths) - len(named)
    return ", ".join(named) + (f" and {more:,} more" if more else "")


def _cause(ctx: TurnContext, kind: history.Kind) -> Cause:
    return Cause(kind, ctx.session.agent_name, ctx.session.id, ctx.turn.id)


def _workspace(ctx: TurnContext) -> Workspace:
    os_env, session = ctx.spec.os_env, ctx.session
    workspace = folders.workspace_of(session, os_env) if os_env else folders.team_workspace(session)
    release_connection()
    return workspace


def _record(ctx: TurnContext, cause: Cause) -> None:
    """A turn does not fail for want of a snapshot."""
    try:
        workspace = _workspace(ctx)
        if Access.WRITE not in workspace.rules.values():
            cause = Cause("edit")
        if cause.kind == "edit":
            # In a shared folder, what has changed may be the work of a turn that still runs.
            running = Turn.objects.filter(session__root=ctx.session.root_id, state="running")
            if workspace.root == workspace.shared and running.exclude(id=ctx.turn.id).exists():
                return
            release_connection()
        with history.opened(workspace) as past:
            past.record(cause)
    except (Refusal, OSError) as error:
        log.info("No snapshot was taken: %s", error)
