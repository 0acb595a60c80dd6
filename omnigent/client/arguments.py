"""The terminal commands and their arguments. `--help` needs no other module of the client."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

AGENT = "a name or id, a YAML file, a bundle's folder, or a Claude Code project or sub-agent"
DATA_DIR = "the data folder (default: OMNIGENT_DATA_DIR, else your user's)"


class Command(NamedTuple):
    """Its work is `main(server, options)`, in the module of this package that has its name."""

    help: str
    add_arguments: Callable[[ArgumentParser], None]


def _add_server(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--server",
        metavar="URL",
        help="use this server, with OMNIGENT_TOKEN (default: OMNIGENT_URL)",
    )


def add_allow_mcp(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--allow-mcp",
        metavar="NAME",
        action="append",
        default=[],
        help="use this server of .mcp.json without asking; may be repeated",
    )


def _add_session_options(parser: ArgumentParser) -> None:
    session = parser.add_mutually_exclusive_group()
    session.add_argument(
        "--workspace", metavar="DIR", type=Path, help="the folder that the team works in"
    )
    session.add_argument(
        "--repository", metavar="URL", help="a git repository, or its folder, to clone for the team"
    )
    session.add_argument(
        "-c",
        "--continue",
        dest="latest",
        action="store_true",
        help="continue your latest session with this agent",
    )
    session.add_argument("--session", metavar="ID", help="continue this session; AGENT is optional")
    parser.add_argument("--ref", help="the repository's branch, tag or commit")
    parser.add_argument("--secret", metavar="NAME", help="a stored token for the repository")
    parser.add_argument(
        "--model", metavar="M", help="the lead's model, for the rest of the session"
    )
    add_allow_mcp(parser)
    parser.add_argument(
        "--allow-network",
        action="store_true",
        help="open the network to a Claude Code project's sandbox",
    )
    _add_server(parser)


def _run(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("agent", metavar="AGENT", help=AGENT)
    # With nargs="?", argparse would allow no option between the two.
    add("prompt", metavar="PROMPT", help="the message, in quotes; - reads stdin").required = False
    add(
        "--file",
        metavar="F",
        dest="files",
        type=Path,
        action="append",
        default=[],
        help="attach a file; may be repeated",
    )
    add("--json", dest="as_json", action="store_true", help="print the outcome as JSON")
    add("--output-schema", metavar="F", type=Path, help="a JSON Schema that the answer must match")
    add("--save-files", metavar="DIR", type=Path, help="save the files that the team hands back")
    add("--save-patch", metavar="F", type=Path, help="save the team's change, for `git apply`")
    _add_session_options(parser)


def _chat(parser: ArgumentParser) -> None:
    parser.add_argument(
        "agent", metavar="AGENT", nargs="?", help=f"{AGENT} (default: the one that you used last)"
    )
    _add_session_options(parser)


def _positive(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise ArgumentTypeError("must be a whole number of at least 1")
    return int(text)


def _sessions(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("words", metavar="WORDS", nargs="*", help="search titles and messages for this text")
    add("--agent", metavar="NAME", help="only this agent's")
    add("--archived", action="store_true", help="include archived sessions")
    add("--limit", metavar="N", type=_positive, default=20, help="default: 20")
    add("--json", dest="as_json", action="store_true", help="print them as JSON")
    _add_server(parser)


def _attach(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="ID", help="a session's id, or the address of its page")
    _add_server(parser)


COMMANDS = {
    "attach": Command(
        "Join a session, to watch it or take part. It reconnects if the connection drops.", _attach
    ),
    "chat": Command("Talk with an agent, and watch its team. /help lists the commands.", _chat),
    "run": Command(
        "Give an agent a prompt, and print its final answer. Its team shows on stderr, and Ctrl-C "
        "stops it. If a server is running, it does the work, with its own API keys.",
        _run,
    ),
    "sessions": Command("List or search your sessions. The latest comes first.", _sessions),
}
