"""Starting a run, in a new session or an existing one, in one transaction."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, NamedTuple

from django.contrib.auth.models import User
from django.db.models import F, Q, QuerySet
from django.db.models.functions import Coalesce

from files.models import File
from omnigent.core.db import separately, write_tx
from omnigent.core.errors import Conflict, Invalid, NotFound, Refusal
from omnigent.core.ids import new_id
from omnigent.core.prepared import prepared
from omnigent.core.text import Json, to_json
from sessions_app import content
from sessions_app.accounts import access
from sessions_app.accounts.access import Level
from sessions_app.agents import json_schemas
from sessions_app.lifecycle import (
    budgets,
    dispatches,
    elicitations,
    forks,
    hooks,
    limits,
    messages,
    sessions,
    status,
)
from sessions_app.lifecycle.transactions import locked
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Agent, Dispatch, Item, Session, Turn
from sessions_app.workspaces import attachments, repositories

MAX_FILES = 20
MAX_EARLIER_FILES = 200
MAX_OPEN_RUNS = 100  # Of one session.


class Message(NamedTuple):
    """A message that the caller says came before the run's input."""

    role: Literal["user", "assistant"]
    text: str
    files: Sequence[attachments.Upload] = ()


@dataclass(frozen=True)
class NewRun:
    text: str
    agent: str | None = None  # An id or a name. A run in an existing session needs none.
    session_id: str | None = None
    files: Sequence[attachments.Upload] = ()
    file_ids: Sequence[str] = ()  # Of files that the session already has.
    variables: Json = field(default_factory=dict)
    limits: Json = field(default_factory=dict)
    needs_runner: bool = True  # If false, the run is accepted while no runner is online.
    model: str | None = None
    output_schema: Json | None = None
    timeout: float | None = None
    reasoning_effort: str | None = None
    instructions: str = ""  # Added to the lead's prompt, for this run alone.
    history: Sequence[Message] = ()
    session_fields: dict[str, Any] = field(default_factory=dict)  # For a new session.
    repository: Json | None = None  # `url`, `ref` and `secret`, for a new session.
    # Called inside the transaction that stores the run. If it raises, nothing is stored.
    on_start: Callable[[Dispatch], object] | None = None


class _NotLatest(Exception):
    pass


def runnable_agents(user: User) -> dict[str, Agent]:
    """By name. The user's newest upload of a name hides their older ones and an installed one."""
    return {agent.name: agent for agent in reversed(list(_by_precedence(user.pk)))}


def find_agent(user: User, id_or_name: str) -> Agent:
    found = _agents_called(user.pk, id_or_name)
    if not found:
        raise NotFound(
            f"You can run no agent with the id or name {id_or_name!r}. GET /v1/models lists them."
        )
    return next((agent for agent in found if agent.id == id_or_name), found[0])


def _by_precedence(user_id: int) -> QuerySet[Agent]:
    newest = Coalesce("updated_at", "created_at").desc()
    return access.agents_of(user_id).order_by(F("owner").asc(nulls_last=True), newest)


@prepared
def _agents_called(user_id: int, id_or_name: str) -> QuerySet[Agent]:
    return _by_precedence(user_id).filter(Q(id=id_or_name) | Q(name=id_or_name))


def start(user: User, new: NewRun) -> Dispatch:
    """Raises a `Refusal`, and then has stored nothing."""
    if len(new.files) > MAX_FILES:
        raise Invalid(f"files: a run takes at most {MAX_FILES} files.")
    if sum(len(each.files) for each in new.history) > MAX_EARLIER_FILES:
        raise Invalid(f"The earlier messages may have at most {MAX_EARLIER_FILES} files.")
    if new.output_schema is not None and (problem := json_schemas.find_problem(new.output_schema)):
        raise Invalid(f"{'.'.join(map(str, ('output_schema', *problem.path)))} {problem.cause}.")
    session = _session_to_continue(user, new) if new.session_id else None
    if session is None and not new.agent:
        raise Invalid("Name an `agent`, or a `session_id` to continue.")
    if session and new.repository:
        raise Invalid("repository: only a new session can start from one. Leave out session_id.")
    agent = session.agent if session else find_agent(user, str(new.agent))
    spec = session.spec() if session else agent.definition().spec
    with ExitStack() as stack:
        *earlier_files, files = [
            [stack.enter_context(attachments.stored(spec, each)) for each in uploads]
            for uploads in (*(each.files for each in new.history), new.files)
        ]
        cloned = stack.enter_context(repositories.cloned(user, new.repository))
        stack.enter_context(write_tx(session.id if session else ""))
        if session is None:
            session = sessions.create(user, agent, **new.session_fields, **cloned)
        tree = stack.enter_context(locked(session.id))
        _check_and_set_limits(tree, new)
        run_id = new_id()
        if new.history:
            earlier = map(partial(_store_files, tree), new.history, earlier_files)
            items = [("message", data) for data in earlier]
            sessions.add_history(tree, tree.root, items, response_id=Dispatch(id=run_id).history_id)
        message = _store_files(tree, Message("user", new.text), files)
        message["content"] += attachments.blocks_of(tree.root, new.file_ids)
        messages.check(tree, tree.root, message, needs_runner=new.needs_runner)
        sessions.set_default_title(tree, tree.root, message)
        schema = spec.delegation.output_schema if new.output_schema is None else new.output_schema
        was_busy = tree.root.busy
        run = dispatches.create_run(
            tree,
            message,
            id=run_id,
            started_by=user,
            timeout=new.timeout or spec.delegation.timeout,
            output_schema="" if schema is None else to_json(schema),
            instructions=new.instructions or None,
            session_changes=_session_changes(new),
        )
        if run.started_at:
            _announce_waits(tree, was_busy)
        if new.on_start:
            new.on_start(run)
        return run


