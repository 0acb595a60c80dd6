"""Users, their API tokens and their login links."""

import hashlib
import secrets
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.utils import timezone

from omnigent.core.db import write_tx
from omnigent.core.errors import Invalid
from omnigent.core.prepared import prepared
from sessions_app.models import Token

ADMIN = "local"
EVERYONE = "__public__"
LINK_LIFETIME = timedelta(hours=24)
LAST_USED_PRECISION = timedelta(hours=1)  # So that a request seldom has to write.


def admin() -> User:
    """The admin that is created on the first start."""
    return _get_or_create(ADMIN, is_staff=True, is_superuser=True)


def user_named(name: str) -> User:
    """Get or create a user. A new one is not an admin."""
    if name == EVERYONE:
        raise Invalid(f"{EVERYONE} is not a user's name.")
    return admin() if name == ADMIN else _get_or_create(name)


@prepared
def _user(name: str) -> QuerySet[User]:
    return User.objects.filter(username=name)


def _get_or_create(name: str, **flags: bool) -> User:
    if user := _user.first(name):
        return user
    user = User(username=name, **flags)
    user.set_unusable_password()
    try:
        user.clean_fields()
    except ValidationError as error:
        raise Invalid(f"{name[:200]!r} is not a valid user name. {error.messages[0]}") from None
    with write_tx():
        User.objects.bulk_create([user], ignore_conflicts=True)
    return User.objects.get(username=name)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def issue_token(user: User, name: str = "", kind: str = Token.Kind.API) -> str:
    """Return a new token. Only its hash is stored, so it cannot be shown again."""
    secret = f"omni_{secrets.token_urlsafe(32)}"
    with write_tx():
        Token.objects.create(user=user, name=name, kind=kind, digest=_digest(secret))
    return secret


def revoke(tokens: QuerySet[Token]) -> None:
    with write_tx():
        tokens.delete()


@prepared
def _api_token(digest: str) -> QuerySet[Token]:
    valid = Token.objects.filter(kind=Token.Kind.API, user__is_active=True, digest=digest)
    return valid.select_related("user")


def user_with_token(secret: str) -> User | None:
    token, now = _api_token.first(_digest(secret)), timezone.now()
    if token is None:
        return None
    if token.used_at is None or now - token.used_at > LAST_USED_PRECISION:
        with write_tx():
            Token.objects.filter(pk=token.pk).update(used_at=now)
    return token.user


def login_link(base_url: str, user: User) -> str:
    secret = issue_token(user, "login link", Token.Kind.LOGIN)
    return f"{settings.PUBLIC_URL or base_url}/login/{secret}"


def redeem_link(secret: str) -> User | None:
    """Use up a login link and return its user, or None if it is unknown or has expired."""
    fresh = Token.objects.filter(
        kind=Token.Kind.LOGIN, created_at__gt=timezone.now() - LINK_LIFETIME, user__is_active=True
    )
    with write_tx():
        token = fresh.filter(digest=_digest(secret)).first()
        return token.user if token and token.delete()[0] else None
