"""The label and colour that show the state of a session, a task or a call."""

from typing import NamedTuple

from sessions_app.models import CallOutcome, Outcome


class Badge(NamedTuple):
    label: str
    tone: str = ""


NEEDS_YOU = Badge("Needs you", "warning")
WORKING = Badge("Working", "accent")
WAITING = Badge("Waiting", "accent")
RATE_LIMITED = Badge("Rate limited", "accent")
CLOSED = Badge("Closed")
IDLE = Badge("Idle")
NETWORK_ERROR = Badge("Network error", "warning")
BY_OUTCOME: dict[str | None, Badge] = {
    Outcome.COMPLETED: Badge("Done", "success"),
    Outcome.FAILED: Badge("Failed", "danger"),
    Outcome.CANCELLED: Badge("Cancelled"),
    Outcome.DENIED: Badge("Denied", "denied"),
    Outcome.OVER_BUDGET: Badge("Over budget", "warning"),
    CallOutcome.UNKNOWN: Badge("Outcome unknown", "warning"),
}


def unless_completed(outcome: str | None) -> Badge | None:
    return None if outcome == Outcome.COMPLETED else BY_OUTCOME.get(outcome)