def _announce_waits(tree: Tree, was_busy: bool) -> None:
    """A reply to a chat message may hold a new run up, and no later change would say so."""
    if tree.root.paused and not budgets.resume(tree):
        status.announce(tree, tree.root)
        hooks.tree_paused.send(tree)
    if was_busy:
        for asked in elicitations.pending_for(tree.root):
            hooks.person_asked.send(tree, asked)


def start_after(user: User, previous: Dispatch, new: NewRun) -> Dispatch:
    """Continue the conversation from the answer of `previous`, a run that has completed.

    If its session has had another run since, or runs another agent, this starts in a fork.
    """
    session = previous.child
    assert session

    def require_latest(run: Dispatch) -> None:
        if session.tasks.filter(after_event__gt=previous.after_event).exclude(id=run.id).exists():
            raise _NotLatest
        if new.on_start:
            new.on_start(run)

    is_same_agent = new.agent in (None, session.agent_id, session.agent.name)
    if is_same_agent:
        with suppress(_NotLatest):
            return start(user, replace(new, session_id=session.id, on_start=require_latest))
    agent = None if is_same_agent else find_agent(user, str(new.agent))
    turns = Turn.objects.filter(session=session, task=previous).values("id")
    last = Item.objects.filter(session=session, response_id__in=turns).latest("seq")
    with separately():
        copy = forks.fork(session, user, up_to_response_id=last.response_id, agent=agent)
    for upload in (*new.files, *(each for message in new.history for each in message.files)):
        upload.data.seek(0)
    try:
        return start(user, replace(new, session_id=copy.id))
    except Refusal:
        with separately():
            sessions.delete_all(Session.objects.filter(id=copy.id))
        raise


def _store_files(tree: Tree, message: Message, files: list[File]) -> Json:
    """Returns the message as an item's data, with the files attached."""
    if message.role == "user":
        data = content.user_message(message.text, user_authored=True)
    else:
        data = content.assistant_message(message.text, tree.root.agent_name)
    for file in files:
        attachments.add(tree, tree.root, file)
        data["content"].append(attachments.block(file))
    return data


def _session_to_continue(user: User, new: NewRun) -> Session:
    session = access.session_for(
        user, str(new.session_id), Level.OWNER if new.limits else Level.EDIT
    )
    if session.parent_id:
        raise Invalid(f"session_id: a run needs a top-level session, such as {session.root_id}.")
    if session.outside:
        raise Invalid(f"session_id: that session runs in {session.outside}. Fork it first.")
    if new.agent not in (None, session.agent_id, session.agent.name):
        raise Invalid(f"agent: that session runs {session.agent.name}, not {new.agent}.")
    return session


def _check_and_set_limits(tree: Tree, new: NewRun) -> None:
    root = tree.root
    root.require_visible()
    if root.has_runs and len(dispatches.open_task_states(root)) >= MAX_OPEN_RUNS:
        raise Conflict(f"The session has {MAX_OPEN_RUNS} unfinished runs, which is the limit.")
    limits.check_size("variables", root.variables | new.variables)
    if new.limits or root.paused:  # At once, since an earlier run may be paused at the old ones.
        budgets.set_limits(tree, root, new.limits)


def _session_changes(new: NewRun) -> Json | None:
    """These apply from the run's first turn, so that they cannot reach work that is ahead of it."""
    overrides = {"model_override": new.model, "reasoning_effort": new.reasoning_effort}
    given = {name: each for name, each in overrides.items() if each}
    return {"variables": new.variables} | given if new.variables or given else None
