"""Usage: what the user's sessions spent, by day, model and agent."""

import math
from collections import Counter
from datetime import date, timedelta

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from omnigent.core.text import Json
from sessions_app.api.usage import visible_quotas
from sessions_app.usage import spending
from sessions_app.web.base import PageRequest, page

PERIODS = {"7": 7, "30": 30, "90": 90}
MEASURES = {"cost": "cost_usd", "tokens": "total_tokens"}
COLOURS = 5
MAX_LISTED = 20


@page
@require_safe
def usage(request: PageRequest) -> HttpResponse:
    count = PERIODS.get(request.GET.get("days", ""), 30)
    midnight = timezone.now().replace(hour=0, minute=0, second=0, microsecond=0)
    start = midnight - timedelta(count - 1)
    calls = spending.model_calls_of(request.user).filter(finished_at__gte=start)
    days = spending.summed(calls, "day")
    totals = {
        key: sum(row[key] or 0 for row in days)
        for key in ("cost_usd", "input_tokens", "output_tokens", "model_calls")
    }
    measure = request.GET.get("by", "")
    if measure not in MEASURES:
        measure = "cost" if totals["cost_usd"] else "tokens"
    field = MEASURES[measure]

    def ranked(by: str) -> list[Json]:
        rows = [row | {"name": row[by]} for row in spending.summed(calls, by)]
        return sorted(rows, key=lambda row: (-(row[field] or 0), -row["total_tokens"]))

    models = ranked("model")
    dates = [start.date() + timedelta(offset) for offset in range(count)]
    context = {
        "periods": PERIODS.values(),
        "count": count,
        "start": start,
        "quotas": visible_quotas(request.user, request.user),
        "measure": measure,
        "totals": totals,
        "unpriced": calls.filter(cost_usd=None).count(),
        "models": Paginator(models, MAX_LISTED).page(1),
        "agents": Paginator(ranked("agent_name"), MAX_LISTED).page(1),
        "days": [row | {"name": f"{row['day']:%a} {_label(row['day'])}"} for row in days[::-1]],
        "chart": _chart(spending.summed(calls, "day", "model"), field, dates, models),
    }
    return render(request, "usage/index.html", context)


def _chart(rows: list[Json], field: str, dates: list[date], models: list[Json]) -> Json:
    """Stacked bars, one a day, placed in percent so that the text beside them keeps its size."""
    legend = [model["name"] for model in models]
    if len(legend) > COLOURS:
        legend[COLOURS - 1 :] = ["Others"]
    amounts: Counter[tuple[date, int]] = Counter()
    for row in rows:
        series = legend.index(row["model"]) if row["model"] in legend else COLOURS - 1
        amounts[row["day"], series] += row[field] or 0
    top = _axis_maximum(max(sum(amounts[day, n] for n in range(COLOURS)) for day in dates))
    slot, bars = 100 / len(dates), []
    for place, day in enumerate(dates):
        y = 100.0
        for series, name in enumerate(legend):
            if amount := amounts[day, series]:
                y -= (height := amount / top * 100)
                box = {"x": (place + 0.15) * slot, "y": y, "width": slot * 0.7, "height": height}
                bars.append(
                    box | {"series": series + 1, "amount": amount, "name": name, "day": day}
                )
    step = math.ceil(len(dates) / 5)
    return {
        "legend": legend,
        "bars": bars,
        "lines": [
            {"y": 100 - 25 * n, "amount": top * n / 4, "tokens": round(top * n / 4)}
            for n in range(5)
        ],
        "ticks": [
            {"x": (place + 0.5) * slot, "label": _label(dates[place])}
            for place in range(len(dates) - 1 - step // 2 * (len(dates) > 7), -1, -step)
        ],
    }


def _axis_maximum(amount: float) -> float:
    """Round up to a number whose quarters make round axis labels."""
    if not amount:
        return 4
    unit = 10 ** math.floor(math.log10(amount))
    return next(size * unit for size in (1, 2, 4, 6, 8, 10, 20) if size * unit >= amount)


def _label(day: date) -> str:
    return f"{day.day} {day:%b}"
