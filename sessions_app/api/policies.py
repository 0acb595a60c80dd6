"""Routes for the policies of a session and of the server."""

from typing import Any, Literal, get_args

from pydantic import ValidationError
from rest_framework import serializers

from omnigent.core.errors import Invalid
from omnigent.core.text import Json
from sessions_app import content, wire
from sessions_app.accounts.access import Level
from sessions_app.api.parsing import InputSerializer, StrictSerializer, Text
from sessions_app.api.routing import SESSION, Access, ApiRequest, Router
from sessions_app.models import Policy, Session
from sessions_app.policies import editing, payloads, registry
from sessions_app.policies.checker import PolicyChecker
from sessions_app.policies.verdict import Phase
from sessions_app.wire import answers
from sessions_app.wire.answers import Answer, Deleted, List

router = Router("Policies")

SERVER_POLICY = "/v1/policies/<policy_id>"
SESSION_POLICY = f"{SESSION}/policies/<policy_id>"

PHASES = {f"PHASE_{phase.upper()}": phase for phase in get_args(Phase)}


class NewPolicy(InputSerializer):
    name = Text()
    type = serializers.ChoiceField(["python"])
    handler = Text()
    factory_params = serializers.DictField(required=False, allow_null=True)
    enabled = serializers.BooleanField(default=True)


class PolicyChange(StrictSerializer):
    name = Text(required=False)
    handler = Text(required=False)
    factory_params = serializers.DictField(required=False, allow_null=True)
    enabled = serializers.BooleanField(required=False)


class NamedCall(InputSerializer):
    name = Text(256)
    arguments = serializers.DictField(default=dict)


class PolicyEvent(InputSerializer):
    type = serializers.ChoiceField(list(PHASES))
    data = serializers.JSONField()  # type: ignore[assignment]
    request_data = NamedCall(required=False, allow_null=True)


class Evaluation(InputSerializer):
    event = PolicyEvent()


class Handler(Answer):
    handler: str
    kind: Literal["factory", "callable"]
    name: str
    description: str
    params_schema: Json | None


class Decision(Answer):
    result: Literal["POLICY_ACTION_ALLOW", "POLICY_ACTION_ASK", "POLICY_ACTION_DENY"]
    reason: str | None = None
    data: Any = None


@router.route("GET", "/v1/policies", Access.USER, answer=List[answers.Policy])
@router.route("GET", f"{SESSION}/policies", Level.READ, answer=List[answers.Policy])
def list_policies(request: ApiRequest, session: Session | None = None) -> Json:
    """List policies."""
    policies = Policy.objects.filter(session=session).order_by("id")
    return {"object": "list", "data": list(map(wire.policy_object, policies))}


@router.route("POST", "/v1/policies", Access.ADMIN, body=NewPolicy, answer=answers.Policy)
@router.route("POST", f"{SESSION}/policies", Level.EDIT, body=NewPolicy, answer=answers.Policy)
def add_policy(request: ApiRequest, session: Session | None = None) -> Json:
    """Add a policy."""
    fields = request.validated_data
    del fields["type"]
    editing.save(policy := Policy(session=session, **fields), trusted=request.user.is_superuser)
    return wire.policy_object(policy)


@router.route("GET", SERVER_POLICY, Access.USER, answer=answers.Policy)
@router.route("GET", SESSION_POLICY, Level.READ, answer=answers.Policy)
def get_policy(request: ApiRequest, policy_id: str, session: Session | None = None) -> Json:
    """Read a policy."""
    return wire.policy_object(editing.find(session, policy_id))


@router.route("PATCH", SERVER_POLICY, Access.ADMIN, body=PolicyChange, answer=answers.Policy)
@router.route("PATCH", SESSION_POLICY, Level.EDIT, body=PolicyChange, answer=answers.Policy)
def update_policy(request: ApiRequest, policy_id: str, session: Session | None = None) -> Json:
    """Change a policy."""
    changes, trusted = request.validated_data, request.user.is_superuser
    return wire.policy_object(editing.update(session, policy_id, changes, trusted=trusted))


@router.route("DELETE", SERVER_POLICY, Access.ADMIN, answer=Deleted)
@router.route("DELETE", SESSION_POLICY, Level.EDIT, answer=Deleted)
def delete_policy(request: ApiRequest, policy_id: str, session: Session | None = None) -> Json:
    """Remove a policy."""
    editing.remove(editing.find(session, policy_id))
    return {"deleted": True}


@router.route("GET", "/v1/policy-registry", Access.USER, answer=List[Handler])
def list_handlers(request: ApiRequest) -> Json:
    """List the built-in policies."""
    return {"object": "list", "data": registry.catalogue()}


@router.route("POST", f"{SESSION}/policies/evaluate", Level.EDIT, body=Evaluation, answer=Decision)
def evaluate_policies(request: ApiRequest, session: Session) -> Json:
    """Evaluate the policies on something outside the server. Labels and state are written."""
    checker = PolicyChecker.of(session)
    event = request.validated_data["event"]
    phase: Any = PHASES[event["type"]]
    try:
        data = payloads.parsed(phase, event["data"])
    except ValidationError as error:
        raise Invalid(content.explain(error, "event.data")) from None
    call = data if phase == "tool_call" else event.get("request_data")
    with checker.evaluate_and_lock(phase, data, call) as (_, decision):
        verdict = {"reason": decision.reason, "data": decision.data}
    given = {key: value for key, value in verdict.items() if value}
    return {"result": f"POLICY_ACTION_{decision.result}", **given}
