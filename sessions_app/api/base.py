"""What the API's views share."""

from functools import partial
from typing import Any, cast

from django.contrib.auth.models import User
from rest_framework.request import Request
from rest_framework.views import APIView

from sessions_app import access, rates
from sessions_app.access import Level
from sessions_app.api import idempotency
from sessions_app.models import Session


class View(APIView):
    keyed = True  # Whether its POST heeds `Idempotency-Key`.

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        if idempotency.HEADER in request.META and self.keyed and hasattr(self, "post"):
            self.post: Any = partial(idempotency.once, self.user, self.post)

    def check_throttles(self, request: Request) -> None:
        if self.permission_classes:  # A public route does not ask who is calling.
            rates.count(self.user.pk)

    @property
    def user(self) -> User:
        return cast(User, self.request.user)

    def session(self, needed: Level = Level.READ) -> Session:
        """The session in the path, if the caller has that much access to it."""
        return access.session_for(self.user, self.kwargs["session_id"], needed)
