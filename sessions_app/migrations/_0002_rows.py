"""Convert the first release's rows for migration 0002. Django skips a name that starts with `_`."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from django.db.models import Exists, F, OuterRef, Q

Table = Callable[[str], Any]  # Gives all rows of a model, in the database that is being migrated.

BATCH = 200
OUTCOME_OF_ERROR = {"budget_exceeded": "over_budget", "policy_denied": "denied"}
TIMED_OUT = {"code": "task_timeout", "message": "It timed out."}
OPEN_TURN = Q(finished_at=None, background=False)
DENIAL = "[Denied by policy: "
# How the messages that the server wrote began.
CAUSES = {
    "[System: interrupted]": "interrupt",
    "[System: timer ": "timer",
    "[System: nudge]": "nudge",
    "[System: your answer breaks": "reminder",
    "[System: nothing new has come": "reminder",
}
# How the outputs of earlier versions began. The first match counts.
OLD_BEGINNINGS = {
    "Error: the runner stopped while this tool was running": "unknown",
    "The tool is still running, and the agent has moved on.": "unknown",
    "[Cancelled": "cancelled",
    "Error: cancelled.": "cancelled",
    "[Denied": "denied",
    "[Result suppressed by policy": "denied",
    "Error: the user declined to answer.": "denied",
    "Error: a policy allows this call only as": "denied",
    "Error": "failed",
}


def convert_rows(apps: Any, schema_editor: Any) -> None:
    connection = schema_editor.connection

    def table(name: str) -> Any:
        # `restore` migrates a backup, which is not the default database.
        return apps.get_model("sessions_app", name).objects.using(connection.alias)

    store_call_outcomes(table)
    store_causes(table)
    mark_denials(table)
    store_turn_outcomes(table)
    store_task_outcomes(table)
    store_session_outcomes(table)
    pause_turns(table)
    link_turns_to_tasks(table)
    store_pending_input(table)
    if connection.vendor == "postgresql":
        connection.check_constraints()  # It refuses to alter a table with deferred checks.


def outcome_of_old_output(text: str) -> str:
    """Earlier versions stored only the text, so this is a best guess."""
    for beginning, outcome in OLD_BEGINNINGS.items():
        if text.startswith(beginning):
            return outcome
    if text.startswith("Sub-task '") and (error := text.partition("' failed: ")[2]):
        return "cancelled" if error.startswith("cancelled.") else "failed"
    try:
        values = json.loads(text)
    except (ValueError, RecursionError):
        return "completed"
    if not isinstance(values, dict):
        return "completed"
    if str(values.get("error")).startswith(("Denied by policy: ", "Tool call denied")):
        return "denied"
    return "failed" if values.get("error") or values.get("exit_code") else "completed"


def in_batches(rows: Any) -> Iterator[list[Any]]:
    rows = rows.order_by("pk")
    batch = list(rows[:BATCH])
    while batch:
        yield batch
        batch = list(rows.filter(pk__gt=batch[-1].pk)[:BATCH])


def update_outcomes(rows: Any, outcomes: dict[Any, str]) -> None:
    keys = defaultdict(list)
    for key, outcome in outcomes.items():
        keys[outcome].append(key)
    for outcome, chosen in keys.items():
        rows.filter(pk__in=chosen).update(outcome=outcome)


def store_call_outcomes(table: Table) -> None:
    calls, items = table("Call"), table("Item")

    # Background calls, and calls whose output waits for a policy, hold their own output.
    for batch in in_batches(calls.filter(output__isnull=False).only("output")):
        update_outcomes(calls, {call.pk: outcome_of_old_output(call.output) for call in batch})

    outputs = items.filter(type="function_call_output").only("data", "response_id", "created_at")
    for batch in in_batches(outputs):
        outcomes = {item.pk: outcome_of_old_output(item.data["output"]) for item in batch}
        for item in batch:
            if outcomes[item.pk] == "completed":
                continue
            # Models reuse call ids, but a call finished at the very time of its output.
            its_call = calls.filter(
                turn_id=item.response_id, call_id=item.data["call_id"], finished_at=item.created_at
            )
            declined = its_call.filter(elicitations__kind="approval", elicitations__state="decline")
            if outcomes[item.pk] == "cancelled" and declined.exists():
                outcomes[item.pk] = "denied"
            its_call.update(outcome=outcomes[item.pk])
        update_outcomes(items, outcomes)

    for batch in in_batches(calls.filter(state="done", outcome=None).only("pk")):
        update_outcomes(calls, {call.pk: "completed" for call in batch})


def store_causes(table: Table) -> None:
    marked = Q(data__has_key="is_meta") | Q(data__has_key="interrupted")
    items = table("Item").filter(marked, type="message", created_by=None)
    # Seeded and imported messages have other response ids.
    ours = items.filter(Q(response_id__startswith="turn_") | Q(response_id__startswith="resp_"))
    for batch in in_batches(ours.only("data")):
        for item in batch:
            text = "".join(block.get("text", "") for block in item.data["content"])
            if cause := next((CAUSES[start] for start in CAUSES if text.startswith(start)), None):
                items.filter(pk=item.pk).update(cause=cause)


def mark_denials(table: Table) -> None:
    answers = table("Item").filter(type="message", data__role="assistant")
    answers.filter(data__content__0__text__startswith=DENIAL).update(outcome="denied")


def store_turn_outcomes(table: Table) -> None:
    turns = table("Turn")
    turns.exclude(finished_at=None).update(outcome=F("state"))
    failed = turns.filter(state="failed")
    errors = table("Item").filter(type="error", response_id__in=failed.values("id"))
    for batch in in_batches(errors.only("response_id", "data")):
        for item in batch:
            error = {key: item.data.get(key, "") for key in ("code", "message")}
            outcome = OUTCOME_OF_ERROR.get(error["code"], "failed")
            failed.filter(id=item.response_id).update(error=error, outcome=outcome)


def store_task_outcomes(table: Table) -> None:
    tasks = table("Dispatch")
    tasks.exclude(settled_at=None).update(outcome=F("state"))
    for outcome in OUTCOME_OF_ERROR.values():
        # A task failed in the same transaction as its child's last turn.
        last_turn = table("Turn").filter(
            session=OuterRef("child"), finished_at=OuterRef("settled_at"), outcome=outcome
        )
        tasks.filter(Exists(last_turn), state="failed").update(outcome=outcome)


def store_session_outcomes(table: Table) -> None:
    sessions = table("Session")
    ours = sessions.filter(outside="", paused=False)
    # A failed child whose next task waits for a slot now reads as any other that waits.
    ours.filter(status="failed", task_status="launching").update(status="idle")
    ended = sessions.filter(task_status__in=("completed", "failed", "cancelled"))
    ended.update(last_outcome=F("task_status"))

    failed = sessions.filter(status="failed", paused=False)
    failed.update(last_outcome="failed", last_error=F("error"), task_status="failed")
    for code, outcome in OUTCOME_OF_ERROR.items():
        failed.filter(error__code=code).update(last_outcome=outcome)
    # A held message cleared the error of a failed session, which must return if it is denied.
    for session in ours.filter(status="running", task_status="failed").only("pk"):
        failures = table("Turn").filter(session=session, state="failed", background=False)
        turn = failures.exclude(error=None).order_by("round").last()
        error, outcome = (turn.error, turn.outcome) if turn else (TIMED_OUT, "failed")
        ours.filter(pk=session.pk).update(last_error=error, last_outcome=outcome)

    # Only a denied message made a failed session idle.
    denied = Q(has_rulings=True, preview__startswith=DENIAL) | Q(task_status="failed")
    idle = ours.filter(status="idle").exclude(task_status="launching")
    idle.filter(denied).update(last_outcome="denied", task_status="cancelled")
    sessions.filter(status__in=("idle", "failed")).update(outcome=F("last_outcome"))


def pause_turns(table: Table) -> None:
    """A turn that had run out of budget was parked, with nothing to wait for."""
    paused = table("Session").filter(paused=True)
    paused.update(outcome="over_budget")
    for session in paused.only("error"):
        parked = table("Turn").filter(OPEN_TURN, session=session, state="parked")
        waiting = Q(calls__state="waiting") | Q(elicitations__state="pending")
        if not parked.filter(waiting).exists():
            parked.update(state="paused", error=session.error)


def link_turns_to_tasks(table: Table) -> None:
    """An open turn that only people have asked for does not work on the session's task."""
    for task in table("Dispatch").filter(state="running").exclude(child=None):
        turns = table("Turn").filter(OPEN_TURN, session=task.child_id)
        for turn in turns.filter(created_at__gte=task.started_at).exclude(compaction="only"):
            asked = table("Item").filter(
                session=task.child_id, round=turn.round, type="message", data__role="user"
            )
            if not asked.exists() or asked.filter(created_by=None).exists():
                turns.update(task=task)


