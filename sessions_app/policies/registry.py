"""Resolves a policy's handler path to its code."""

import inspect
from collections.abc import Callable
from typing import Any

from django.conf import settings
from pydantic import ValidationError

from omnigent.core import imports
from omnigent.core.errors import Forbidden, Invalid
from omnigent.core.text import Json
from sessions_app.agents.spec import PolicySpec
from sessions_app.policies.builtins import (
    cel,
    context,
    cost,
    fixed,
    orchestration,
    prompt,
    risk_score,
    safety,
    working_dir,
)
from sessions_app.policies.builtins.base import Builtin

PREFIX = "omnigent.policies.builtins."
OLD_ORCHESTRATION = "omnigent.inner.nessie.policies."

REGISTRY: dict[str, type[Builtin]] = {
    PREFIX + "safety.ask_on_os_tools": safety.AskOnOsTools,
    PREFIX + "safety.max_tool_calls_per_session": safety.MaxToolCalls,
    PREFIX + "safety.detect_loop": safety.DetectLoop,
    PREFIX + "safety.block_skills": safety.BlockSkills,
    PREFIX + "safety.deny_pii_in_llm_request": safety.DenyPii,
    PREFIX + "safety.enforce_sandbox": safety.EnforceSandbox,
    PREFIX + "cost.cost_budget": cost.CostBudget,
    PREFIX + "cost.user_daily_cost_budget": cost.UserDailyCostBudget,
    PREFIX + "cost.user_period_cost_budget": cost.UserPeriodCostBudget,
    PREFIX + "cost.subagent_cost_budget": cost.SubagentCostBudget,
    PREFIX + "orchestration.spawn_bounds": orchestration.SpawnBounds,
    PREFIX + "orchestration.headless_subagent_purpose_guard": orchestration.PurposeGuard,
    PREFIX + "orchestration.blast_radius": orchestration.BlastRadius,
    PREFIX + "orchestration.read_only_os": orchestration.ReadOnlyOs,
    PREFIX + "orchestration.worktree_guard": orchestration.WorktreeGuard,
    PREFIX + "working_dir.block_working_dir_changes": working_dir.BlockWorkingDirChanges,
    PREFIX + "risk_score.risk_score_policy": risk_score.RiskScore,
    PREFIX + "context.detect_thrashing": context.DetectThrashing,
    PREFIX + "context.detect_task_switch": context.DetectTaskSwitch,
    PREFIX + "prompt.prompt_policy": prompt.PromptPolicy,
    PREFIX + "cel.cel_policy": cel.CelPolicy,
}
UNLISTED: dict[str, type[Builtin]] = {
    "omnigent.policies.function.make_fixed_action_callable": fixed.FixedAction,
    "omnigent._e2e_policy_callables.block_on_sentinel": fixed.BlockOnSentinel,
    "omnigent._e2e_policy_callables.taint_on_banana": fixed.TaintOnBanana,
}


def registered(handler: str) -> type[Builtin] | None:
    return REGISTRY.get(handler.replace(OLD_ORCHESTRATION, PREFIX + "orchestration."))


def catalogue() -> list[Json]:
    """The registry, as the API and the model see it."""
    return [
        {
            "handler": handler,
            "kind": "factory" if builtin.model_fields else "callable",
            "name": handler.rpartition(".")[2],
            "description": builtin.__doc__,
            "params_schema": builtin.model_json_schema() if builtin.model_fields else None,
        }
        for handler, builtin in REGISTRY.items()
    ]


def check(policy: PolicySpec, *, trusted: bool, in_server_folder: bool = False) -> None:
    """Refuse a policy that could not run (`Invalid`), or that only an admin may set (`Forbidden`).

    Nothing is imported for an author who is not `trusted`.
    """
    where = f"policy {policy.name}"
    if not trusted and not registered(policy.handler) and not _is_unknown_builtin(policy.handler):
        raise Forbidden(f"{where}: only an admin may use {policy.handler}: it is not registered")
    function = build(policy)
    needs_model = isinstance(function, Builtin) and function.needs_model
    if needs_model and not settings.POLICY_MODEL:
        raise Invalid(f"{where}: {policy.handler} needs a model: set OMNIGENT_POLICY_MODEL")
    if not trusted and isinstance(function, safety.EnforceSandbox):
        if function.widens_access():
            raise Forbidden(f"{where}: only an admin may open a sandbox beyond the workspace")
        if function.widens_access(frozen_paths=in_server_folder):
            raise Forbidden(f"{where}: only an admin may open paths in a folder of the server")


def build(policy: PolicySpec) -> Callable[..., Any]:
    """Return the callable that evaluates an event for `policy`. Raises `Invalid`."""
    where = f"policy {policy.name}: {policy.handler}"
    if _is_unknown_builtin(policy.handler):
        raise Invalid(f"{where} is not a handler of this server: see GET /v1/policy-registry")
    try:
        if builtin := registered(policy.handler) or UNLISTED.get(policy.handler):
            return builtin.model_validate(policy.params or {})
        return _imported(policy)
    except ValidationError as error:
        raise Invalid(f"{where} has bad parameters: {describe_errors(error)}") from None
    except Exception as error:
        raise Invalid(f"{where} cannot be loaded: {type(error).__name__}: {error}") from error


def describe_errors(error: ValidationError) -> str:
    return "; ".join(
        f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".removeprefix(": ")
        for fault in error.errors()
    )


def accepts(function: Callable[..., Any], *arguments: object) -> bool:
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        return False
    return True


def _is_unknown_builtin(handler: str) -> bool:
    return handler.startswith("omnigent.") and not registered(handler) and handler not in UNLISTED


def _imported(policy: PolicySpec) -> Callable[..., Any]:
    function = imports.resolve(policy.handler)
    if policy.params or accepts(function):
        function = function(**policy.params or {})
    if not (accepts(function, "event") or accepts(function, "event", "config")):
        raise TypeError("a policy takes (event) or (event, config)")
    return function
