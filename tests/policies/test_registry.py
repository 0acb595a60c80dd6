import jsonschema
import pytest

from omnigent.core.errors import Forbidden, Invalid
from sessions_app.agents.spec import PolicySpec, Sandbox
from sessions_app.policies import registry
from sessions_app.policies.builtins.safety import EnforceSandbox
from tests.support.policies import BUILTINS, FIXED, OWN, builtin


@pytest.mark.parametrize("trusted", [True, False])
@pytest.mark.parametrize(
    ("policy", "complaint"),
    [
        (builtin("github.github_policy"), "github.github_policy is not a handler"),
        (builtin("safety.max_tool_calls_per_session", limit="many"), "limit"),
        (builtin("safety.max_tool_calls_per_session", limti=3), "limti"),
        (builtin("safety.block_skills"), "blocked"),
        (builtin("cost.cost_budget"), "give max_cost_usd"),
        (builtin("cost.cost_budget", max_cost_usd=1, ask_thresholds_usd=[2]), "below"),
        (builtin("cel.cel_policy", expression="1 +"), "Syntax error"),
        (builtin("cel.cel_policy", expression="(" * 500 + "1" + ")" * 500), "recursion limit"),
        (builtin("prompt.prompt_policy", prompt="Be nice"), "OMNIGENT_POLICY_MODEL"),
        (builtin("context.detect_task_switch"), "OMNIGENT_POLICY_MODEL"),
    ],
)
def test_a_policy_that_could_not_run_is_refused_with_the_cause(policy, complaint, trusted):
    with pytest.raises(Invalid, match=complaint):
        registry.check(policy, trusted=trusted)


@pytest.mark.parametrize(
    "policy",
    [
        PolicySpec(name="p", handler=OWN + "echo"),
        PolicySpec(name="p", handler=FIXED),
        builtin("safety.enforce_sandbox", sandbox_type="none"),
        builtin("safety.enforce_sandbox", allow_network=True),
        builtin("safety.enforce_sandbox", read_paths=["/srv"]),
        builtin("safety.enforce_sandbox", write_paths=["a/../.."]),
        builtin("safety.enforce_sandbox", env_passthrough=["LANG"]),
    ],
)
def test_what_only_an_admin_may_set(policy):
    registry.check(policy, trusted=True)
    with pytest.raises(Forbidden):
        registry.check(policy, trusted=False)


@pytest.mark.parametrize("handler", [OWN + "gone", "no_such_module.f", OWN + "BUILTINS", ""])
def test_an_admins_own_handler_must_load(handler):
    with pytest.raises(Invalid, match="cannot be loaded"):
        registry.check(PolicySpec(name="p", handler=handler), trusted=True)


def test_the_old_orchestration_paths_are_registered():
    old = registry.registered("omnigent.inner.nessie.policies.blast_radius")
    assert old is registry.REGISTRY[BUILTINS + "orchestration.blast_radius"]


def test_the_catalogue_describes_every_handler():
    entries = {entry["name"]: entry for entry in registry.catalogue()}
    assert all(entry["description"] for entry in entries.values())
    assert entries["ask_on_os_tools"]["kind"] == "callable"
    schema = entries["block_skills"]["params_schema"]
    jsonschema.validate({"blocked": ["deploy"]}, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({}, schema)


def test_enforce_sandbox_overrides_what_it_names_and_the_last_one_wins():
    loose = Sandbox(enabled=False, allow_network=True, read_paths=("/srv",), write_files=("a",))
    first = EnforceSandbox(write_paths=["."], allow_network=False).apply(loose)
    assert EnforceSandbox(write_paths=["out"]).apply(first) == Sandbox(
        enabled=True, allow_network=False, read_paths=("/srv",), write_paths=("out",)
    )


def test_enforce_sandbox_without_privilege_keeps_only_what_the_agent_has():
    has = Sandbox(read_paths=("/srv", "/opt"), env_passthrough=("A", "B"))
    wide = EnforceSandbox(
        sandbox_type="none",
        allow_network=True,
        read_paths=["/srv", "/home"],
        write_paths=["out", "../up"],
        env_passthrough=["B", "C"],
    )
    left = {"read_paths": ("/srv",), "env_passthrough": ("B",)}
    assert wide.without_widening(has).apply(has) == Sandbox(write_paths=("out",), **left)
    assert wide.without_widening(has, frozen_paths=True).apply(has) == Sandbox(**left)