def input_for(item: Any, unseen: dict[str, Any]) -> dict[str, Any] | None:
    """The fields of the pending input that stands for a message of the next round."""
    if notice := item.data.get("notice"):
        kind = "result" if "notice" in unseen else "known_result"
        kind = "question" if notice["status"] == "asking" else kind
        return {
            "kind": kind,
            "sender": notice["child_session_id"],
            "reply_to_id": notice["task_id"],
        }
    if item.cause == "timer":
        return {"kind": "timer", "sender": item.data["content"][0]["text"].split()[2]}
    if "message" not in unseen or item.cause == "interrupt":
        return None
    if item.created_by:
        return {"kind": "message", "sender": item.created_by}
    return {"kind": item.cause or "instruction"}


def open_questions(table: Table) -> Any:
    return table("Call").filter(state="waiting", question__isnull=False)


def unread_messages(table: Table, session: Any) -> Iterator[dict[str, Any]]:
    messages = table("Item").filter(
        session=session, round__gt=session.round, type="message", data__role="user"
    )
    for item in messages.order_by("seq") if session.unseen else ():
        if fields := input_for(item, session.unseen):
            if fields["kind"] == "question":
                asked = open_questions(table).filter(turn__session=fields["sender"])
                fields["question"] = asked.last()
            yield {**fields, "item": item}


