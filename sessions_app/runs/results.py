"""Finding a run, cancelling it, and describing how it stands."""

import json
from datetime import UTC, datetime

from django.contrib.auth.models import User
from django.db.models import QuerySet

from files.models import File
from omnigent.core.errors import NotFound
from omnigent.core.prepared import prepared
from omnigent.core.text import Json
from sessions_app import wire
from sessions_app.accounts import access
from sessions_app.accounts.access import Level
from sessions_app.lifecycle import elicitations, stopping
from sessions_app.lifecycle.transactions import locked
from sessions_app.models import Dispatch, Elicitation, Outcome, Session

QUEUED, RUNNING, NEEDS_INPUT, TIMED_OUT = "queued", "running", "needs_input", "timed_out"
_END_OF_TIME = datetime(9999, 1, 1, tzinfo=UTC)


def _runs() -> QuerySet[Dispatch]:
    # One statement reads a run and its session, so they are of the same moment.
    runs = Dispatch.objects.filter(form=Dispatch.Form.RUN, child__hidden=None)
    return runs.select_related("child__agent")


@prepared
def _run(run_id: str) -> QuerySet[Dispatch]:
    return _runs().filter(id=run_id)


def started_by(user: User) -> QuerySet[Dispatch]:
    """The user's runs, in the sessions that they can still see."""
    return _runs().filter(started_by=user, child__in=access.visible_to(user))


def find(user: User, run_id: str, needed: Level = Level.READ) -> Dispatch:
    """Access to a run is access to its session."""
    run = _run.first(run_id)
    if run is None or access.level_of(user, session_of(run)) is Level.NONE:
        raise NotFound(f"Run {run_id} not found.")
    access.require(user, session_of(run), needed)
    return run


def session_of(run: Dispatch) -> Session:
    assert run.child
    return run.child


def cancel(run: Dispatch) -> None:
    """Stop the run with its whole team. One that has ended stays as it is."""
    with locked(str(run.child_id)) as tree:
        run.refresh_from_db()
        if run.state in Dispatch.OPEN:
            stopping.cancel(tree, run, "The run was cancelled.")


def run_object(run: Dispatch) -> Json:
    session, is_running = session_of(run), run.state == Dispatch.State.RUNNING
    asked = _waiting_for_people(session) if is_running else []
    is_completed = run.state == Dispatch.State.COMPLETED
    usage = wire.usage_totals(session.usage, less=run.usage) if is_running else run.usage
    return {
        "id": run.id,
        "object": "run",
        "session_id": session.id,
        "agent": run.agent_name,
        "status": _status(run, session, bool(asked)),
        "output_text": run.result if is_completed else None,
        "output": json.loads(run.result) if is_completed and run.output_schema else None,
        "files": [wire.file_object(file) for file in _files(run)],
        "usage": usage or wire.usage_totals({}),
        "error": error_of(run, session),
        "pending_elicitations": [wire.elicitation_request(each, session.id) for each in asked],
        "after_event_id": run.after_event,
        "created_at": wire.seconds(run.created_at),
        "finished_at": run.settled_at and wire.seconds(run.settled_at),
    }


def _waiting_for_people(session: Session) -> list[Elicitation]:
    """Those for which work waits. An environment's question holds nothing up."""
    asked = elicitations.pending_for(session)
    return [each for each in asked if each.kind != Elicitation.Kind.DECISION]


def _status(run: Dispatch, session: Session, needs_person: bool) -> str:
    if run.outcome:
        return TIMED_OUT if run.error_code == stopping.TIMED_OUT else run.outcome
    if run.state == Dispatch.State.WAITING:
        return QUEUED
    if session.paused:
        return Outcome.OVER_BUDGET
    if needs_person:
        return NEEDS_INPUT
    return QUEUED if session.task_status == Session.Task.LAUNCHING else RUNNING


def error_of(run: Dispatch, session: Session) -> Json | None:
    if run.state == Dispatch.State.RUNNING and session.paused:
        return session.error
    if run.outcome in (None, Outcome.COMPLETED):
        return None
    message = run.result or "The session was stopped."
    return {"code": run.error_code or run.outcome, "message": message}


def _files(run: Dispatch) -> list[File]:
    """The files that the team has handed back during the run."""
    if run.started_at is None:
        return []
    return _produced(str(run.child_id), run.started_at, run.settled_at or _END_OF_TIME)


@prepared
def _produced(root_id: str, start: datetime, end: datetime) -> QuerySet[File]:
    files = File.objects.filter(session__root_id=root_id, session__hidden=None, produced=True)
    return files.filter(created_at__gte=start, created_at__lte=end).order_by("id")
