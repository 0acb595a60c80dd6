"""Imports each conversation as a tree of sessions, optionally into an environment."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from django.contrib.auth.models import User

from omnigent.core.errors import Conflict
from sessions_app.coordination import backfill, outside, presence
from sessions_app.imports.copying import Copier
from sessions_app.imports.discovery import FoundFiles, Transcript
from sessions_app.imports.launches import SubAgents
from sessions_app.lifecycle import status
from sessions_app.lifecycle.transactions import locked
from sessions_app.lifecycle.tree import Tree, write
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
    found: FoundFiles,
    environment: Environment | None = None,
    advance: Callable[[int], object] = bool,
) -> list[Imported]:
    """Stores what is new. A conversation that exceeds a limit is added to `found.refused`."""
    done = []
    for transcripts in found.trees():
        try:
            done.append(_import_tree(owner, transcripts, environment, advance))
        except Conflict as refusal:
            path = transcripts[0].source.path
            found.refused[path] = f"{path} was imported only in part. {refusal.message}"
    return done


def _import_tree(
    owner: User,
    transcripts: Sequence[Transcript],
    environment: Environment | None,
    advance: Callable[[int], object],
) -> Imported:
    first = transcripts[0].header
    root = outside.session_for(
        owner, first.provider, first.root_id, workspace=first.workspace or None
    )
    result, sub_agents = Imported(root.id, first.provider, first.root_id), SubAgents()
    for transcript in transcripts:
        session = root
        if transcript.header.id:
            with _locked_keeping_date(root) as tree:
                session = sub_agents.session_of(tree, transcript.header)
        copier, had_items = Copier(transcript, session), session.items.exists()
        copier.run(advance)
        if session.parent_id and not had_items:  # Its parent's file may have said how it ended.
            copier.status = copier.status or session.task_status
        with locked(root.id) as tree:
            _apply_status_and_dates(tree, tree.session(session.id), copier)
        sub_agents.add_launches(session, copier.reader.launches.values())
        result.items_added += copier.added
        result.skipped_rows += copier.skipped

    with _locked_keeping_date(root) as tree:
        sub_agents.apply_statuses(tree)
        _, *descendants = tree.subtree(tree.root)
        if environment and not tree.root.archived:
            _add_to_environment(tree, environment, descendants)
        result.title, result.sub_agents = tree.root.title, len(descendants)
    return result


@contextmanager
def _locked_keeping_date(root: Session) -> Iterator[Tree]:
    with locked(root.id) as tree:
        updated_at = tree.root.updated_at
        yield tree
        tree.change(tree.root, updated_at=updated_at)


def _apply_status_and_dates(tree: Tree, session: Session, copier: Copier) -> None:
    if not (copier.first_at and copier.last_at):
        return
    record, updated_at = presence.record_of(session), session.updated_at
    reported = record and record.heard_at > copier.last_at  # Hooks are more recent.
    if (copier.added or copier.status) and not session.busy and not reported:
        if copier.error:
            failed = Session.Status.FAILED, Session.Task.FAILED
            status.report(tree, session, *failed, copier.error)
        else:
            status.report(tree, session, Session.Status.IDLE, copier.status)
    tree.change(
        session, model_override=copier.model or session.model_override, updated_at=updated_at
    )
    if copier.added:
        backfill.set_dates(tree, session, copier.first_at, copier.last_at)


def _add_to_environment(tree: Tree, environment: Environment, descendants: list[Session]) -> None:
    """Adds the tree to an environment as ended, evicting nobody. A live session is not moved."""
    known = presence.record_of(tree.root)
    if known and known.alive:
        return
    write(presence.record_activity(tree, tree.root), environment=environment)
    for child in descendants:
        if not (child.closed or child.archived):
            presence.record_activity(tree, child, tree.root)
    presence.end(tree, tree.root)
    for member in (tree.root, *descendants):
        AgentRecord.objects.filter(session=member).update(heard_at=member.updated_at)
