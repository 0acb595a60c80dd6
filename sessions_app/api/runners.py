"""Routes for runners."""

from rest_framework.request import Request
from rest_framework.response import Response

from sessions_app.api.base import View
from sessions_app.models import Runner


class Runners(View):
    def get(self, request: Request) -> Response:
        live = Runner.live().order_by("load", "id")
        return Response(
            {"data": [{"runner_id": r.id, "online": True, "harnesses": r.harnesses} for r in live]}
        )


class RunnerStatus(View):
    def get(self, request: Request, runner_id: str) -> Response:
        return Response({"runner_id": runner_id, "online": Runner.is_live(runner_id)})
