"""What the API's views share."""

from typing import cast

from django.contrib.auth.models import User
from rest_framework.views import APIView

from sessions_app import access
from sessions_app.access import Level
from sessions_app.models import Session


class View(APIView):
    @property
    def user(self) -> User:
        return cast(User, self.request.user)

    def session(self, needed: Level = Level.READ) -> Session:
        """The session in the path, if the caller has that much access to it."""
        return access.session_for(self.user, self.kwargs["session_id"], needed)
