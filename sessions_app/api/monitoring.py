"""Routes for load balancers and for Prometheus."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from django.conf import settings
from django.db.models import Count
from django.http import HttpResponse
from rest_framework.request import Request
from rest_framework.response import Response

from omnigent.core.errors import Forbidden
from sessions_app import health, metrics
from sessions_app.api.base import View
from sessions_app.api.probes import PublicView
from sessions_app.models import Runner, Tally, Turn

READY_SECONDS = 3


class Ready(PublicView):
    def get(self, request: Request) -> Response:
        """503 without the database. Without Redis, work goes on more slowly: 200, `degraded`."""
        checks = [health.database, health.redis] if settings.REDIS_URL else [health.database]
        parts = {check.__name__: health.outcome(check, READY_SECONDS).ok for check in checks}
        if not parts["database"]:
            return Response({"status": "unavailable", "checks": parts}, status=503)
        return Response({"status": "ready" if all(parts.values()) else "degraded", "checks": parts})


class Metrics(View):
    def get(self, request: Request) -> HttpResponse:
        """The totals of all processes, in Prometheus's text format. For admins."""
        from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

        if not self.user.is_superuser:
            raise Forbidden("Only an admin may read the metrics.")
        metrics.store()
        return HttpResponse(generate_latest(_Totals()), content_type=CONTENT_TYPE_LATEST)


class _Totals:
    def collect(self) -> Iterator[Any]:
        from prometheus_client import core

        totals: dict[str, dict[str, float]] = defaultdict(dict)
        for metric, label, value in Tally.objects.values_list("metric", "label", "value"):
            totals[metric][label] = value

        for counter in metrics.COUNTERS:
            family = core.CounterMetricFamily(
                counter.name, counter.description, labels=[counter.label]
            )
            for label, value in (dict.fromkeys(counter.usual, 0.0) | totals[counter.name]).items():
                family.add_metric([label], value)
            yield family

        for histogram in metrics.HISTOGRAMS:
            found = totals[histogram.name]
            counts = accumulate(found.get(bound, 0) for bound in metrics.BOUNDS)
            yield core.HistogramMetricFamily(
                histogram.name,
                histogram.description,
                buckets=list(zip(metrics.BOUNDS, counts, strict=True)),
                sum_value=found.get("sum", 0),
            )

        turns = core.GaugeMetricFamily("omnigent_open_turns", "Turns now open.", labels=["state"])
        by_state = dict(
            Turn.objects.filter(finished_at=None).values_list("state").annotate(Count("id"))
        )
        for state in Turn.OPEN:
            turns.add_metric([state], by_state.get(state, 0))
        yield turns
        yield core.GaugeMetricFamily("omnigent_runners", "Runners online.", Runner.live().count())
