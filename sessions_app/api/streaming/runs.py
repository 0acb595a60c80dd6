"""Waiting for a run without a thread. Every interface that answers with a result uses this."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress

from omnigent.core.db import TRANSIENT_DB_ERRORS
from omnigent.core.text import Json
from sessions_app.api.streaming.subscription import StreamOptions, Subscription
from sessions_app.api.streaming.takeover import ACCESS_LOST, Client, Reply
from sessions_app.wire import Frame, events

RETRY_SECONDS = 1
# After any other event, the run's status is the same.
_STATUS_EVENTS = {
    each.type
    for each in (
        events.Heartbeat,
        events.StreamReset,
        events.RunEnded,
        events.StatusChanged,
        events.ElicitationRequested,
        events.ElicitationResolved,
    )
}
_NO_BACKLOG = (events.Heartbeat.type, events.StreamReset.type)
_WORKING = ("running", "waiting")
_WATCHED = ("status", "pending_elicitations")


class RunLost(Exception):
    """The run was deleted, or the client may no longer see it. `reply` is the error to send."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply


class _Finished(Exception):
    pass


def has_ended(run: Json) -> bool:
    return run["finished_at"] is not None


def has_stopped_working(run: Json) -> bool:
    """It has ended, needs a person, or is over its budget."""
    return run["status"] not in ("queued", "running")


class RunWatcher:
    """`run` is the run as it was last read, in the form of `GET /v1/runs/{id}`.

    `on_events` gets the whole team's events since the run was created, and heartbeats. `on_change`
    gets the run each time that its status or its pending elicitations have changed.
    """

    def __init__(
        self,
        client: Client,
        run: Json,
        *,
        on_events: Callable[[list[Frame]], Awaitable[None]] | None = None,
        on_change: Callable[[Json], Awaitable[None]] | None = None,
    ) -> None:
        self.run, self._client = run, client
        self._on_events, self._on_change = on_events, on_change
        self._until: Callable[[Json], bool] = has_ended
        self._after = run["after_event_id"] if on_events else None
        self._reload_next = False

    async def wait(self, until: Callable[[Json], bool], seconds: float | None = None) -> Json:
        """Returns the run once it has ended, `until` is true of it, or the time is up.

        Raises `RunLost`. It outlasts an outage of the database.
        """
        self._until = until
        with suppress(_Finished, TimeoutError):
            async with asyncio.timeout(seconds):
                while True:
                    await self._subscribe()
                    await asyncio.sleep(RETRY_SECONDS)
        if not has_ended(self.run) and not until(self.run):
            await self._reload()  # Its usage and files may have grown.
        return self.run

    async def _subscribe(self) -> None:
        root_id, has_listener = self.run["session_id"], self._on_events is not None
        draft_of = root_id if has_listener else None  # For the text that came before we listened.
        options = StreamOptions(root_id, root_id, has_listener, self._after, draft_of)
        listening = self._client.mailboxes.pop(self.run["id"], None) if has_listener else None
        subscription = Subscription(options, self._receive, self._reload, listening)
        try:
            with suppress(*TRANSIENT_DB_ERRORS):
                await subscription.run()
                await self._reload()  # The session is gone, and this says so.
        finally:
            self._after = subscription.last_number if has_listener else None

    async def _receive(self, frames: list[Frame]) -> None:
        ends = [index for index, frame in enumerate(frames) if self._is_the_end(frame)]
        frames = frames[: ends[0] + 1] if ends else frames
        if self._on_events:
            await self._on_events(frames)
            if "last_event_id" in frames[0].body:  # The stored events are still to be replayed.
                return
        must_reload, self._reload_next = self._reload_next, any(map(self._begins_work, frames))
        if must_reload or any(map(self._may_change_status, frames)):
            await self._reload()
            is_caught_up = ends or not self._on_events or frames[-1].body["type"] in _NO_BACKLOG
            if has_ended(self.run) and not is_caught_up:
                return  # The listener is still to get the run's last events.
            if has_ended(self.run) or self._until(self.run):
                raise _Finished

    def _is_the_end(self, frame: Frame) -> bool:
        return frame.body["type"] == events.RunEnded.type and frame.body["run_id"] == self.run["id"]

    def _may_change_status(self, frame: Frame) -> bool:
        if frame.session_id != self.run["session_id"]:
            return False
        if frame.body["type"] == events.StatusChanged.type and frame.body["status"] in _WORKING:
            return has_stopped_working(self.run)
        return frame.body["type"] in _STATUS_EVENTS

    def _begins_work(self, frame: Frame) -> bool:
        """The run is then read with the next frames, so that its first text does not wait."""
        is_start = frame.body["type"] == events.ResponseInProgress.type
        return is_start and self._on_change is not None and self.run["status"] == "queued"

    async def _reload(self) -> bool:
        reply = await self._client.get(f"/v1/runs/{self.run['id']}")
        if reply.status in ACCESS_LOST:
            raise RunLost(reply)
        if reply.status == 200:
            before, self.run = self.run, json.loads(reply.body)
            has_changed = any(before[key] != self.run[key] for key in _WATCHED)
            if has_changed and self._on_change and not has_ended(self.run):
                await self._on_change(self.run)
        return True
