"""Binding a session to an environment. Each function takes a record that was just heard."""

from omnigent.core.errors import Conflict
from sessions_app.coordination import environments, presence, questions
from sessions_app.coordination.locking import attend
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
    tree.after_commit(lambda: attend(others, "session__root_id", end, lambda it: not it.alive))


def end(tree: Tree, record: AgentRecord) -> None:
    presence.end(tree, tree.session(record.pk))


def join(tree: Tree, record: AgentRecord, wanted: Environment | None = None) -> Environment:
    """Seat a session that starts. Beside a holder it waits, and a user decides."""
    wanted = wanted or _choice(record)
    holder = wanted.holder
    if holder in (None, record):
        _seat(tree, record, wanted)
        return wanted
    side = record.held or environments.first_free(record.session.owner, wanted.name)
    _seat(tree, record, side)
    subject = f"beside {holder}"
    if not wanted.questions.filter(takeover=True, subject=subject, closed_at=None).exists():
        question = Question(
            environment=wanted,
            title=f"A second session started in {wanted}",
            detail=f"Session {holder} works there, so session {record} waits in {side}.",
            options=[f"Take over {wanted}", f"Stay in {side}"],
            subject=subject,
            takeover=True,
            created_by=record.session.owner.username,
        )
        questions.ask(tree, record.session, question)
    return side


def _choice(record: AgentRecord) -> Environment:
    """Its own, else the one that an ended session of its kind left last, else the default."""
    session = record.session
    known = environments.of(session.owner)
    own = known.filter(id=record.environment_id or "").first()
    if own and own.holder in (None, record):
        return own
    left = known.filter(
        seat__session__owner=session.owner, seat__session__outside=session.outside
    ).order_by("-seat__heard_at")
    free = next((environment for environment in left if environment.holder is None), None)
    return free or environments.default(session.owner)
