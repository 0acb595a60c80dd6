"""Users' secrets. A value is written once, and read back only to be sent where it is needed."""

import re
from collections.abc import Collection, Mapping, Sequence
from urllib.parse import urlsplit

from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.utils import timezone

from omnigent.core.db import lock_names, write_tx
from omnigent.core.errors import Forbidden, Invalid, NotFound
from sessions_app.agents import secret_references
from sessions_app.models import Secret

MAX_SECRETS = 500
MAX_LENGTH = 65_536
MAX_HOSTS = 50
_HOST = re.compile(r"(\*\.)?[a-z0-9_]([a-z0-9_.-]{0,251}[a-z0-9])?")


def of(owner: User) -> QuerySet[Secret]:
    return Secret.objects.filter(owner=owner).order_by("name")


def put(owner: User, name: str, value: str, hosts: Sequence[str] | None = None) -> Secret:
    """Create or replace a secret. With `hosts` None, a replaced one stays bound to its hosts."""
    if not re.fullmatch(secret_references.NAME, name):
        raise Invalid(
            "A secret's name has up to 100 letters, digits and underscores, and does not start "
            "with a digit."
        )
    if not 0 < len(value := value.strip()) <= MAX_LENGTH:
        raise Invalid(f"A secret's value must have 1 to {MAX_LENGTH:,} characters.")
    with write_tx():
        lock_names(f"secrets {owner.pk}")
        if of(owner).exclude(name=name).count() >= MAX_SECRETS:
            raise Invalid(f"You can have {MAX_SECRETS} secrets at most. Delete one first.")
        secret = of(owner).filter(name=name).first() or Secret(owner=owner, name=name)
        secret.encrypt(value)
        secret.hosts = secret.hosts if hosts is None else _clean_hosts(hosts)
        secret.updated_at = timezone.now()
        secret.save()
    return secret


def delete(owner: User, name: str) -> None:
    with write_tx():
        if not of(owner).filter(name=name).delete()[0]:
            raise NotFound(f"You have no secret named {name[:100]}.")


def reveal(owner_id: int | None, names: Collection[str], url: str | None) -> dict[str, str]:
    """Returns the values of a user's secrets, for sending to `url`.

    `url` is None if they go to a program, which could send them anywhere. Raises `Invalid` for a
    missing secret, and `Forbidden` for one that is bound to other hosts.
    """
    if not names:
        return {}
    rows = Secret.objects.filter(owner=owner_id or 0, name__in=names)
    found = {secret.name: secret for secret in rows}
    if missing := sorted(set(names) - found.keys()):
        raise Invalid(
            f"The secret {missing[0]} is not set. The user who uploaded the agent can set it on "
            f"the Secrets page, or with PUT /v1/secrets/{missing[0]}.",
            code="secret_missing",
        )
    host = urlsplit(url or "").hostname
    for secret in found.values():
        if secret.hosts and not (host and _matches(host, secret.hosts)):
            raise Forbidden(
                f"The secret {secret.name} may be sent only to {', '.join(secret.hosts)}, "
                f"and not to {host or 'a program'}.",
                code="secret_not_allowed",
            )
    return {name: secret.decrypt() for name, secret in found.items()}


def fill(
    owner_id: int | None, texts: Mapping[str, str], url: str | None
) -> tuple[dict[str, str], list[str]]:
    """Returns `texts` with each `${secrets.NAME}` filled in, and the values that were used."""
    values = reveal(owner_id, secret_references.names_in(*texts.values()), url)
    for name, value in values.items():
        if url and not (value.isascii() and value.isprintable()):
            raise Invalid(f"The secret {name} goes in a header, so it must be one line of ASCII.")
    filled = {key: secret_references.fill(text, values) for key, text in texts.items()}
    return filled, list(values.values())


def _clean_hosts(hosts: Sequence[str]) -> list[str]:
    cleaned = list(dict.fromkeys(host.strip().lower() for host in hosts))
    if len(cleaned) > MAX_HOSTS:
        raise Invalid(f"A secret can be bound to {MAX_HOSTS} hosts at most.")
    for host in cleaned:
        if not _HOST.fullmatch(host):
            raise Invalid(
                f"{host[:100]!r} is not a host name. Write it like api.example.com or "
                "*.example.com, with no https://, port or path."
            )
    return cleaned


def _matches(host: str, patterns: Sequence[str]) -> bool:
    return any(host.endswith(each[1:]) if each[0] == "*" else host == each for each in patterns)
