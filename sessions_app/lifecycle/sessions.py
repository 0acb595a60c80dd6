"""Making, changing, closing and deleting sessions."""

from typing import Any

from django.contrib.auth.models import User
from django.db.models import Count, QuerySet
from django.db.models.functions import Substr

from omnigent.core.errors import Conflict, Invalid, NotFound
from omnigent.core.prepared import insert, new, prepared
from omnigent.core.text import Json
from sessions_app import content, wire
from sessions_app.lifecycle import (
    budgets,
    engine,
    hooks,
    inputs,
    limits,
    purging,
    stopping,
    transcript,
)
from sessions_app.lifecycle.transactions import locked, new_tree, sweep
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Agent, Runner, Session
from sessions_app.wire import events

History = list[tuple[str, Json]]

TITLE_LENGTH = 60


def create(
    owner: User,
    agent: Agent,
    *,
    parent: Session | None = None,
    history: History | None = None,
    **fields: Any,
) -> Session:
    """A new session, with `fields` of the model set.

    A child takes its parent's owner and runner. If it then has a runner, and its `history` ends
    with a user's message, that message is answered.
    """
    history = history or []
    if any(content.file_ids(data) for _, data in history):
        raise Invalid("initial_items cannot name files: a new session has none yet.")
    if parent is None:
        session = _new(agent, owner_id=owner.pk, **fields)
        with new_tree(session) as tree:
            add_history(tree, session, history)
        return session
    with locked(parent.root_id) as tree:
        session = spawn(tree, tree.session(parent.id), agent, **fields)
        add_history(tree, session, history, author=owner.username)
        if session.runner_id and history and history[-1][1].get("role") == "user":
            inputs.add(tree, session, inputs.Kind.MESSAGE, sender=owner.username)
    return session


def add_history(tree: Tree, session: Session, history: History, **options: str) -> None:
    """`transcript.add_initial_items`, with a default title from the first user message."""
    transcript.add_initial_items(tree, session, history, **options)
    if first := next((data for _, data in history if data.get("role") == "user"), None):
        set_default_title(tree, session, first)


def spawn(tree: Tree, parent: Session, agent: Agent, **fields: Any) -> Session:
    """A child with its parent's runner and variables, and none of its transcript."""
    parent.require_visible()
    limits.check_tree_limits(tree, parent)
    budgets.require_budget_only(fields.get("limits", {}))
    child = _new(
        agent,
        owner_id=parent.owner_id,
        parent_id=parent.id,
        root_id=parent.root_id,
        depth=parent.depth + 1,
        runner_id=parent.runner_id,
        **fields
        | {"workspace": parent.workspace, "confined": parent.confined or fields.get("confined")}
        | {"variables": parent.variables | fields.get("variables", {})},
    )
    _require_unused_title(parent.id, child.title)
    hooks.child_creating.send(tree, child)
    if child.model_override is None and (own := child.spec().executor).model is None:
        theirs = parent.spec().executor
        if own.shares_models_with(theirs):
            child.model_override = parent.model_override or theirs.model
    insert(child)
    tree.index_title(child, child.title)
    tree.change(tree.root, tree_size=tree.root.tree_size + 1)
    tree.emit(
        parent,
        events.ChildCreated(
            child_session_id=child.id,
            agent_id=child.agent_id,
            parent_session_id=parent.id,
            title=child.title,
        ),
    )
    return tree.adopt(child)


def _new(agent: Agent, **fields: Any) -> Session:
    session = new(Session, agent=agent, **fields)
    Session.check_ceilings(session.limits)
    top = agent.definition().spec
    spec = top.sub_agent(session.sub_agent_name) if session.sub_agent_name else top
    if spec is None:
        raise NotFound(f"{agent.name} has no sub-agent named {session.sub_agent_name}.")
    session.labels = spec.labels | session.labels
    if not session.is_subtask:
        session.variables = spec.variables | session.variables
    limits.check_size("labels", session.labels)
    limits.check_size("variables", session.variables)
    return session


@prepared
def _open_with_title(parent_id: str, title: str) -> QuerySet[Session]:
    return Session.objects.filter(parent_id=parent_id, title=title, closed=False)


