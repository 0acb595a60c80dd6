"""Starts the run of a schedule or a trigger, and records how it ended."""

from datetime import timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from omnigent.core.db import write_tx
from omnigent.core.errors import Conflict, Refusal
from omnigent.core.text import Json, cut
from sessions_app.automation import records, webhooks
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Dispatch, Firing, Outcome, Schedule, Trigger
from sessions_app.runs import results, starting
from sessions_app.workspaces import folders

Status = Firing.Status
Source = Schedule | Trigger

MAX_FAILURES = 5  # In a row, before a schedule is paused.
KEPT = timedelta(days=90)
ALWAYS_KEPT = 100
SCHEDULE_LABEL, TRIGGER_LABEL = "omnigent.schedule_id", "omnigent.trigger_id"
_ERROR_LENGTH = 2000


def newest_first(source: Source) -> QuerySet[Firing]:
    return source.firings.order_by("-scheduled_at", "-id")


def configure(source: Source, fields: Json) -> None:
    """Apply the fields that both kinds have. Another agent does not inherit the overrides."""
    fields = dict(fields)
    if "agent_id" in fields:
        fields["agent"] = starting.find_agent(source.owner, fields.pop("agent_id"))
        if fields["agent"].id != source.agent_id:
            fields = {"model_override": None, "reasoning_effort": None} | fields
    if fields.get("workspace"):
        folders.check_requested_folder(source.owner, fields["workspace"], None)
    records.assign(source, fields)


def start(source: Source, firing: Firing, text: str, session_id: str | None = None) -> None:
    """Store the firing and its run together. The caller holds the source's lock.

    Raises a `Refusal`, after which the caller's transaction can go on.
    """
    if source.agent_id is None:
        raise Conflict("Its agent was deleted. Choose another one.", code="agent_deleted")
    if not source.owner.is_active:
        raise Conflict("Its owner was deactivated.", code="owner_inactive")
    label = SCHEDULE_LABEL if isinstance(source, Schedule) else TRIGGER_LABEL
    has_budget = source.max_cost_usd and not session_id
    new = starting.NewRun(
        text,
        agent=source.agent_id,
        session_id=session_id,
        model=source.model_override,
        reasoning_effort=source.reasoning_effort,
        limits={"max_cost_usd": source.max_cost_usd} if has_budget else {},
        timeout=source.timeout,
        needs_runner=False,
        session_fields={
            "title": source.name,
            "labels": {label: source.id},
            "workspace": source.workspace,
            "folder": folders.check_requested_folder(source.owner, source.workspace, None),
        },
    )
    with transaction.atomic():
        run = starting.start(source.owner, new)
    firing.run, firing.session_id = run, run.child_id
    firing.status, firing.fired_at = Status.RUNNING, timezone.now()
    firing.save()


def ending(status: str, code: str | None = None, error: str | None = None) -> Json:
    """The fields of a firing that has ended."""
    error = error and cut(error, _ERROR_LENGTH)
    return {"status": status, "error_code": code, "error": error, "finished_at": timezone.now()}


def end(firing: Firing, status: str, code: str | None = None, error: str | None = None) -> Firing:
    vars(firing).update(ending(status, code, error))
    firing.save()
    return firing


def fail(firing: Firing, refusal: Refusal) -> Firing:
    return end(firing, Status.FAILED, refusal.code, refusal.message)


def record_outcome(tree: Tree, run: Dispatch) -> None:
    """Called for every run that ends. The labels spare other runs any query."""
    labels = tree.root.labels
    if SCHEDULE_LABEL not in labels and TRIGGER_LABEL not in labels:
        return
    # Before the firing, which is the order in which a deletion locks them.
    firing = Firing.objects.filter(run=run)
    named = records.lock(Schedule, labels.get(SCHEDULE_LABEL, ""))  # An agent file can name any.
    schedule = named.filter(id__in=firing.values("schedule")).first()
    error = results.error_of(run, tree.root)
    ended = ending(Status.FAILED, error["code"], error["message"]) if error else None
    firing.update(**ended or ending(Status.SUCCEEDED))
    if schedule and run.outcome != Outcome.CANCELLED:
        count_outcome(schedule, ended["error"] if ended else None)


def count_outcome(schedule: Schedule, error: str | None) -> None:
    """Count a locked schedule's failures in a row, and pause it after too many."""
    schedule.failures = 0 if error is None else schedule.failures + 1
    if schedule.failures >= MAX_FAILURES and not schedule.is_paused:
        pause(schedule)
        schedule.paused_reason = (
            f"It failed {schedule.failures} times in a row. Last error: {error}"
        )
        webhooks.schedule_paused(schedule)
    schedule.save()


def pause(schedule: Schedule) -> None:
    schedule.state, schedule.next_run_at = Schedule.State.PAUSED, None
    with write_tx():
        waiting = schedule.firings.filter(status=Status.SCHEDULED)
        waiting.update(**ending(Status.SKIPPED, "paused", "The schedule was paused."))


def prune() -> None:
    """Delete old firings, apart from the latest of each schedule or trigger."""
    old = Firing.objects.filter(finished_at__lt=timezone.now() - KEPT)
    for schedule_id, trigger_id in list(old.values_list("schedule", "trigger").distinct()):
        same = Q(schedule=schedule_id, trigger=trigger_id)
        times = Firing.objects.filter(same).order_by("-scheduled_at").values("scheduled_at")
        for oldest_kept in times[ALWAYS_KEPT - 1 : ALWAYS_KEPT]:
            with write_tx():
                old.filter(same, scheduled_at__lt=oldest_kept["scheduled_at"]).delete()
