"""Evaluates a session's policies on an event, and stores the labels and state that they write."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, time
from functools import cache, cached_property, partial
from typing import Any, NamedTuple, Protocol

from django.conf import settings
from django.db.models import Sum
from django.utils import timezone
from django.utils.module_loading import import_string

from omnigent.core.abort import Abort
from omnigent.core.db import release_connection
from omnigent.core.errors import Refusal
from omnigent.core.text import Json
from sessions_app.agents.executors import DEFAULT
from sessions_app.agents.spec import Executor
from sessions_app.lifecycle.transactions import locked
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Session, Turn, Usage, UserPolicyState
from sessions_app.policies import rules, stored_decisions
from sessions_app.policies.builtins import cost
from sessions_app.policies.evaluation import Decision, Rule, condition_holds, evaluate
from sessions_app.policies.verdict import Phase, updated
from sessions_app.providers import prices, resolution

USAGE_FIELDS = ("input_tokens", "output_tokens", "total_tokens", "total_cost_usd")
Judge = Callable[[str, str], str]


class PolicyEvent(NamedTuple):
    """An event for the policies to evaluate."""

    phase: Phase
    data: Any
    call: Json | None = None  # The tool call that it is about.
    model: str | None = None  # The one that a message's sender chose.


class _StaleState(Exception):
    """Labels or state changed while the policies ran."""


class SessionHandle(Protocol):
    """A session, its root and a way to open their tree's transaction. `Lease` is one."""

    session: Session
    root: Session

    def tx(self) -> AbstractContextManager[Tree]: ...


@dataclass
class UnleasedSession:
    session: Session
    root: Session

    @contextmanager
    def tx(self) -> Iterator[Tree]:
        with locked(self.root.id) as tree:
            self.root, self.session = tree.root, tree.session(self.session.id)
            yield tree