def open_child(tree: Tree, parent_id: str, title: str) -> Session | None:
    found = _open_with_title.first(parent_id, title)
    return found and tree.adopt(found)


@prepared
def _count_titled(parent_id: str, length: int, stem: str) -> QuerySet[Session, int]:
    siblings = Session.objects.filter(parent_id=parent_id).alias(stem=Substr("title", 1, length))
    counted = siblings.filter(stem=stem).values("parent").annotate(count=Count("*"))
    return counted.values_list("count", flat=True)


def unused_title(parent: Session, name: str) -> str:
    """`name:name-N`, counting from 1 for each parent and name."""
    stem = f"{name}:{name}-"
    number = (_count_titled.first(parent.id, len(stem), stem) or 0) + 1
    while _open_with_title(parent.id, f"{stem}{number}"):
        number += 1
    return f"{stem}{number}"


def set_default_title(tree: Tree, session: Session, data: Json) -> None:
    """A session with no title takes it from its first message, unless a sibling has that one."""
    if session.title is None and wire.message_text(data).strip():
        first = next(b["text"] for b in data["content"] if b.get("text", "").strip())
        title = " ".join(first[:1000].split())
        if len(title) > TITLE_LENGTH:  # Cut at a space, if one is near.
            space = title.rfind(" ", TITLE_LENGTH - 15, TITLE_LENGTH)
            title = title[: space if space > 0 else TITLE_LENGTH - 1] + "…"
        if session.parent_id and (session.outside or _open_with_title(session.parent_id, title)):
            return
        tree.change(session, title=title)
        tree.emit(session, events.TitleChanged(title=session.title))


def _require_unused_title(parent_id: str | None, title: str | None) -> None:
    if parent_id and title is not None and _open_with_title(parent_id, title):
        raise Conflict(f"The parent already has a child titled {title!r}.", code="already_exists")


def update(tree: Tree, session: Session, **fields: Any) -> None:
    """Change what a person may change. Labels are merged."""
    renamed = fields.get("title", session.title) != session.title
    if renamed:
        _require_unused_title(session.parent_id, fields["title"])
    if fields.get("runner_id") and not Runner.objects.filter(id=fields["runner_id"]).exists():
        raise Invalid(f"No runner is registered as {fields['runner_id']}; see GET /v1/runners.")
    labels = session.labels | fields.get("labels", {})
    if labels != session.labels:
        limits.check_size("labels", labels)
    tree.change(session, **fields | {"labels": labels})
    tree.flush()
    if fields.get("archived"):
        # First, so that the stop halts no session that runs outside.
        hooks.session_archived.send(tree, session)
        if session.parent_id is None:
            stopping.stop(tree, session, "The session was archived.")
    if renamed and session.title:
        tree.emit(session, events.TitleChanged(title=session.title))
    if fields.get("model_override"):
        tree.emit(session, events.ModelChanged(model=session.model_override))


def close(tree: Tree, child: Session) -> None:
    """Stop a child for good. It keeps its transcript, and its title can be used again."""
    stopping.stop(tree, child, "The session was closed.")
    tree.change(child, closed=True, labels=child.labels | {"omnigent.closed": "true"})
    tree.flush()


def delete(tree: Tree, session: Session) -> None:
    """Stop and hide a session with its descendants. They are removed after the commit."""
    if session.hidden != Session.Hidden.DELETED:
        stopping.stop(tree, session, "The session was deleted.")
        engine.advance(tree)
        ids = [session.id, *session.descendant_ids()]
        if session.parent_id:
            tree.change(tree.root, tree_size=tree.root.tree_size - len(ids))
            parent = tree.session(session.parent_id)
            tree.emit(parent, events.ChildDeleted(child_session_id=session.id))
        tree.flush()
        tree.change_all(ids, hidden=Session.Hidden.DELETED, closed=True)  # Frees the title.
        hooks.sessions_deleted.send(tree, ids)
        tree.recheck_streams()
    tree.after_commit(lambda: purging.purge(session.root_id))


def delete_all(sessions: QuerySet[Session]) -> None:
    sweep(sessions, "root_id", lambda tree, session: delete(tree, tree.adopt(session)))