def unscreened_texts(table: Table, session: Any) -> Iterator[dict[str, Any]]:
    """Children's results and questions that the policies have yet to see."""
    tasks = table("Dispatch")
    for key, round_ in sorted(session.unscreened.items(), key=lambda pair: pair[1]):
        if question := open_questions(table).filter(id=key).first():
            kind = "question"
            source = tasks.filter(child=question.turn.session_id, state="running").first()
        else:
            kind, source = "result", tasks.filter(id=key).first()
        if round_ <= session.round or not session.unseen:
            kind = "carried_over"
        if source:
            about = {"sender": source.child_id, "reply_to": source, "question": question}
            yield {"kind": kind, **about}


def store_pending_input(table: Table) -> None:
    for session in table("Session").exclude(unseen={}, unscreened={}):
        unseen = session.unseen
        rows = [*unread_messages(table, session), *unscreened_texts(table, session)]
        if "message" in unseen and not rows:
            rows.append({"kind": "retry"})
        if "compact" in unseen:
            rows.append({"kind": "compact"})
        task = table("Dispatch").filter(child=session, state="running").first()
        for fields in rows:
            if fields["kind"] == "message":
                fields.update(
                    client_tools=unseen.get("tools", []), model_override=unseen.get("model")
                )
            elif fields["kind"] not in ("nudge", "compact"):
                fields.update(task=task)
            table("PendingInput").create(session=session, **fields)
