"""`sessions`: listing and searching."""

import json
import shutil
import sys
import time
from argparse import Namespace
from itertools import islice

from omnigent.client.connection import Connection
from omnigent.client.display import note, one_line
from omnigent.core.text import Json, clean

HEADER = ("ID", "STATE", "UPDATED", "AGENT", "TITLE")


def main(server: Connection, options: Namespace) -> None:
    filters = {
        "search_query": clean(" ".join(options.words).strip()),
        "agent_name": clean(options.agent),
        "include_archived": options.archived,
    }
    given = {name: value for name, value in filters.items() if value}
    rows = latest(server, options.limit + 1, **given)
    shown = rows[: options.limit]
    if options.as_json:
        print(json.dumps(shown, indent=2))
    elif shown:
        print(table(shown))
    else:
        note("No session matches." if given else "There are no sessions yet.")
    if len(rows) > len(shown):
        note("There are more. --limit shows them.")


def latest(server: Connection, count: int, **filters: object) -> list[Json]:
    rows = server.rows("/v1/sessions", limit=min(count, 1000), sort_by="updated_at", **filters)
    return list(islice(rows, min(count, sys.maxsize)))


def table(sessions: list[Json]) -> str:
    """One line for each session. Only a terminal gets titles that are cut to its width."""
    rows = [HEADER, *map(_cells, sessions)]
    widths = [max(len(row[column]) for row in rows) + 2 for column in range(len(HEADER) - 1)]
    room = max(shutil.get_terminal_size().columns - sum(widths), 15) if sys.stdout.isatty() else 200
    lines = ("".join(map(str.ljust, row, widths)) + one_line(row[-1], room) for row in rows)
    return "\n".join(line.rstrip() for line in lines)


def _cells(session: Json) -> tuple[str, ...]:
    state = session["outcome"] or session["status"]
    return (
        session["id"],
        "needs_input" if session["pending_elicitations_count"] else state,
        _age(time.time() - session["updated_at"]),
        one_line(session["agent_name"], 30),
        session.get("title", ""),
    )


def _age(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f}{unit} ago"
    return "now"
