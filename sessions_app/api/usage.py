"""Routes for the limits that an admin sets, and for exporting the ledger."""

import math
from datetime import UTC, datetime, time
from typing import Any, Literal

from django.contrib.auth.models import User
from django.http import StreamingHttpResponse
from rest_framework import serializers

from omnigent.core.errors import Forbidden, NotFound
from omnigent.core.text import Json
from sessions_app.api.parsing import InputSerializer, StrictSerializer
from sessions_app.api.routing import Access, ApiRequest, Router
from sessions_app.models import Usage
from sessions_app.usage import caps, ledger, quotas
from sessions_app.usage.quotas import Scope
from sessions_app.wire.answers import Answer

router = Router("Spending")


class Amount(serializers.FloatField):
    def __init__(self) -> None:
        super().__init__(min_value=0, max_value=quotas.MAX_VALUE, allow_null=True, required=False)

    def to_internal_value(self, data: Any) -> float:
        value = super().to_internal_value(data)
        return (
            value if math.isfinite(value) and not isinstance(data, bool) else self.fail("invalid")
        )


class NewUsageLimits(StrictSerializer):
    max_cost_usd_per_day = Amount()
    max_cost_usd_per_month = Amount()
    max_storage_mb = Amount()


class UsageLimits(Answer):
    max_cost_usd_per_day: float | None
    max_cost_usd_per_month: float | None
    max_storage_mb: float | None


class Quota(Answer):
    name: str
    scope: Literal["user", "server"]
    limit: float
    used: float
    left: float


class UserLimits(UsageLimits):
    user: str
    quotas: list[Quota]


class ExportQuery(InputSerializer):
    everyone = serializers.BooleanField(default=False, help_text="Only for an admin.")
    since = serializers.DateField(required=False, help_text="The first day, in UTC.")


def find_user(name: str) -> User:
    if user := User.objects.filter(username=name).first():
        return user
    raise NotFound(f"User {name[:150]} not found.")


def set_limits(scope: str, user: User | None, limits: quotas.Limits) -> None:
    quotas.store(scope, user, limits)
    caps.resume_paused()


def visible_quotas(user: User, viewer: User) -> list[quotas.Quota]:
    """Only an admin sees what the whole server has used."""
    return [each for each in quotas.of_user(user.pk) if each.user_id or viewer.is_superuser]


def _user_limits(user: User, viewer: User) -> Json:
    applied = [
        {field: getattr(each, field) for field in Quota.model_fields}
        for each in visible_quotas(user, viewer)
    ]
    return {"user": user.username, **quotas.stored(Scope.USER, user), "quotas": applied}


@router.route("GET", "/v1/users/<name>/limits", Access.USER, answer=UserLimits)
def get_user_limits(request: ApiRequest, name: str) -> Json:
    """Read your limits and what is left of them. An admin can read anyone's."""
    if name != request.user.username and not request.user.is_superuser:
        raise Forbidden("Only an admin may read another user's limits.")
    return _user_limits(find_user(name), request.user)


@router.route(
    "PUT", "/v1/users/<name>/limits", Access.ADMIN, body=NewUsageLimits, answer=UserLimits
)
def set_user_limits(request: ApiRequest, name: str) -> Json:
    """Replace a user's limits. For one that is null or left out, the default applies."""
    set_limits(Scope.USER, user := find_user(name), request.validated_data)
    return _user_limits(user, request.user)


@router.route("GET", "/v1/limits/<scope>", Access.ADMIN, answer=UsageLimits)
def get_shared_limits(request: ApiRequest, scope: str) -> Json:
    """Read each user's `default` limits, or those of the whole `server`."""
    return dict(quotas.stored(_shared(scope)))


@router.route("PUT", "/v1/limits/<scope>", Access.ADMIN, body=NewUsageLimits, answer=UsageLimits)
def set_shared_limits(request: ApiRequest, scope: str) -> Json:
    """Replace each user's `default` limits, or those of the whole `server`."""
    set_limits(_shared(scope), None, request.validated_data)
    return dict(quotas.stored(scope))


def _shared(scope: str) -> str:
    if scope not in (Scope.DEFAULT, Scope.SERVER):
        raise NotFound("The limits are at /v1/limits/default and /v1/limits/server.")
    return scope


@router.route("GET", "/v1/usage.csv", Access.USER, query=ExportQuery, answer="text/csv")
def export_usage(request: ApiRequest) -> StreamingHttpResponse:
    """Export your model calls, or everyone's, as CSV."""
    query, calls = request.validated_query, Usage.objects.all()
    if not query["everyone"]:
        calls = calls.filter(user=request.user)
    elif not request.user.is_superuser:
        raise Forbidden("Only an admin may export everyone's spending.")
    if since := query.get("since"):
        calls = calls.filter(finished_at__gte=datetime.combine(since, time(), UTC))
    return StreamingHttpResponse(
        ledger.as_csv(calls),
        content_type="text/csv; charset=utf-8",
        headers={"Content-Disposition": 'attachment; filename="usage.csv"'},
    )
