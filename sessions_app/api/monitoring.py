"""Routes for load balancers and for Prometheus."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, Literal

from django.conf import settings
from django.db.models import Count
from django.http import HttpResponse
from pydantic import Field
from rest_framework.response import Response

from sessions_app.api.routing import Access, ApiRequest, Router
from sessions_app.models import Runner, Tally, Turn
from sessions_app.observability import health, metrics
from sessions_app.wire.answers import Answer

router = Router("Server")


READY_SECONDS = 3


class Readiness(Answer):
    status: Literal["ready", "degraded", "unavailable"]
    checks: dict[str, bool]
    problems: dict[str, str] = Field(
        {}, description="What is wrong with each part that failed its check."
    )


@router.route("GET", "/ready", Access.PUBLIC, answer=Readiness, other_answers={503: Readiness})
def get_readiness(request: ApiRequest) -> Response:
    """Check the database and Redis. Without Redis the server is slower, and reads `degraded`."""
    checks = [health.database, health.redis] if settings.REDIS_URL else [health.database]
    outcomes = {check.__name__: health.outcome(check, READY_SECONDS) for check in checks}
    parts = {name: outcome.ok for name, outcome in outcomes.items()}
    problems = {name: outcome.problem for name, outcome in outcomes.items() if not outcome.ok}
    if not problems:
        return Response({"status": "ready", "checks": parts})
    state, status = ("unavailable", 503) if "database" in problems else ("degraded", 200)
    return Response({"status": state, "checks": parts, "problems": problems}, status=status)


@router.route("GET", "/metrics", Access.ADMIN, answer="text/plain")
def get_metrics(request: ApiRequest) -> HttpResponse:
    """Read the metrics of all processes, in Prometheus's text format. For admins."""
    from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

    metrics.flush()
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
