"""Matches the sub-agents that a transcript launches with their files and their sessions."""

from collections.abc import Iterable

from sessions_app.coordination import subagents
from sessions_app.imports.records import Header, Launch
from sessions_app.lifecycle import sessions, status
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Session

LAUNCH_LABEL = "omnigent.launch"


class SubAgents:
    """The sub-agents of one conversation. A later import may add a file that was missing."""

    def __init__(self) -> None:
        self._launches: list[tuple[str, Launch]] = []  # Each with the id of its parent's session.
        self._by_name: dict[str, list[tuple[str, Launch]]] = {}

    def add_launches(self, parent: Session, launches: Iterable[Launch]) -> None:
        for launch in launches:
            self._launches.append((parent.id, launch))
            for name in launch.names:
                self._by_name.setdefault(name, []).append((parent.id, launch))

    def session_of(self, tree: Tree, header: Header) -> Session:
        """Returns a sub-agent's session. If its parent's file is missing, that parent is empty."""
        named = (*self._by_name.get(header.id, ()), *self._by_name.get(header.alias, ()))
        # Codex gives the path of a closed sub-agent to the next one of that name.
        found = next((each for each in named if each[1].agent_id in ("", header.id)), None)
        parent_id, launch = found or (tree.root.id, Launch(""))
        launch.agent_id = header.id
        launch.kind, launch.task = launch.kind or header.kind, launch.task or header.task
        if not found and header.parent_id not in ("", header.root_id):
            parent_id = _child(tree, parent_id, Launch("", agent_id=header.parent_id)).id
        return _child(tree, parent_id, launch)

    def apply_statuses(self, tree: Tree) -> None:
        """Sets each sub-agent's status from its parent's transcript, even if it has no file."""
        for parent_id, launch in self._launches:
            if launch.agent_id or launch.answered:
                _apply_status(tree, _child(tree, parent_id, launch), launch)


def _child(tree: Tree, parent_id: str, launch: Launch) -> Session:
    name, below = launch.agent_id or launch.call_id, subagents.descendants(tree.root)
    known = (
        below.filter(external_session_id=name).first()
        or below.filter(**{f"labels__{LAUNCH_LABEL}": launch.call_id}).first()
    )
    fields = {"outside": tree.root.outside, "external_session_id": name, "title": name}
    parent = tree.session(parent_id)
    child = tree.adopt(known) if known else sessions.spawn(tree, parent, tree.root.agent, **fields)

    task = " ".join(launch.task.split())[:100]
    title = f"{launch.kind or 'agent'}:{task or name}"
    if sessions.open_child(tree, str(child.parent_id), title) not in (None, child):
        title += f" ({name})"
    labels = {LAUNCH_LABEL: launch.call_id, subagents.INSTRUCTION_LABEL: launch.instruction}
    tree.change(
        child,
        title=title if str(child.title).endswith(name) else child.title,  # Keep a better one.
        external_session_id=launch.agent_id or child.external_session_id,
        labels=child.labels | {key: value for key, value in labels.items() if value},
        model_override=child.model_override if known else launch.model or None,
        created_at=min(child.created_at, launch.at or child.created_at),
        updated_at=child.updated_at if known else launch.at or tree.now,
    )
    tree.flush()
    return child


def _apply_status(tree: Tree, child: Session, launch: Launch) -> None:
    """Applies the launch's status, unless later items show that the sub-agent was resumed."""
    latest, updated_at = child.items.order_by("seq").last(), child.updated_at
    resumed = latest and launch.ended_at and latest.created_at > launch.ended_at
    if launch.status and not resumed and not child.busy:
        refused = launch.error and not latest
        error = {"code": subagents.REFUSED, "message": launch.error} if refused else child.error
        status.report(tree, child, child.status, launch.status, error)
        tree.change(child, updated_at=updated_at)
