"""Budgets in US dollars: ask at each threshold, deny at the cap."""

from datetime import UTC, date, datetime, timedelta
from typing import ClassVar, Literal, Self

from pydantic import PositiveFloat, model_validator

from omnigent.core.text import Json
from sessions_app.policies.builtins.base import Builtin, StateScope
from sessions_app.policies.verdict import Verdict

Period = Literal["day", "week", "month", "quarter", "year"]


def period_start(period: Period, today: date) -> date:
    return {
        "day": today,
        "week": today - timedelta(days=today.weekday()),
        "month": today.replace(day=1),
        "quarter": today.replace(month=today.month - (today.month - 1) % 3, day=1),
        "year": today.replace(month=1, day=1),
    }[period]


class CostBudget(Builtin):
    """Budget a session and its whole tree. At the cap, deny `expensive_models` (default: all)."""

    phases = ("request", "tool_call")
    state_scope: ClassVar[StateScope] = "tree"
    subject: ClassVar[str] = "This session"

    max_cost_usd: PositiveFloat | None = None
    ask_thresholds_usd: tuple[PositiveFloat, ...] | None = None
    expensive_models: tuple[str, ...] | None = None

    @model_validator(mode="after")
    def _require_cap_or_threshold(self) -> Self:
        if self.max_cost_usd is None and not self.ask_thresholds_usd:
            raise ValueError("give max_cost_usd or ask_thresholds_usd")
        if self.max_cost_usd and max(self.ask_thresholds_usd or [0]) >= self.max_cost_usd:
            raise ValueError("each of ask_thresholds_usd must be below max_cost_usd")
        return self

    def spent(self, context: Json) -> float:
        return context["usage"]["total_cost_usd"]

    def approval_period(self) -> str:
        """Return a key for the period in which an approval stays valid."""
        return "start"

    def denial(self, context: Json) -> str | None:
        """Why the model may not be called. It is also checked before every model call."""
        model = context["model"] or ""
        if not context["model_priced"]:
            name = model or "the model that the program picks"
            return (
                f"A budget needs the price of {name}: set executor.price in the agent file, "
                "which on the server's keys only an admin can"
            )
        cap = self.max_cost_usd
        if cap and round(self.spent(context), 9) >= cap and self._is_expensive(model):
            advice = ". Switch to a cheaper model to go on" if self.expensive_models else ""
            return f"{self._status(context)}, and the cost budget is ${cap:.2f}{advice}"
        return None

    def _status(self, context: Json) -> str:
        return f"{self.subject} has spent ${self.spent(context):.2f}"

    def __call__(self, event: Json) -> Verdict | None:
        if reason := self.denial(event["context"]):
            return Verdict(result="DENY", reason=reason)
        spent, status = self.spent(event["context"]), self._status(event["context"])
        passed = max((mark for mark in self.ask_thresholds_usd or () if spent >= mark), default=0)
        if passed <= self.load_state(event, {}).get(self.approval_period(), 0):
            return None
        return Verdict(
            result="ASK",
            reason=f"{status}, past the ${passed:.2f} threshold. Go on?",
            state_updates=self.save_state(event, {self.approval_period(): passed}),
        )

    def _is_expensive(self, model: str) -> bool:
        return any(part.lower() in model.lower() for part in self.expensive_models or [""])


class SubagentCostBudget(CostBudget):
    """Budget one session and its descendants, apart from the rest of the tree."""

    state_scope = "session"
    subject = "This sub-agent"

    def spent(self, context: Json) -> float:
        return context["subtree_usage"]["total_cost_usd"]


class UserPeriodCostBudget(CostBudget):
    """Budget all sessions of the owner over a calendar `period`, in UTC."""

    state_scope = "user"
    subject = "This user"

    period: Period

    def spent(self, context: Json) -> float:
        return context["user_period_cost"][self.period]

    def approval_period(self) -> str:
        return period_start(self.period, datetime.now(UTC).date()).isoformat()


class UserDailyCostBudget(UserPeriodCostBudget):
    """Budget all sessions of the owner over the day, in UTC."""

    period: Literal["day"] = "day"
