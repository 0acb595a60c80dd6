"""The admins' list of the hosts that other users' agents may reach from a sandbox."""

from collections.abc import Sequence

from django.db.models import QuerySet

from omnigent.core.db import lock_names, write_tx
from omnigent.core.egress_rules import Host
from omnigent.core.errors import Invalid, NotFound
from sessions_app.models import AllowedHost

MAX_HOSTS = 500


def rows() -> QuerySet[AllowedHost]:
    return AllowedHost.objects.order_by("host")


def listed() -> list[Host]:
    return [Host.parse(host) for host in rows().values_list("host", flat=True)]


def add(texts: Sequence[str]) -> list[AllowedHost]:
    """Adds all of the hosts or none. One that is already listed stays as it is."""
    hosts = list(dict.fromkeys(str(Host.parse(text)) for text in texts))
    if not hosts:
        raise Invalid("Enter a host, such as pypi.org.")
    with write_tx():
        lock_names("allowed hosts")
        if len({*hosts, *rows().values_list("host", flat=True)}) > MAX_HOSTS:
            raise Invalid(f"The list can have {MAX_HOSTS} hosts at most. Remove one first.")
        return [AllowedHost.objects.get_or_create(host=host)[0] for host in hosts]


def remove(text: str) -> None:
    host = str(Host.parse(text))
    with write_tx():
        if not rows().filter(host=host).delete()[0]:
            raise NotFound(f"{host} is not one of the allowed hosts.")
