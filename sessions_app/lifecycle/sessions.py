"""Making, changing, closing and deleting sessions."""

from typing import Any

from django.contrib.auth.models import User
from django.db.models import QuerySet

from files import blobs
from files.models import File
from omnigent.core.errors import Conflict, Invalid, NotFound
from omnigent.core.prepared import insert, prepared
from omnigent.core.text import Json
from sessions_app import content, workspaces
from sessions_app.agents.spec import AgentSpec
from sessions_app.coordination import presence
from sessions_app.lifecycle import budgets, endings, limits, messages, scheduling, transcript
from sessions_app.lifecycle.tree import Tree, locked, planted, sweep
from sessions_app.models import Agent, Event, Runner, Session
from sessions_app.policies import rules

History = list[tuple[str, Json]]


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
    if (path := fields.get("workspace")) and not (parent and path == parent.root.workspace):
        fields["folder"] = workspaces.own_folder(owner, path)
        if parent:
            raise Invalid("workspace: a child works in its parent's; leave the field out.")
    if parent is None:
        session = _new(agent, owner_id=owner.pk, **fields)
        with planted(session) as tree:
            _seed(tree, session, history)
        return session
    with locked(parent.root_id) as tree:
        session = spawn(tree, tree.session(parent.id), agent, **fields)
        _seed(tree, session, history, owner.username)
        if session.runner_id and history and history[-1][1].get("role") == "user":
            scheduling.wake(tree, session, message=True)
    return session


def _seed(tree: Tree, session: Session, history: History, author: str | None = None) -> None:
    transcript.seed(session, history, author)
    if first := next((data for _, data in history if data.get("role") == "user"), None):
        messages.entitle(tree, session, first)


def spawn(tree: Tree, parent: Session, agent: Agent, **fields: Any) -> Session:
    """A child with its parent's runner and variables, and none of its transcript."""
    limits.require_room(tree, parent)
    budgets.require_budget_only(fields.get("limits", {}))
    child = _new(
        agent,
        owner_id=parent.owner_id,
        parent_id=parent.id,
        root_id=parent.root_id,
        depth=parent.depth + 1,
        runner_id=parent.runner_id,
        **fields
        | {"workspace": parent.workspace}
        | {"variables": parent.variables | fields.get("variables", {})},
    )
    _require_free(parent.id, child.title)
    for above in reversed(rules.agents_over(child, tree.root, None)):
        child.labels = above.labels | child.labels  # Their policies' conditions read these.
    if child.model_override is None and (own := child.spec().executor).model is None:
        theirs = parent.spec().executor
        if own.harness == theirs.harness:
            child.model_override = parent.model_override or theirs.model
    insert(child)
    tree.change(tree.root, tree_size=tree.root.tree_size + 1)
    tree.emit(
        parent,
        "session.created",
        child_session_id=child.id,
        agent_id=child.agent_id,
        parent_session_id=parent.id,
        title=child.title,
    )
    return tree.adopt(child)


def _new(agent: Agent, **fields: Any) -> Session:
    session = Session(agent=agent, **fields)
    spec: AgentSpec | None = agent.definition().spec
    if spec and session.sub_agent_name:
        spec = spec.sub_agent(session.sub_agent_name)
    if spec is None:
        raise NotFound(f"{agent.name} has no sub-agent named {session.sub_agent_name}.")
    session.labels = spec.labels | session.labels
    if not session.is_subtask:
        session.variables = spec.variables | session.variables
    limits.require_fit("labels", session.labels)
    limits.require_fit("variables", session.variables)
    return session


@prepared
def _titled(parent_id: str, title: str) -> QuerySet[Session]:
    return Session.objects.filter(parent_id=parent_id, title=title, closed=False)


def open_child(tree: Tree, parent_id: str, title: str) -> Session | None:
    found = _titled.first(parent_id, title)
    return found and tree.adopt(found)


def free_title(parent: Session, name: str) -> str:
    """`name:name-N`, counting from 1 for each parent and name."""
    stem = f"{name}:{name}-"
    siblings = Session.objects.filter(parent=parent)
    number = siblings.filter(title__startswith=stem).count() + 1
    while siblings.filter(title=f"{stem}{number}", closed=False).exists():
        number += 1
    return f"{stem}{number}"


def _require_free(parent_id: str | None, title: str | None) -> None:
    if parent_id and title is not None and _titled(parent_id, title):
        raise Conflict(f"The parent already has a child titled {title!r}.", code="already_exists")


def update(tree: Tree, session: Session, **fields: Any) -> None:
    """Change what a person may change. Labels are merged."""
    renamed = fields.get("title", session.title) != session.title
    if renamed:
        _require_free(session.parent_id, fields["title"])
    if fields.get("runner_id") and not Runner.objects.filter(id=fields["runner_id"]).exists():
        raise Invalid(f"No runner is registered as {fields['runner_id']}; see GET /v1/runners.")
    labels = session.labels | fields.get("labels", {})
    if labels != session.labels:
        limits.require_fit("labels", labels)
    tree.change(session, **fields | {"labels": labels})
    tree.flush()
    if fields.get("archived"):
        presence.end(tree, session)
    if renamed and session.title:
        tree.emit(session, "session.title", title=session.title)
    if fields.get("model_override"):
        tree.emit(session, "session.model", model=session.model_override)


def close(tree: Tree, child: Session) -> None:
    """Stop a child for good. It keeps its transcript, and its title can be used again."""
    endings.stop(tree, child, "The session was closed.")
    tree.change(child, closed=True, labels=child.labels | {"omnigent.closed": "true"})
    tree.flush()


def delete(tree: Tree, session: Session) -> None:
    """Stop and remove a session with its descendants and their files."""
    endings.stop(tree, session, "The session was deleted.")
    ids = [member.id for member in tree.subtree(session)]
    if session.parent_id:
        tree.change(tree.root, tree_size=tree.root.tree_size - len(ids))
        tree.emit(tree.session(session.parent_id), "session.deleted", child_session_id=session.id)
    tree.flush()
    keys = list(File.objects.filter(session__in=ids).values_list("blob", flat=True))
    Event.objects.filter(root=tree.root, session_id__in=ids).delete()
    Session.objects.filter(id__in=ids).delete()
    tree.after_commit(lambda: blobs.release(keys))
    tree.after_commit(lambda: workspaces.free(session.root_id, ids))
    tree.recheck_streams()


def delete_all(sessions: QuerySet[Session]) -> None:
    sweep(sessions, "root_id", lambda tree, session: delete(tree, tree.adopt(session)))
