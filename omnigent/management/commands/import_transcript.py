"""`import_transcript`: sessions from the files of Claude Code and Codex."""

from functools import partial
from pathlib import Path
from typing import Any

from django.contrib.auth.models import User
from django.core.management.base import CommandError, CommandParser
from django.template.defaultfilters import pluralize
from rich.console import Console
from rich.progress import DownloadColumn, Progress

from omnigent.management import base
from omnigent.server import startup
from sessions_app.accounts import users
from sessions_app.coordination import environments
from sessions_app.imports import discovery
from sessions_app.imports.trees import Imported, import_all


class Command(base.Command):
    help = "Import Claude Code and Codex transcripts as sessions. A repeat adds only what is new."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "paths", metavar="PATH", type=Path, nargs="+", help="a .jsonl file, or a folder of them"
        )
        parser.add_argument("--user", metavar="NAME", help="who owns them (default: the admin)")
        parser.add_argument("--environment", metavar="NAME", help="add them to this environment")

    def handle(
        self, *, paths: list[Path], user: str | None, environment: str | None, **_: Any
    ) -> None:
        found = discovery.from_paths(paths)
        found.require_some()
        startup.prepare()
        owner = User.objects.filter(username=user).first() if user else users.admin()
        if owner is None:
            raise CommandError(f"There is no user named {user}.")
        target = environments.find(owner, environment) if environment else None

        columns = (*Progress.get_default_columns(), DownloadColumn())
        with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
            task = bar.add_task("Importing", total=sum(t.source.size for t in found.transcripts))
            done = import_all(owner, found, target, partial(bar.advance, task))
        for imported in done:
            self.stdout.write(_describe(imported))
        named = [found.refused.pop(path) for path in paths if path in found.refused]
        for reason in found.refused.values():
            self.stderr.write(f"Skipped: {reason}")
        if named:
            raise CommandError("\n".join(named))


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{pluralize(number)}"


def _describe(imported: Imported) -> str:
    skipped = imported.skipped_rows
    kinds = ", ".join(f"{kind} {count}" for kind, count in skipped.most_common())
    counts = (
        _count(imported.items_added, "new item"),
        _count(imported.sub_agents, "sub-agent"),
        f"{_count(skipped.total(), 'row')} skipped{kinds and f' ({kinds})'}",
    )
    title = imported.title or "untitled"
    text = f"Session {imported.session_id} ({imported.source}): {title}\n  {', '.join(counts)}"
    return "".join(char if char.isprintable() or char == "\n" else "\ufffd" for char in text)