class PolicyChecker:
    """The policies of one session, cached until a policy in its tree is edited."""

    def __init__(
        self, handle: SessionHandle, turn: Turn | None = None, abort: Abort | None = None
    ) -> None:
        self._handle, self._turn, self._abort = handle, turn, abort or Abort()
        self._version = turn.agent_version if turn else None
        self._model = turn.model_override if turn else None
        self._cached_rules: tuple[int, list[Rule]] | None = None

    @classmethod
    def of(cls, session: Session) -> "PolicyChecker":
        """For a caller outside any turn."""
        return cls(UnleasedSession(session, session.root if session.parent_id else session))

    @property
    def rules(self) -> list[Rule]:
        session, root = self._handle.session, self._handle.root
        if self._cached_rules is None or self._cached_rules[0] != root.policy_edits:
            self._cached_rules = root.policy_edits, rules.applicable(session, root, self._version)
        return self._cached_rules[1]

    def handles(self, *phases: Phase) -> bool:
        return any(rule.handles(phase) for rule in self.rules for phase in phases)

    def cost_denial(self, model: str | None) -> str | None:
        """Why a cost policy forbids calling this model now. It asks and stores nothing."""
        labels = self._handle.session.labels
        active = (rule for rule in self.rules if condition_holds(rule.spec, labels))
        if not (budgets := [rule.cost_budget for rule in active if rule.cost_budget]):
            return None
        context = self._context(model)
        return next(filter(None, (budget.denial(context) for budget in budgets)), None)

    @property
    def may_call_model(self) -> bool:
        return bool(settings.POLICY_MODEL) and any(rule.may_call_model for rule in self.rules)

    @contextmanager
    def evaluate_and_lock(
        self, phase: Phase, data: Any, call: Json | None = None
    ) -> Iterator[tuple[Tree, Decision]]:
        """`evaluate_all_and_lock` for one event."""
        with self.evaluate_all_and_lock([PolicyEvent(phase, data, call)]) as (tree, decisions):
            yield tree, decisions[0]

    @contextmanager
    def evaluate_all_and_lock(
        self, events: Sequence[PolicyEvent]
    ) -> Iterator[tuple[Tree, list[Decision]]]:
        """Evaluate outside any transaction, then open the one that stores the policies' writes.

        If labels or state changed in between, the policies run again on the new ones, so no
        update is lost.
        """
        judge = self._judge()
        while True:
            seen = self._labels_and_state()
            decisions = list(self._evaluate(events, *seen, judge))
            with suppress(_StaleState), self._handle.tx() as tree:
                if seen != self._labels_and_state():
                    raise _StaleState  # Roll back, so that no enclosing block keeps the lock.
                for decision in decisions:
                    stored_decisions.apply(tree, self._handle.session, decision.writes)
                yield tree, decisions
                return

    def _evaluate(
        self, events: Sequence[PolicyEvent], labels: Json, state: Json, judge: Judge | None
    ) -> Iterator[Decision]:
        """Each event sees the labels and state that the earlier events wrote."""
        agents = rules.governing_agents(self._handle.session, self._handle.root, self._version)
        label_values = {key: v for agent in agents for key, v in agent.label_values.items()}
        state = state | self._user_state()
        for phase, data, call, model in events:
            event = {
                "type": phase,
                "data": data,
                "target": call["name"] if call else None,
                "request_data": call,
                "session_state": state,
                "llm_client": judge,
                "context": {"labels": labels, **self._context(model)},
            }
            release_connection()
            decision = evaluate(self.rules, event, label_values)
            decision.ask_timeout = decision.ask_timeout or min(a.ask_timeout for a in agents)
            yield decision
            labels = labels | decision.writes.labels
            with suppress(TypeError):  # As `stored_decisions.apply` does.
                state = updated(state, decision.writes.state)

    def _judge(self) -> Judge | None:
        if not settings.POLICY_MODEL:
            return None
        ask = import_string(settings.POLICY_JUDGE)
        return cache(partial(ask, handle=self._handle, abort=self._abort))

    def _labels_and_state(self) -> tuple[Json, Json]:
        session, shared = self._handle.session, self._handle.root.policy_state
        of_tree = {
            key: value
            for key, value in shared.items()
            if stored_decisions.state_scope(key) == "tree"
        }
        return session.labels, session.policy_state | of_tree

    def _user_state(self) -> Json:
        rows = UserPolicyState.objects.filter(user_id=self._handle.session.owner_id)
        return (self._periods() and rows.values_list("state", flat=True).first()) or {}

    def _periods(self) -> set[cost.Period]:
        return {period for rule in self.rules for period in rule.periods}

    def _context(self, model: str | None) -> Json:
        session, executor = self._handle.session, self._executor(model)
        spent = {period: _spent_by_owner(session, period) for period in self._periods()}
        return {
            "actor": {"run_as": self._owner},
            "usage": _totals(self._handle.root),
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

    def _executor(self, model: str | None) -> Executor:
        session = self._handle.session
        executor = session.spec(self._version).executor
        model = model or self._model or session.model_override
        if executor.harness == DEFAULT and model:  # The model's name chooses the provider.
            executor = executor.model_copy(update={"model": model})
        with suppress(Refusal):  # Then the turn fails with it, when it asks the model.
            resolved = resolution.resolve(executor, session.agent, session.owner_id, self._version)
            is_chosen = model and (model, executor.harness) != (DEFAULT, DEFAULT)
            return resolved.with_model(model) if is_chosen else resolved
        return executor.model_copy(update={"model": model or executor.model})

    @cached_property
    def _owner(self) -> str:
        return self._handle.session.owner.username


def _totals(session: Session) -> Json:
    return {key: sum(model[key] or 0 for model in session.usage.values()) for key in USAGE_FIELDS}


def _spent_by_owner(session: Session, period: cost.Period) -> float:
    start = datetime.combine(cost.period_start(period, timezone.now().date()), time(), UTC)
    calls = Usage.objects.filter(user_id=session.owner_id, finished_at__gte=start)
    return calls.aggregate(cost=Sum("cost_usd", default=0.0))["cost"]
