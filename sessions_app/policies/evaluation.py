"""Running policies, in order, over one event. Nothing here touches the database."""

import asyncio
import inspect
import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import BaseModel, ValidationError

from omnigent.core.errors import Invalid
from omnigent.core.text import Json, clean, cut, to_json
from sessions_app.agents.spec import PolicySpec
from sessions_app.policies import registry
from sessions_app.policies.builtins.base import Builtin
from sessions_app.policies.builtins.cel import CelPolicy
from sessions_app.policies.builtins.cost import CostBudget, Period, UserPeriodCostBudget
from sessions_app.policies.payloads import replaced
from sessions_app.policies.verdict import Action, Phase, StateUpdate, Verdict, updated

log = logging.getLogger(__name__)

RESERVED = "omnigent."  # Labels and state under this prefix are reserved for the server.
MAX_REASON = 2000
MAX_STATE_CHARS = 256_000  # Characters of labels and state together.


@dataclass
class Rule:
    """An active policy. `key` distinguishes it from others with the same name."""

    spec: PolicySpec
    key: str
    trusted: bool = False  # An admin set it.
    server_wide: bool = False

    @cached_property
    def function(self) -> Callable[..., Any]:
        return registry.build(self.spec)

    def handles(self, phase: Phase) -> bool:
        try:
            return not isinstance(self.function, Builtin) or self.function.handles(phase)
        except Invalid:
            return True  # So that it denies.

    @property
    def cost_budget(self) -> CostBudget | None:
        with suppress(Invalid):
            return self.function if isinstance(self.function, CostBudget) else None
        return None

    @property
    def may_call_model(self) -> bool:
        with suppress(Invalid):
            return not isinstance(self.function, Builtin) or self.function.needs_model
        return False

    @property
    def periods(self) -> set[Period]:
        """The periods for which this policy may read the owner's spending."""
        with suppress(Invalid):
            if isinstance(self.function, UserPeriodCostBudget):
                return {self.function.period}
            if not isinstance(self.function, Builtin) or isinstance(self.function, CelPolicy):
                return {"day"}
        return set()


class Writes(BaseModel, defer_build=True):
    labels: dict[str, str] = {}
    state: list[StateUpdate] = []

    def __bool__(self) -> bool:
        return bool(self.labels or self.state)


class Decision(BaseModel, defer_build=True):
    """The outcome of all policies. `writes` apply at once, and `held` on approval."""

    result: Action = "ALLOW"
    reason: str = ""
    policy_name: str = ""  # The one that denied, or the first that asked.
    data: Any = None  # The payload, if a policy replaced it.
    ask_timeout: float | None = None
    shared: bool = False  # The ASK is about a budget, so one approval answers all like it.
    writes: Writes = Writes()
    held: Writes = Writes()


def evaluate(
    rules: Iterable[Rule], event: Json, label_values: Mapping[str, tuple[str, ...]]
) -> Decision:
    """The first DENY ends the run, and ASKs merge. A policy that fails denies.

    Each policy sees the payload as earlier ones left it, but labels and state as they were.
    """
    decision, asks = Decision(), list[tuple[PolicySpec, str]]()
    labels, state = event["context"]["labels"], event["session_state"]
    for rule in rules:
        if not rule.handles(event["type"]) or not condition_holds(
            rule.spec, event["context"]["labels"]
        ):
            continue
        try:
            verdict = _run(rule, event)
            writes = _permitted_writes(rule, verdict, label_values)
            labels, state = labels | writes.labels, updated(state, writes.state)
            if writes and len(to_json([labels, state])) > MAX_STATE_CHARS:
                raise ValueError(f"labels and state would exceed {MAX_STATE_CHARS:,} characters")
            if verdict.data is not None:
                decision.data = clean(replaced(event["type"], event["data"], verdict.data))
                event = {**event, "data": decision.data}
        except (Exception, SystemExit) as error:
            log.warning("Policy %s failed with %s", rule.spec.name, type(error).__name__)
            cause = registry.describe_errors(error) if isinstance(error, ValidationError) else error
            verdict = Verdict(result="DENY", reason=f"policy {rule.spec.name} failed: {cause}")
            writes = Writes()
        kept = decision.held if verdict.result == "ASK" else decision.writes
        kept.labels |= writes.labels
        kept.state += writes.state
        reason = cut(clean(verdict.reason or ""), MAX_REASON)
        if verdict.result == "DENY":
            name = rule.spec.name
            return Decision(
                result="DENY", reason=reason or name, policy_name=name, writes=decision.writes
            )
        if verdict.result == "ASK":
            decision.shared = isinstance(rule.function, CostBudget) and (
                decision.shared or not asks
            )
            asks.append((rule.spec, reason or "approval required"))
    if asks:
        decision.result, decision.policy_name = "ASK", asks[0][0].name
        decision.reason = "; ".join(f"{spec.name}: {reason}" for spec, reason in asks)
        decision.ask_timeout = min((s.ask_timeout for s, _ in asks if s.ask_timeout), default=None)
    return decision


def condition_holds(policy: PolicySpec, labels: Mapping[str, str]) -> bool:
    return all(labels.get(key) in values for key, values in policy.condition.items())


def _run(rule: Rule, event: Json) -> Verdict:
    function, event = rule.function, {**event, "policy": rule.key}
    if isinstance(function, Builtin):
        answer: Any = function(event)
    else:
        # A copy, so that only a verdict can change anything.
        arguments = deepcopy([{**event, "llm_client": None}, rule.spec.config])
        arguments[0]["llm_client"] = event["llm_client"]
        answer = function(*arguments[: 2 if registry.accepts(function, *arguments) else 1])
    if inspect.iscoroutine(answer):
        answer = asyncio.run(answer)
    return Verdict(result="ALLOW") if answer is None else Verdict.model_validate(answer)


def _permitted_writes(
    rule: Rule, verdict: Verdict, label_values: Mapping[str, tuple[str, ...]]
) -> Writes:
    """The verdict's writes, without those that this policy has no right to."""
    keys = rule.spec.set_labels
    labels = {
        key: value
        for key, value in (verdict.set_labels or {}).items()
        if not key.startswith(RESERVED)
        and (keys is None or key in keys)
        and value in (label_values.get(key) or [value])
    }
    state = [
        StateUpdate(**clean(update.model_dump()))
        for update in verdict.state_updates
        if not update.key.startswith(RESERVED) or update.key.split(".", 2)[-1] == rule.key
    ]
    return Writes(labels=clean(labels), state=state)
