"""Matching the sub-agents that a transcript launches with their own files and their sessions."""

from collections.abc import Iterable

from sessions_app.coordination import crew
from sessions_app.imports.records import Heading, Launch
from sessions_app.lifecycle import scheduling, sessions
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Session

LAUNCH_LABEL = "omnigent.launch"


class SubAgents:
    """Those of one conversation. A later import may bring a file that an earlier one lacked."""

    def __init__(self) -> None:
        self._launches: list[tuple[str, Launch]] = []  # Each with the id of its parent's session.
        self._by_name: dict[str, list[tuple[str, Launch]]] = {}

    def note(self, parent: Session, launches: Iterable[Launch]) -> None:
        for launch in launches:
            self._launches.append((parent.id, launch))
            for name in launch.names:
                self._by_name.setdefault(name, []).append((parent.id, launch))

    def session_of(self, tree: Tree, heading: Heading) -> Session:
        """One whose parent's file is missing stands below an empty session for that parent."""
        named = (*self._by_name.get(heading.id, ()), *self._by_name.get(heading.alias, ()))
        # Codex gives the path of a closed sub-agent to the next one of that name.
        found = next((each for each in named if each[1].agent_id in ("", heading.id)), None)
        parent_id, launch = found or (tree.root.id, Launch(""))
        launch.agent_id = heading.id
        launch.kind, launch.task = launch.kind or heading.kind, launch.task or heading.task
        if not found and heading.parent_id not in ("", heading.root_id):
            parent_id = _child(tree, parent_id, Launch("", agent_id=heading.parent_id)).id
        return _child(tree, parent_id, launch)

    def conclude(self, tree: Tree) -> None:
        """Take each parent's word on how its sub-agents ended, also of those without a file."""
        for parent_id, launch in self._launches:
            if launch.agent_id or launch.answered:
                _follow(tree, _child(tree, parent_id, launch), launch)


def _child(tree: Tree, parent_id: str, launch: Launch) -> Session:
    name, below = launch.agent_id or launch.call_id, crew.of(tree.root)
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
    labels = {LAUNCH_LABEL: launch.call_id, crew.INSTRUCTION_LABEL: launch.instruction}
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


def _follow(tree: Tree, child: Session, launch: Launch) -> None:
    """A sub-agent that has spoken since its end was resumed."""
    latest, dated = child.items.order_by("seq").last(), child.updated_at
    resumed = latest and launch.ended_at and latest.created_at > launch.ended_at
    if launch.status and not resumed and not child.busy:
        refused = launch.error and not latest
        error = {"code": crew.REFUSED, "message": launch.error} if refused else child.error
        scheduling.set_status(tree, child, child.status, launch.status, error)
        tree.change(child, updated_at=dated)
