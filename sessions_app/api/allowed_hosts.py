"""Routes for the hosts that users who are not admins may name in egress rules."""

from typing import Literal

from omnigent.core.text import Json
from sessions_app import models, wire
from sessions_app.api.routing import Access, ApiRequest, Router
from sessions_app.providers import allowed_hosts
from sessions_app.wire.answers import Answer, Deleted, List

router = Router("Allowed hosts")


class AllowedHost(Answer):
    object: Literal["allowed_host"]
    host: str
    created_at: int


def _host_object(row: models.AllowedHost) -> Json:
    return {"object": "allowed_host", "host": row.host, "created_at": wire.seconds(row.created_at)}


@router.route("GET", "/v1/allowed-hosts", Access.USER, answer=List[AllowedHost])
def list_allowed_hosts(request: ApiRequest) -> Json:
    """List the hosts that any user's egress rules may name."""
    return {"object": "list", "data": list(map(_host_object, allowed_hosts.rows()))}


@router.route("PUT", "/v1/allowed-hosts/<host>", Access.ADMIN, answer=AllowedHost)
def put_allowed_host(request: ApiRequest, host: str) -> Json:
    """Allow a host, such as `pypi.org`, `*.example.com` or `mirror.internal:8443`."""
    return _host_object(allowed_hosts.add([host])[0])


@router.route("DELETE", "/v1/allowed-hosts/<host>", Access.ADMIN, answer=Deleted)
def delete_allowed_host(request: ApiRequest, host: str) -> Json:
    """Remove a host. Running agents lose it at their next request."""
    allowed_hosts.remove(host)
    return {"deleted": True}
