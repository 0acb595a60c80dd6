"""Operations on facts, rules and reports."""

from datetime import timedelta

from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.utils import timezone

from omnigent.core.errors import Conflict, Forbidden, NotFound
from omnigent.core.text import Json
from sessions_app.coordination import subagents
from sessions_app.coordination.operations.base import Caller, Detail, Id, Line, Right, operation
from sessions_app.coordination.operations.queries import get_row
from sessions_app.models import Fact, Report, Rule

MAX_ENTRIES = 500  # Facts per environment and rules per user, since all go into a prompt.
RECENT = timedelta(minutes=30)


@operation("fact.list", "GET facts", Right.READ)
def list_facts(caller: Caller) -> QuerySet[Fact]:
    """List the facts."""
    return caller.environment.facts.all()


@operation("fact.add", "POST facts", Right.MAIN, 201)
def add_fact(caller: Caller, title: Line) -> Fact:
    """Note something that every later agent in this environment should know."""
    _require_room(list_facts(caller))
    return caller.environment.facts.create(title=title, **caller.signature)


@operation("fact.remove", "DELETE facts/<id>", Right.MAIN)
def remove_fact(caller: Caller, id: Id) -> Json:
    """Remove one that no longer holds."""
    get_row(list_facts(caller), id).delete()
    return {"id": id, "deleted": True}


@operation("rule.list", "GET rules", Right.READ)
def list_rules(caller: Caller) -> QuerySet[Rule]:
    """List the rules."""
    return Rule.objects.filter(owner=caller.environment.owner)


@operation("rule.add", "POST rules", Right.MAIN, 201)
def add_rule(caller: Caller, title: Line) -> Rule:
    """Set a rule for every agent in all the environments of this one's owner."""
    _require_room(list_rules(caller))
    return Rule.objects.create(owner=_rule_owner(caller), title=title, **caller.signature)


@operation("rule.remove", "DELETE rules/<id>", Right.MAIN)
def remove_rule(caller: Caller, id: Id) -> Json:
    """Remove one."""
    get_row(Rule.objects.filter(owner=_rule_owner(caller)), id).delete()
    return {"id": id, "deleted": True}


def _rule_owner(caller: Caller) -> User:
    if caller.environment.owner_id != caller.user.pk:
        raise Forbidden(f"Only the owner of {caller.environment} may change its rules. Add a fact.")
    return caller.user


def _require_room(rows: QuerySet[Fact] | QuerySet[Rule]) -> None:
    if rows.count() >= MAX_ENTRIES:
        kind = rows.model._meta.verbose_name_plural
        raise Conflict(f"There are {MAX_ENTRIES} {kind} already. Remove one first.")


@operation("report.list", "GET reports", Right.READ)
def list_reports(caller: Caller) -> QuerySet[Report]:
    """List the write-ups."""
    return caller.environment.reports.all()


@operation("report.file", "POST reports", Right.WORK, 201)
def file_report(
    caller: Caller, title: Line, detail: Detail = "", about: Id | None = None
) -> Report:
    """File a write-up of findings. `about` names the sub-agent that made them."""
    return caller.environment.reports.create(
        title=title,
        detail=detail,
        subagent_id=_reported_sub_agent(caller, about),
        **caller.signature,
    )


def _reported_sub_agent(caller: Caller, about: str | None) -> str | None:
    """Returns the id of the sub-agent that a report is about, by default the last one to end."""
    if caller.main is None:
        return None
    if about:
        for member in subagents.find_by_name(caller.main, about):
            return member.id
        raise NotFound(f"This session has no sub-agent {about}.")
    if caller.is_sub_agent:
        return caller.record.pk
    ended = subagents.descendants(caller.main).filter(
        task_status__in=("completed", "failed", "cancelled"), updated_at__gt=timezone.now() - RECENT
    )
    last = ended.order_by("updated_at").last()
    return last.id if last and not Report.objects.filter(subagent_id=last.id).exists() else None
