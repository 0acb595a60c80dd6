"""Putting an event of a stored session to its policies."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, time
from functools import cache, cached_property, partial
from typing import Any, Protocol

from django.conf import settings
from django.db.models import Sum
from django.utils import timezone
from django.utils.module_loading import import_string

from omnigent.core.abort import Abort
from omnigent.core.db import release_connection
from omnigent.core.text import Json
from sessions_app import prices
from sessions_app.agents.spec import Executor
from sessions_app.lifecycle import rulings
from sessions_app.lifecycle.tree import Tree, locked
from sessions_app.models import Session, Turn, Usage, UserPolicyState
from sessions_app.policies import rules
from sessions_app.policies.builtins import cost
from sessions_app.policies.evaluation import Decision, Rule, evaluate
from sessions_app.policies.verdict import Phase

SUMS = ("input_tokens", "output_tokens", "total_tokens", "total_cost_usd")


class Hold(Protocol):
    """A session and its root as of the latest transaction, and the way to the next: a `Lease`."""

    session: Session
    root: Session

    def tx(self) -> AbstractContextManager[Tree]: ...


@dataclass
class Unleased:
    session: Session
    root: Session

    @contextmanager
    def tx(self) -> Iterator[Tree]:
        with locked(self.root.id) as tree:
            self.root, self.session = tree.root, tree.session(self.session.id)
            yield tree


class Screen:
    """The policies of one session, read once and again when its tree's own are edited."""

    def __init__(
        self,
        hold: Hold,
        turn: Turn | None = None,
        abort: Abort | None = None,
        model: str | None = None,
    ) -> None:
        self._hold, self._turn, self._abort = hold, turn, abort or Abort()
        self._version = turn.agent_version if turn else None
        self._model = turn.model_override if turn else model
        self._read: tuple[int, list[Rule]] | None = None

    @classmethod
    def of(cls, session: Session, model: str | None = None) -> "Screen":
        """For a caller outside any turn."""
        return cls(Unleased(session, session.root if session.parent_id else session), model=model)

    @property
    def rules(self) -> list[Rule]:
        session, root = self._hold.session, self._hold.root
        if self._read is None or self._read[0] != root.policy_edits:
            self._read = root.policy_edits, rules.in_force(session, root, self._version)
        return self._read[1]

    def sees(self, *phases: Phase) -> bool:
        return any(rule.sees(phase) for rule in self.rules for phase in phases)

    @contextmanager
    def deciding(
        self, phase: Phase, data: Any, call: Json | None = None
    ) -> Iterator[tuple[Tree, Decision]]:
        """Evaluate outside any transaction, then open the one that stores the policies' writes.

        If labels or state changed in between, the policies run again on the new ones, so no
        update is lost. `call` is the tool call that the event is about.
        """
        agents = rules.agents_over(self._hold.session, self._hold.root, self._version)
        label_values = {key: v for agent in agents for key, v in agent.label_values.items()}
        judge = self._judge()
        while True:
            labels, state = seen = self._labels_and_state()
            event = {
                "type": phase,
                "data": data,
                "target": call["name"] if call else None,
                "request_data": call,
                "session_state": state | self._user_state(),
                "llm_client": judge,
                "context": {"labels": labels, **self._context()},
            }
            release_connection()
            decision = evaluate(self.rules, event, label_values)
            decision.ask_timeout = decision.ask_timeout or min(a.ask_timeout for a in agents)
            with self._hold.tx() as tree:
                if seen == self._labels_and_state():
                    rulings.apply(tree, self._hold.session, decision.writes)
                    yield tree, decision
                    return

    def _judge(self) -> Callable[[str, str], str] | None:
        if not settings.POLICY_MODEL:
            return None
        return cache(partial(import_string(settings.POLICY_JUDGE), abort=self._abort))

    def _labels_and_state(self) -> tuple[Json, Json]:
        session, shared = self._hold.session, self._hold.root.policy_state
        of_tree = {key: value for key, value in shared.items() if rulings.reach(key) == "tree"}
        return session.labels, session.policy_state | of_tree

    def _user_state(self) -> Json:
        rows = UserPolicyState.objects.filter(user_id=self._hold.session.owner_id)
        return (self._periods() and rows.values_list("state", flat=True).first()) or {}

    def _periods(self) -> set[cost.Period]:
        return {period for rule in self.rules for period in rule.periods}

    def _context(self) -> Json:
        session, executor = self._hold.session, self._executor()
        spent = {period: _spent_by_owner(session, period) for period in self._periods()}
        return {
            "actor": {"run_as": self._owner},
            "usage": _totals(self._hold.root),
            "subtree_usage": _totals(session),
            "user_daily_cost": {"cost_usd": spent["day"]} if "day" in spent else None,
            "user_period_cost": spent,
            "model": executor.model,
            "model_priced": prices.has_price(executor, executor.model or ""),
            "harness": executor.harness,
            "conversation_id": session.id,
            "conversation_title": session.title,
            "response_id": self._turn.id if self._turn else session.active_turn_id,
        }

    def _executor(self) -> Executor:
        session = self._hold.session
        executor = session.spec(self._version).executor
        model = self._model or session.model_override or executor.model
        return executor.model_copy(update={"model": model})

    @cached_property
    def _owner(self) -> str:
        return self._hold.session.owner.username


def _totals(session: Session) -> Json:
    return {key: sum(model[key] or 0 for model in session.usage.values()) for key in SUMS}


def _spent_by_owner(session: Session, period: cost.Period) -> float:
    start = datetime.combine(cost.period_start(period, timezone.now().date()), time(), UTC)
    calls = Usage.objects.filter(root__owner_id=session.owner_id, finished_at__gte=start)
    return calls.aggregate(cost=Sum("cost_usd", default=0.0))["cost"]
