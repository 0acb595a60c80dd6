"""Each figure in the tables of limits that names a constant has that constant's value."""

import re
from datetime import timedelta
from importlib import import_module

from tests.support import manual
from tests.support.processes import ROOT

UNITS = {
    None: 1,
    "s": 1,
    "minutes": 60,
    "hour": 3600,
    "day": 86400,
    "million": 10**6,
    "MB": 10**6,
    "KiB": 2**10,
    "MiB": 2**20,
    "GiB": 2**30,
}
FIGURE = re.compile(r"(\d[\d,.]*)(?: ([A-Za-z]+))?<!--([a-z_.]+)\.(_?[A-Z]\w*)(.*?)-->")
# Batch sizes, and other bounds that refuse nothing and lose nothing of a user's.
NOT_LIMITS = {
    "model_checks.MAX_TOKENS",
    "tool_schemas.MAX_BRANCHES",
    "doctor.MAX_SKEW",
    "messages.MAX_PAUSES",
    "compaction.MAX_LISTED",
    "summaries.MAX_HALVINGS",
    "tool_calls.MAX_PER_COMMIT",
    "mcp.MAX_NAME",
    "call_hints.MAX_CHARS",
    "call_hints.MAX_DEPTH",
    "tasks.MAX_SLOTS",
    "usage.MAX_LISTED",
    "claude.MAX_FOREIGN_ROWS",
    "session.MAX_CATCH_UP",
    "search.MAX_TRIGRAMS",
    "search.MAX_LISTED_SESSIONS",
    "timeline.MAX_TITLE",
    "actions.MAX_WAIT_SECONDS",
    "agents.MAX_WARNINGS",
}


def constants():
    """Every module-level constant of the source, as a module's dotted path and a name."""
    return {
        (".".join(path.relative_to(ROOT).with_suffix("").parts), name)
        for package in ("omnigent", "runners", "sessions_app", "files")
        for path in (ROOT / package).rglob("*.py")
        for name in re.findall(r"(?m)^(_?[A-Z]\w*)(?::.*?)? = ", path.read_text())
    }


def figures():
    """Each annotated figure: its module, its constant, a subscript of that, and its value."""
    page, known = manual.page("reference/limits.md"), constants()
    matches = list(FIGURE.finditer(page))
    assert len(matches) == page.count("<!--"), "A comment does not follow a figure."
    for number, unit, suffix, name, subscript in (match.groups() for match in matches):
        modules = [each for each, n in known if n == name and f".{each}".endswith(f".{suffix}")]
        assert len(modules) == 1, f"{suffix}.{name} matches {modules}"
        yield modules[0], name, subscript, round(float(number.replace(",", "")) * UNITS[unit])


def test_each_figure_is_the_value_in_the_code():
    for module, name, subscript, documented in figures():
        value = eval(name + subscript, vars(import_module(module)))
        seconds_or_count = value.total_seconds() if isinstance(value, timedelta) else value
        assert documented == seconds_or_count, f"{module}.{name}{subscript}"


def test_each_maximum_in_the_code_is_documented():
    undocumented = constants() - {(module, name) for module, name, _, _ in figures()}
    missing = {f"{m.rpartition('.')[2]}.{name}" for m, name in undocumented if name[:4] == "MAX_"}

    assert missing - NOT_LIMITS == set(), "See `Keep the reference current` in CONTRIBUTING.md."
