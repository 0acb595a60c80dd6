"""Importing conversations: each one's session, its sub-agents, and its place in an environment."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from django.contrib.auth.models import User

from omnigent.core.errors import Conflict
from sessions_app.coordination import outside, presence
from sessions_app.imports.copying import Copy
from sessions_app.imports.subagents import SubAgents
from sessions_app.imports.survey import Survey, Transcript
from sessions_app.lifecycle import backfill, scheduling
from sessions_app.lifecycle.tree import Tree, locked, write
from sessions_app.models import AgentRecord, Environment, Session


@dataclass
class Imported:
    session_id: str
    source: str
    external_session_id: str
    title: str | None = None
    sub_agents: int = 0
    items_added: int = 0
    skipped_rows: Counter[str] = field(default_factory=Counter)


def import_all(
    owner: User,
    survey: Survey,
    environment: Environment | None = None,
    advance: Callable[[int], object] = bool,
) -> list[Imported]:
    """Store what is new, and start no turn. One that passes a limit joins `survey.refused`."""
    done = []
    for transcripts in survey.trees():
        try:
            done.append(_import_tree(owner, transcripts, environment, advance))
        except Conflict as refusal:
            path = transcripts[0].source.path
            survey.refused[path] = f"{path} was imported only in part. {refusal.message}"
    return done


def _import_tree(
    owner: User,
    transcripts: Sequence[Transcript],
    environment: Environment | None,
    advance: Callable[[int], object],
) -> Imported:
    first = transcripts[0].heading
    root = outside.session_for(
        owner, first.provider, first.root_id, workspace=first.workspace or None
    )
    result, sub_agents = Imported(root.id, first.provider, first.root_id), SubAgents()
    for transcript in transcripts:
        session = root
        if transcript.heading.id:
            with _keeping_its_date(root) as tree:
                session = sub_agents.session_of(tree, transcript.heading)
        copy = Copy(transcript, session)
        copy.run(advance)
        with locked(root.id) as tree:
            _conclude(tree, tree.session(session.id), copy)
        sub_agents.note(session, copy.reader.launches.values())
        result.items_added += copy.added
        result.skipped_rows += copy.skipped

    with _keeping_its_date(root) as tree:
        sub_agents.conclude(tree)
        _, *crew = tree.subtree(tree.root)
        if environment and not tree.root.archived:
            _bind(tree, environment, crew)
        result.title, result.sub_agents = tree.root.title, len(crew)
    return result


@contextmanager
def _keeping_its_date(root: Session) -> Iterator[Tree]:
    with locked(root.id) as tree:
        dated = tree.root.updated_at
        yield tree
        tree.change(tree.root, updated_at=dated)


def _conclude(tree: Tree, session: Session, copy: Copy) -> None:
    if not (copy.first_at and copy.last_at):
        return
    record, dated = presence.record_of(session), session.updated_at
    reported = record and record.heard_at > copy.last_at  # Hooks know better.
    if (copy.added or copy.status) and not session.busy and not reported:
        if copy.error:
            failed = Session.Status.FAILED, Session.Task.FAILED
            scheduling.set_status(tree, session, *failed, copy.error)
        else:
            scheduling.set_status(tree, session, Session.Status.IDLE, copy.status)
    tree.change(session, model_override=copy.model or session.model_override, updated_at=dated)
    if copy.added:
        backfill.date(tree, session, copy.first_at, copy.last_at)


def _bind(tree: Tree, environment: Environment, crew: list[Session]) -> None:
    """Put it on the record as ended, evicting nobody. One that is still heard from stays put."""
    known = presence.record_of(tree.root)
    if known and known.alive:
        return
    write(presence.hear(tree, tree.root), environment=environment)
    for child in crew:
        if not (child.closed or child.archived):
            presence.hear(tree, child, tree.root)
    presence.end(tree, tree.root)
    for member in (tree.root, *crew):
        AgentRecord.objects.filter(session=member).update(heard_at=member.updated_at)
