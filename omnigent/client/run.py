"""`run`: one prompt to a team, and its one answer."""

import json
import sys
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import TextIO
from uuid import uuid4

from omnigent.client import choosing, reading, saving
from omnigent.client.connection import CLONE_TIMEOUT, Connection, Unreachable, session_path
from omnigent.client.display import note, one_line, printable
from omnigent.client.team import Member, Team
from omnigent.client.watching import show_ending, watch
from omnigent.core.errors import Conflict, Refusal
from omnigent.core.text import Json, clean


def main(server: Connection, options: Namespace) -> None:
    if options.prompt is None:  # The only word after `--session ID` is the prompt.
        options.agent, options.prompt = None, options.agent
    run = _start(server, options)
    session_id = run["session_id"]
    team = Team(session_id, run["agent"])
    try:
        if page := server.page(session_id):
            note(f"In the browser: {page}")
        run = watch(server, run, team, _keyboard(server, options.prompt))
    except KeyboardInterrupt:
        run = server.call("POST", f"/v1/runs/{run['id']}/cancel")
        team.cancel()
        show_ending(team, run)
    except Unreachable as error:
        raise Refusal(f"{error.message}\nThe run may go on: omnigent attach {session_id}") from None

    try:
        _hand_over_files(server, run, options.save_files)
        if options.save_patch:
            note(saving.save_patch(server, session_id, options.save_patch))
    finally:  # The answer is worth having even if a file could not be saved.
        _print_result(server, run, team.root, options.as_json)
    if run["status"] != "completed":
        raise Refusal(_cause(server, run, team.root))


def _start(server: Connection, options: Namespace) -> Json:
    """A refused request leaves no session behind."""
    for path in options.files:
        reading.attachment(path, "--file").close()
    workspace = choosing.workspace_fields(server, options)
    fields: Json = {"model": options.model} if options.model else {}
    if options.output_schema:
        fields["output_schema"] = reading.schema(options.output_schema)
    if options.save_files:
        saving.make_folder(options.save_files)
    if options.save_patch:
        saving.require_new(options.save_patch)
    agent = None if options.agent is None else choosing.find_agent(server, options.agent, options)
    session = choosing.session_to_continue(server, agent, options)
    fields["input"] = reading.prompt_from_stdin() if options.prompt == "-" else options.prompt
    if session:
        return _continue(server, session, fields, options.files)
    assert agent
    workspace = workspace or choosing.project_workspace(server, agent)
    body = {"agent_id": agent["id"], **workspace}
    session = server.call("POST", "/v1/sessions", json=body, timeout=CLONE_TIMEOUT)
    try:
        return _post(server, session["id"], fields, options.files)
    except Refusal:
        server.call("DELETE", session_path(session["id"]))
        raise


def _continue(server: Connection, session: Json, fields: Json, files: list[Path]) -> Json:
    run = _post(server, session["id"], fields, files)
    if run["status"] == "queued" and session["status"] != "idle":
        now = choosing.find_session(server, session["id"])
        if now["outcome"] == "over_budget":
            server.call("POST", f"/v1/runs/{run['id']}/cancel")
            cause = now["last_task_error"]["message"]
            raise Conflict(f"Earlier work in this session is paused. {cause}")
        note("This run waits for the session's earlier work.")
    return run


def _post(server: Connection, session_id: str, fields: Json, files: list[Path]) -> Json:
    """Files go one at a time, so that the limits on one request do not apply to them all."""
    ids = [reading.upload(server, session_id, path, "--file")["id"] for path in files]
    body = clean(fields) | {"session_id": session_id, "file_ids": ids}
    headers = {"Idempotency-Key": str(uuid4())}
    return server.call_with_retry("POST", "/v1/runs", headers=headers, json=body)


def _keyboard(server: Connection, prompt: str) -> TextIO:
    """Where answers are typed. If the prompt has used up stdin, there may still be a terminal."""
    if prompt == "-" and sys.stderr.isatty():
        with suppress(OSError):
            return server.enter_context(Path("/dev/tty").open())
    return sys.stdin


def _hand_over_files(server: Connection, run: Json, folder: Path | None) -> None:
    for file in run["files"]:
        if folder:
            path = saving.save(server, file, folder)
            file["saved_as"] = str(path)
            note(f"Saved {path}")
        else:
            note(f"Handed back {one_line(file['name'])}, which --save-files DIR would save.")


def _print_result(server: Connection, run: Json, root: Member, as_json: bool) -> None:
    if as_json:
        path = session_path(run["session_id"])
        session = server.call_with_retry("GET", path, params={"include_items": False})
        totals = {key: session[key] for key in ("usage_by_model", "total_cost_usd")}
        result = {"run_id": run["id"], **{key: run[key] for key in ("output", "files", "usage")}}
        print(json.dumps(root.as_json() | totals | result, indent=2), flush=True)
    elif (answer := run["output_text"]) is not None:
        answer = printable(answer) if sys.stdout.isatty() else answer
        print(answer.removesuffix("\n"), flush=True)


def _cause(server: Connection, run: Json, root: Member) -> str:
    """Explain why there is no answer."""
    if run["status"] == "cancelled":
        return "Cancelled."
    if run["status"] == "denied":
        return root.denial or "Denied: an approval was declined."
    message = run["error"]["message"]
    if server.browser_url and run["error"]["code"] == "harness_not_configured":
        message += (
            f"\nThis ran on the server at {server.url}, which does not see this "
            "terminal's variables. To set one, start the server again with it."
        )
    return message
