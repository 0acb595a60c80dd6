"""The `omnigent` command: Django's command line, and the commands that can do without Django."""

import argparse
import ast
import os
import sys
import textwrap
from importlib import import_module
from pathlib import Path

from omnigent import __version__
from omnigent.client.arguments import COMMANDS, DATA_DIR
from omnigent.client.display import printable
from omnigent.core.errors import Refusal

HELP = """\
usage: {program} [--data-dir D] COMMAND [OPTIONS]

A self-hosted server for teams of AI agents.

To begin:
  {program} run demo "Plan a picnic"    a scripted team, which needs no API key
  {program} chat demo                   the same team, in a conversation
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
  OMNIGENT_URL, OMNIGENT_TOKEN        a remote server, for run, chat, sessions and attach
  DATABASE_URL, REDIS_URL             PostgreSQL and Redis, to run as several processes

`{program} COMMAND --help` lists a command's options. Django's own commands, such as
changepassword and shell, work too; `{program} help --commands` lists them all."""


def main() -> None:
    early = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    early.add_argument("--data-dir")
    known, arguments = early.parse_known_args()
    if arguments in (["--version"], ["version"]):  # Django would print its own version.
        print(f"omnigent-django {__version__}")
        return
    if arguments in ([], ["--help"], ["-h"], ["help"]):
        print(_help(early.prog))
        return
    if arguments[0] == "runserver":
        sys.exit("Use `serve`: Django's `runserver` would run no turns and serve no streams.")
    if arguments[0] == "help" and arguments[1] in COMMANDS:
        arguments = [arguments[1], "--help"]
    if known.data_dir:
        os.environ["OMNIGENT_DATA_DIR"] = known.data_dir
    try:
        if not _run_remotely(early.prog, arguments):
            os.environ["DJANGO_SETTINGS_MODULE"] = "omnigent.settings"
            from django.core.management import execute_from_command_line

            execute_from_command_line([sys.argv[0], *arguments])
    except KeyboardInterrupt:
        sys.exit("Interrupted.")
    except BrokenPipeError:  # As in `sessions | head`. Python would fail again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)


def _run_remotely(program: str, arguments: list[str]) -> bool:
    """Run a terminal command on a remote server. Returns False if it is for Django to run."""
    late = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    late.add_argument("--server")
    if arguments[0].startswith("--server"):  # Like --data-dir, it may come before the command.
        known, rest = late.parse_known_args(arguments)
        arguments = [*rest[:1], f"--server={known.server}", *rest[1:]]
    name = arguments[0]
    if name not in COMMANDS:
        return False
    parser = argparse.ArgumentParser(prog=f"{program} {name}", description=COMMANDS[name].help)
    COMMANDS[name].add_arguments(parser)
    _add_common_options(parser)
    options = parser.parse_args(arguments[1:])
    if name == "run" and options.prompt is None and options.session is None:
        parser.error("the following arguments are required: PROMPT")
    if (url := _server_url(options)) is None:
        return False
    from omnigent.client.connection import remote

    try:
        with remote(url.strip(), os.environ.get("OMNIGENT_TOKEN", "").strip()) as server:
            import_module(f"omnigent.client.{name}").main(server, options)
            sys.stdout.flush()
    except Refusal as refusal:
        sys.exit(f"CommandError: {printable(refusal.message)}")  # As Django reports it.
    return True


def _add_common_options(parser: argparse.ArgumentParser) -> None:
    """The options that every Django command accepts."""
    parser.add_argument("--data-dir", metavar="D", help=DATA_DIR)
    parser.add_argument("-v", "--verbosity", "--settings", "--pythonpath", help=argparse.SUPPRESS)
    flags = ("--traceback", "--no-color", "--force-color")
    parser.add_argument(*flags, action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--version", action="version", version=__version__, help=argparse.SUPPRESS)


def _server_url(options: argparse.Namespace) -> str | None:
    if options.server is not None:
        return options.server
    if os.environ.get("OMNIGENT_DATA_DIR") or getattr(options, "workspace", None):
        return None
    return os.environ.get("OMNIGENT_URL", "").strip() or None


def _help(program: str) -> str:
    lines = []
    for path in sorted((Path(__file__).parent / "management/commands").glob("[a-z]*.py")):
        text = COMMANDS[path.stem].help if path.stem in COMMANDS else _help_in_source(path)
        summary = f"  {path.stem:19}{text.partition('. ')[0].removesuffix('.')}"
        lines.append(textwrap.fill(summary, 100, subsequent_indent=" " * 21))
    return HELP.format(program=program, commands="\n".join(lines))


def _help_in_source(path: Path) -> str:
    """Importing a Django command would load the whole server, and create a data folder."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        match node:
            case ast.Assign(targets=[ast.Name("help")], value=ast.Constant(str(text))):
                return text
    raise ValueError(f"The command in {path} needs `help`, as a plain string.")
