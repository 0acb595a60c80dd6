"""Following a tree until its root has finished, and putting its questions to the user."""

import select
import sys

from rich.console import Console
from rich.live import Live

from omnigent.core.text import Json
from omnigent.terminal.connection import Connection
from omnigent.terminal.team import Team, printable

FINISHED = ("completed", "cancelled", "failed")


def watch(server: Connection, team: Team) -> None:
    """Draws on stderr: the live tree on a terminal, and otherwise a line for each change."""
    console, root = Console(stderr=True), team.root
    with Live(
        team, console=console, refresh_per_second=8, transient=True, redirect_stdout=False
    ) as live:
        for event in server.events(root.session_id):
            changed = team.hear(event)
            if changed and not console.is_terminal:
                console.out(str(changed), highlight=False)
            if trouble := team.trouble(event):
                console.out(trouble, style="yellow", highlight=False)
            if root.state in FINISHED:
                break
            if (
                event["type"] == "response.elicitation_request"
                and event["conversation_id"] == root.session_id
            ):
                live.stop()
                _answer(server, console, root.session_id, event)
                live.start()
    if console.is_terminal:
        console.print(team, "")


def _answer(server: Connection, console: Console, session_id: str, request: Json) -> None:
    path = f"/v1/sessions/{session_id}/elicitations/{request['elicitation_id']}"
    if server.call("GET", path)["status"] != "pending":
        return
    params = request["params"]
    is_question = params["mode"] == "form"
    shown = "\n".join(filter(None, [params["message"], params.get("content_preview")]))
    console.out(
        printable(shown),
        "Answer: " if is_question else "Approve? [y/N] ",
        sep="\n",
        end="",
        highlight=False,
    )
    while sys.stdin.isatty() and not select.select([sys.stdin], [], [], 1)[0]:
        if server.call("GET", path)["status"] != "pending":
            console.out("(settled elsewhere)", highlight=False)
            return
    line = sys.stdin.readline()  # Empty at the end of input, when there is nobody to ask.
    if not (line and sys.stdin.isatty()):  # No Enter was echoed.
        console.line()
    if is_question:
        verdict = {"action": "accept" if line else "cancel", "content": {"answer": line.strip()}}
    else:
        verdict = {"action": "accept" if line.strip().lower() in ("y", "yes") else "decline"}
    server.call("POST", f"{path}/resolve", json=verdict)
