"""Makes a session the holder of an environment. Call `presence.record_activity` first."""

from omnigent.core.errors import Conflict
from sessions_app.coordination import environments, presence, questions
from sessions_app.coordination.locking import sweep_records
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.models import AgentRecord, Environment, Hold, Question


def switch(tree: Tree, record: AgentRecord, environment: Environment) -> None:
    holder = environment.holder
    if holder and holder != record:
        raise Conflict(
            f"Environment {environment} is held by session {holder.pk}. "
            "To take it anyway, claim it and give a reason.",
            code="held",
            holder=holder.pk,
        )
    _seat(tree, record, environment)


def claim(tree: Tree, record: AgentRecord, environment: Environment, reason: str) -> None:
    holder = environment.holder
    if holder and holder != record:
        Hold.objects.create(
            record=holder, environment=environment, claimant=record.pk, reason=reason
        )
    _seat(tree, record, environment)


def _seat(tree: Tree, record: AgentRecord, environment: Environment) -> None:
    Environment.objects.filter(seat=record).update(seat=None)
    write(environment, seat=record)
    Hold.objects.filter(record=record).delete()
    if record.environment_id != environment.id:
        write(record, previous_id=record.environment_id, environment=environment)
    others = environment.records.filter(stopped_at=None).exclude(session__outside="")
    tree.after_commit(
        lambda: sweep_records(others, "session__root_id", end, lambda it: not it.alive)
    )


def end(tree: Tree, record: AgentRecord) -> None:
    presence.end(tree, tree.session(record.pk))


def join(tree: Tree, record: AgentRecord, wanted: Environment | None = None) -> Environment:
    """Joins an environment. If it is held, the session waits in a spare one and a user decides."""
    wanted = wanted or _pick_environment(record)
    holder = wanted.holder
    if holder in (None, record):
        _seat(tree, record, wanted)
        return wanted
    spare = record.held or environments.first_free(record.session.owner, wanted.name)
    _seat(tree, record, spare)
    subject = f"beside {holder}"
    if not wanted.questions.filter(takeover=True, subject=subject, closed_at=None).exists():
        question = Question(
            environment=wanted,
            title=f"A second session started in {wanted}",
            detail=f"Session {holder} works there, so session {record} waits in {spare}.",
            options=[f"Take over {wanted}", f"Stay in {spare}"],
            subject=subject,
            takeover=True,
            created_by=record.session.owner.username,
        )
        questions.ask(tree, record.session, question)
    return spare


def _pick_environment(record: AgentRecord) -> Environment:
    """Picks the session's last environment, one left by the same program, or the default."""
    session = record.session
    known = environments.for_user(session.owner)
    own = known.filter(id=record.environment_id or "").first()
    if own and own.holder in (None, record):
        return own
    left = known.filter(
        seat__session__owner=session.owner, seat__session__outside=session.outside
    ).order_by("-seat__heard_at")
    free = next((environment for environment in left if environment.holder is None), None)
    return free or environments.default(session.owner)
