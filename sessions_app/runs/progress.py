"""Describes a run's events as short lines, for a caller that waits for its result."""

from collections.abc import Iterable

from omnigent.core.text import Json, cut
from sessions_app.wire import Frame, events

LINE_LENGTH = 300


class Progress:
    """`base_url` is the server's address, as the person who reads the lines reaches it."""

    def __init__(self, run: Json, base_url: str) -> None:
        self._run, self._base_url = run, base_url
        self._states: dict[str, str] = {}  # The last that was reported of each child.

    def opening(self) -> str:
        page = f"{self._base_url}/sessions/{self._run['session_id']}"
        return f"{self._run['agent']} is working. Watch it at {page}"

    def lines(self, frames: Iterable[Frame]) -> list[str]:
        return [line for frame in frames if (line := self._describe(frame))]

    def _describe(self, frame: Frame) -> str | None:
        body = frame.body
        match body["type"]:
            case events.ElicitationRequested.type if frame.session_id == self._run["session_id"]:
                return request_line(body, self._base_url)
            case events.OutputItemDone.type if body["item"]["type"] == "function_call":
                call = body["item"]
                if call["status"] == "in_progress":
                    return _one_line(f"{call.get('model') or 'An agent'} calls {call['name']}.")
            case events.ChildUpdated.type:
                return self._describe_child(body["child"])
            case events.ResponseRetry.type:
                return "A model call failed, and will be retried."
        return None

    def _describe_child(self, child: Json) -> str | None:
        state = child["outcome"] or "working"
        if self._states.get(child["id"]) == state or not (child["outcome"] or child["busy"]):
            return None
        self._states[child["id"]] = state
        return _one_line(f"{child['title'] or 'A sub-agent'}: {state.replace('_', ' ')}.")


def request_line(request: Json, base_url: str) -> str:
    """Describes an approval or a question, with the link to answer it."""
    params = request["params"]
    what = "A question" if params["mode"] == "form" else "An approval"
    link = base_url + params["url"]
    return f"{what} waits for a person: {_one_line(params['message'])} Answer at {link}"


def why_no_result(run: Json) -> str:
    """For a run that has an `error`."""
    cause = run["error"]["message"]
    if run["finished_at"] is None:
        return f"The run {run['id']} is paused until its budget is raised: {cause}"
    return f"The run {run['id']} ended as {run['status']}, with no result: {cause}"


def _one_line(text: str) -> str:
    return cut(" ".join(text.split()), LINE_LENGTH)
