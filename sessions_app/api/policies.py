"""Routes for the policies of a session and of the server."""

from typing import Any, get_args

from django.db.models import QuerySet
from pydantic import ValidationError
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from omnigent.core.errors import Forbidden, Invalid, NotFound
from sessions_app import content, wire
from sessions_app.access import Level
from sessions_app.api.base import View
from sessions_app.api.parsing import ClosedShape, Shape, Text
from sessions_app.lifecycle import policies
from sessions_app.models import Policy, Session
from sessions_app.policies import payloads, registry
from sessions_app.policies.screen import Screen
from sessions_app.policies.verdict import Phase

PHASES = {f"PHASE_{phase.upper()}": phase for phase in get_args(Phase)}


class NewPolicy(Shape):
    name = Text()
    type = serializers.ChoiceField(["python"])
    handler = Text()
    factory_params = serializers.DictField(required=False, allow_null=True)
    enabled = serializers.BooleanField(default=True)


class PolicyChange(ClosedShape):
    name = Text(required=False)
    handler = Text(required=False)
    factory_params = serializers.DictField(required=False, allow_null=True)
    enabled = serializers.BooleanField(required=False)


class NamedCall(Shape):
    name = Text(256)
    arguments = serializers.DictField(default=dict)


class PolicyEvent(Shape):
    type = serializers.ChoiceField(list(PHASES))
    data = serializers.JSONField()  # type: ignore[assignment]
    request_data = NamedCall(required=False, allow_null=True)


class Evaluation(Shape):
    event = PolicyEvent()


class PolicyView(View):
    """Serves a session's policies or, with no session in the path, the server's."""

    def holder(self) -> Session | None:
        writes = self.request.method not in ("GET", "HEAD")
        if "session_id" in self.kwargs:
            return self.session(Level.EDIT if writes else Level.READ)
        if writes and not self.user.is_superuser:
            raise Forbidden("Only an admin may change the server's policies.")
        return None

    def rows(self) -> QuerySet[Policy]:
        return Policy.objects.filter(session=self.holder()).order_by("id")

    def saved(self, policy: Policy) -> Response:
        policies.save(policy, trusted=self.user.is_superuser)
        return Response(wire.policy_object(policy))


class Policies(PolicyView):
    def get(self, request: Request, **path: str) -> Response:
        return Response({"object": "list", "data": list(map(wire.policy_object, self.rows()))})

    def post(self, request: Request, **path: str) -> Response:
        holder, fields = self.holder(), NewPolicy.read(request.data)
        del fields["type"]
        return self.saved(Policy(session=holder, **fields))


class PolicyDetail(PolicyView):
    def policy(self) -> Policy:
        if policy := self.rows().filter(id=self.kwargs["policy_id"]).first():
            return policy
        raise NotFound(f"Policy {self.kwargs['policy_id']} not found.")

    def get(self, request: Request, **path: str) -> Response:
        return Response(wire.policy_object(self.policy()))

    def patch(self, request: Request, **path: str) -> Response:
        policy = self.policy()
        for name, value in PolicyChange.read(request.data).items():
            setattr(policy, name, value)
        return self.saved(policy)

    def delete(self, request: Request, **path: str) -> Response:
        policies.remove(self.policy())
        return Response({"deleted": True})


class Registry(View):
    def get(self, request: Request) -> Response:
        return Response({"object": "list", "data": registry.catalogue()})


class Evaluate(View):
    def post(self, request: Request, session_id: str) -> Response:
        """Judge something that happens outside the server. Labels and state are written."""
        screen = Screen.of(self.session(Level.EDIT))
        event = Evaluation.read(request.data)["event"]
        phase: Any = PHASES[event["type"]]
        try:
            data = payloads.parsed(phase, event["data"])
        except ValidationError as error:
            raise Invalid(content.explain(error, "event.data")) from None
        call = data if phase == "tool_call" else event.get("request_data")
        with screen.deciding(phase, data, call) as (_, decision):
            verdict = {"reason": decision.reason, "data": decision.data}
        given = {key: value for key, value in verdict.items() if value}
        return Response({"result": f"POLICY_ACTION_{decision.result}", **given})
