"""The `omnigent` command: Django's command line, after the flags that shape the settings."""

import argparse
import os
import sys
import textwrap

from django.core.management import ManagementUtility, get_commands

from omnigent import __version__

HELP = """\
usage: {program} [--data-dir D] COMMAND [OPTIONS]

A self-hosted server for teams of AI agents.

To begin:
  {program} run demo "Plan a picnic"    a scripted team, which needs no API key
  {program} serve                       the pages and the API, with a link to log in
  {program} run lead.yaml "..."         your own agent, from a file such as this:

    name: lead
    prompt: Answer briefly.
    executor: {{harness: openai-agents, model: gpt-5.4}}

Commands:
{commands}

Environment:
  OPENAI_API_KEY, ANTHROPIC_API_KEY   for agents that bring no key of their own
  OPENAI_BASE_URL                     another OpenAI-compatible server
  OMNIGENT_DATA_DIR                   the data folder, unless --data-dir names one
  DATABASE_URL, REDIS_URL             PostgreSQL and Redis, to run as several processes

`{program} COMMAND --help` gives a command's options. Django's own commands, such as
changepassword and shell, work too; `{program} help --commands` lists them all."""


class _CommandLine(ManagementUtility):
    def main_help_text(self, commands_only: bool = False) -> str:
        if commands_only or self.settings_exception:
            return super().main_help_text(commands_only)
        ours = sorted(name for name, app in get_commands().items() if app == "omnigent")
        return HELP.format(program=self.prog_name, commands="\n".join(map(self._summary, ours)))

    def _summary(self, name: str) -> str:
        first_sentence = self.fetch_command(name).help.partition(". ")[0].removesuffix(".")
        return textwrap.fill(f"  {name:19}{first_sentence}", 100, subsequent_indent=" " * 21)


def main() -> None:
    early = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    early.add_argument("--data-dir")
    known, arguments = early.parse_known_args()
    if arguments in (["--version"], ["version"]):  # Django would give its own.
        print(f"omnigent-django {__version__}")
        return
    if arguments[:1] == ["runserver"]:
        sys.exit("Use `serve`: Django's `runserver` would run no turns and serve no streams.")
    if known.data_dir:
        os.environ["OMNIGENT_DATA_DIR"] = known.data_dir
    os.environ["DJANGO_SETTINGS_MODULE"] = "omnigent.settings"
    try:
        _CommandLine([sys.argv[0], *arguments]).execute()
    except KeyboardInterrupt:
        sys.exit("Interrupted.")
