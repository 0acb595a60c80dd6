"""Importing one conversation: its session, its sub-agents, and its place in an environment."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from django.contrib.auth.models import User

from sessions_app.coordination import outside, presence
from sessions_app.imports.copying import Copy
from sessions_app.imports.records import Heading, Launch
from sessions_app.imports.survey import Transcript
from sessions_app.lifecycle import backfill, scheduling, sessions
from sessions_app.lifecycle.tree import Tree, locked, write
from sessions_app.models import Environment, Session

INSTRUCTION_LABEL = "omnigent.instruction"


@dataclass
class Imported:
    session_id: str
    source: str
    external_session_id: str
    title: str | None = None
    sub_agents: int = 0
    items_added: int = 0
    skipped_rows: Counter[str] = field(default_factory=Counter)


def import_tree(
    owner: User,
    transcripts: Sequence[Transcript],
    environment: Environment | None = None,
    advance: Callable[[int], object] = bool,
) -> Imported:
    """Store what is new in the files of one conversation, given parents first. No turn starts."""
    first = transcripts[0].heading
    root = outside.session_for(
        owner, first.provider, first.root_id, workspace=first.workspace or None
    )
    result = Imported(root.id, first.provider, first.root_id)
    launches: dict[str, tuple[Session, Launch]] = {}  # By each name of a sub-agent.
    for transcript in transcripts:
        session = root
        if transcript.heading.id:
            with locked(root.id) as tree:
                session = _sub_agent(tree, transcript.heading, launches)
        copy = Copy(transcript, session)
        copy.run(advance)
        with locked(root.id) as tree:
            _conclude(tree, tree.session(session.id), copy)
        for launch in copy.reader.launches.values():
            launches |= dict.fromkeys(launch.names - {""}, (session, launch))
        result.items_added += copy.added
        result.skipped_rows += copy.skipped

    aliases = {each.heading.id: each.heading.alias for each in transcripts}
    with locked(root.id) as tree:
        _, *crew = tree.subtree(tree.root)
        for child in crew:
            name = child.external_session_id or ""
            if found := launches.get(name) or launches.get(aliases.get(name, "")):
                _follow(tree, child, found[1])
        if environment:
            _bind(tree, environment, crew)
        result.title, result.sub_agents = tree.root.title, len(crew)
    return result


def _sub_agent(
    tree: Tree, heading: Heading, launches: dict[str, tuple[Session, Launch]]
) -> Session:
    """A sub-agent whose parent's file is missing stands below an empty session for that parent."""
    found = launches.get(heading.id) or launches.get(heading.alias)
    parent, launch = found or (tree.root, Launch("", ""))
    if not found and heading.parent_id not in ("", heading.root_id):
        parent = _child(tree, tree.root, heading.parent_id)
    child = _child(tree, tree.session(parent.id), heading.id)
    task = " ".join((launch.task or heading.task).split())[:100]
    title = f"{launch.kind or heading.kind or 'agent'}:{task or heading.id}"
    if task and sessions.open_child(tree, str(child.parent_id), title) not in (None, child):
        title += f" ({heading.id})"
    if str(child.title).endswith(heading.id):  # Nobody has given it a better one.
        tree.change(child, title=title, updated_at=child.updated_at)
    return child


def _child(tree: Tree, parent: Session, name: str) -> Session:
    known = Session.objects.filter(root=tree.root, depth__gt=0, external_session_id=name).first()
    if known:
        return tree.adopt(known)
    fields = {"outside": tree.root.outside, "external_session_id": name, "title": name}
    return sessions.spawn(tree, parent, tree.root.agent, **fields)


def _conclude(tree: Tree, session: Session, copy: Copy) -> None:
    if session.parent_id and copy.added and not session.busy:
        scheduling.set_status(tree, session, session.status, copy.status)
    if copy.added and copy.first_at and copy.last_at:
        tree.change(session, model_override=copy.model or session.model_override)
        backfill.date(tree, session, copy.first_at, copy.last_at)


def _follow(tree: Tree, child: Session, launch: Launch) -> None:
    """Take the parent's word on how a sub-agent ended, unless that one has spoken since."""
    latest, dated = child.items.order_by("seq").last(), child.updated_at
    resumed = latest and launch.ended_at and latest.created_at > launch.ended_at
    if launch.status and not resumed and not child.busy:
        scheduling.set_status(tree, child, child.status, launch.status)
    labels = {INSTRUCTION_LABEL: launch.instruction} if launch.instruction else {}
    tree.change(child, labels=child.labels | labels, updated_at=dated)


def _bind(tree: Tree, environment: Environment, crew: list[Session]) -> None:
    """Put it on the record as ended, evicting nobody. One that is still heard from stays put."""
    known = presence.record_of(tree.root)
    if known and known.alive:
        return
    write(presence.hear(tree, tree.root), environment=environment)
    for child in crew:
        if not (child.closed or child.archived):
            task = str(child.title).partition(":")[2]
            write(presence.hear(tree, child, tree.root), task=task)
    presence.end(tree, tree.root)
