"""Following a run until it ends, and putting its questions to the user."""

import select
from typing import TextIO

from rich.console import Console
from rich.live import Live

from omnigent.client.connection import LOST, Connection
from omnigent.client.elicitations import Elicitation
from omnigent.client.team import Member, Team
from omnigent.core.errors import Conflict
from omnigent.core.text import Json


def watch(server: Connection, run: Json, team: Team, keyboard: TextIO) -> Json:
    """Return the run once it has ended or spent its budget.

    Draws on stderr: the live tree on a terminal, and otherwise a line for each change.
    """
    console = Console(stderr=True)
    with Live(
        team, console=console, refresh_per_second=8, transient=True, redirect_stdout=False
    ) as live:

        def ask_pending(run: Json) -> None:
            for request in run["pending_elicitations"]:
                live.stop()
                _ask(server, console, Elicitation.of(run["session_id"], request), keyboard)
                live.start()

        ask_pending(run)  # No event of this run announces those of the session's earlier work.
        for event in server.events(run["session_id"], run["after_event_id"]):
            changed = _show(console, team, event)
            if not _may_change(run, event):
                continue
            run = server.call_with_retry("GET", f"/v1/runs/{run['id']}")
            # The run can be ahead of the stream, whose remaining events complete the team.
            if _is_last(run, event):
                break
            if run["status"] == "queued" and event.get("outcome") == "over_budget":
                server.call_with_retry("POST", f"/v1/runs/{run['id']}/cancel")
                raise Conflict(
                    f"Earlier work in this session is paused. {event['error']['message']}"
                )
            ask_pending(run)
    show_ending(team, run)
    if console.is_terminal:
        console.print(team, "")
    elif changed is not team.root:
        console.out(str(team.root), highlight=False)
    return run


def _show(console: Console, team: Team, event: Json) -> Member | None:
    changed = team.hear(event)
    if changed and not console.is_terminal:
        console.out(str(changed), highlight=False)
    if trouble := team.trouble(event):
        console.out(trouble, style="yellow", highlight=False)
    if event["type"] == LOST:
        console.out("The connection dropped. Reconnecting.", style="yellow")
    return changed


def _may_change(run: Json, event: Json) -> bool:
    if event["type"] == "session.reset":
        return True
    return event.get("conversation_id") == run["session_id"] and (
        event["type"] in ("session.run.ended", "response.elicitation_request")
        or event.get("outcome") == "over_budget"
    )


def _is_last(run: Json, event: Json) -> bool:
    if event["type"] == "session.run.ended":
        return event["run_id"] == run["id"]
    if event["type"] == "session.reset":
        return bool(run["finished_at"]) or run["status"] == "over_budget"
    return run["status"] == "over_budget" and event.get("outcome") == "over_budget"


def show_ending(team: Team, run: Json) -> None:
    """The root shows how the run ended, because its session may already have other work."""
    root, outcome = team.root, "failed" if run["status"] == "timed_out" else run["status"]
    has_failed = outcome in ("failed", "over_budget")
    root.become("failed" if has_failed else "idle", outcome)
    root.last_text, root.error = run["output_text"], run["error"] if has_failed else None


def _ask(server: Connection, console: Console, asked: Elicitation, keyboard: TextIO) -> None:
    def is_pending() -> bool:
        return server.call_with_retry("GET", asked.path)["status"] == "pending"

    if not is_pending():
        return
    prompt = "Answer: " if asked.is_question else "Approve? [y/N] "
    console.out(asked.text, prompt, sep="\n", end="", highlight=False)
    while keyboard.isatty() and not select.select([keyboard], [], [], 1)[0]:
        if not is_pending():
            console.out("(settled elsewhere)", highlight=False)
            return
    line = keyboard.readline()  # Empty at the end of input, when there is nobody to ask.
    if not (line and keyboard.isatty()):  # No Enter was echoed.
        console.line()
    verdict = {"action": "cancel"} if asked.is_question and not line else asked.verdict(line)
    server.call_with_retry("POST", f"{asked.path}/resolve", json=verdict)
