"""One client's stream: every event once and in order, from the bus or else from the database."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import Any, TypeVar

from django.conf import settings
from django.db import close_old_connections

from omnigent.core.bus import bus, drafts_topic, tree_topic
from omnigent.core.threads import ShrinkingPool
from sessions_app.api.streaming import replay
from sessions_app.api.streaming.mailbox import Mailbox
from sessions_app.models import Session
from sessions_app.wire import Frame, events

T = TypeVar("T")

DONE = b"data: [DONE]\n\n"
MERGE_SECONDS = 0.05
BEATS_PER_CHECK = 4
ENDINGS = {event.type for event in events.ENDINGS.values()}

_readers = ShrinkingPool(4, "stream")


async def in_thread(query: Callable[..., T], *arguments: Any) -> T:
    """Run a short query without blocking the event loop."""

    def run() -> T:
        try:
            return query(*arguments)
        finally:
            close_old_connections()

    return await asyncio.get_running_loop().run_in_executor(_readers, run)


@dataclass(frozen=True)
class StreamOptions:
    root_id: str
    session_id: str
    tree: bool  # Include the session's descendants.
    after: int | None  # The number of the last event that the client has. None starts from now.
    draft_of: str | None = None  # The session whose answer so far is sent first.


class Subscription:
    def __init__(
        self,
        options: StreamOptions,
        write: Callable[[list[Frame]], Awaitable[None]],
        is_allowed: Callable[[], Awaitable[bool]],
        listening: Mailbox | None = None,
    ) -> None:
        """`listening` has been subscribed to the tree since the event `options.after`."""
        self._options, self._write, self._is_allowed = options, write, is_allowed
        self._is_listening = listening is not None
        self._mailbox = listening or Mailbox(asyncio.get_running_loop())
        self._last = options.after or 0  # The number of the last event that was sent or skipped.
        self._members = {options.session_id}
        self._whole_tree = options.tree and options.session_id == options.root_id
        self._ended: dict[str, str] = {}  # Each session's latest finished response.

    @property
    def last_number(self) -> int:
        return self._last

    async def run(self) -> None:
        """Write events until the session is gone or the client may no longer see it."""
        if self._is_listening:
            await self._send_own(events.Heartbeat(self._last))
            await self._follow()
            return
        with bus().subscribe(tree_topic(self._options.root_id), self._mailbox.put):
            if await self._begin():
                await self._follow()

    async def _begin(self) -> bool:
        options = self._options
        now = await in_thread(replay.position, options.root_id)
        if now is None:
            return False
        if options.tree and not self._whole_tree:
            self._members.update(await in_thread(Session(id=options.session_id).descendant_ids))
        self._last = now.last if options.after is None else options.after
        await self._send_own(events.Heartbeat(now.last))
        if self._last != now.last:
            await self._resume(now)
        if options.draft_of:
            await in_thread(bus().publish, drafts_topic(options.draft_of), True)
        return True

    async def _resume(self, now: replay.Position) -> None:
        await self._catch_up(now)
        # Deltas that came meanwhile may belong to an answer that was just replayed whole.
        await self._relay(frame for frame in self._mailbox.take() if frame.number is not None)

    async def _follow(self) -> None:
        beats, beat_at, merging = 0, time.monotonic() + settings.HEARTBEAT_SECONDS, False
        while True:
            seconds = MERGE_SECONDS if merging else beat_at - time.monotonic()
            await self._mailbox.wait(seconds, merging=merging)
            frames = self._mailbox.take()
            await self._relay(frames)
            merging = bool(frames) and frames[-1].number is None
            if self._mailbox.overflowed:
                self._mailbox.reopen()
                if now := await in_thread(replay.position, self._options.root_id):
                    await self._resume(now)

            needs_recheck, self._mailbox.needs_recheck = self._mailbox.needs_recheck, False
            beat = time.monotonic() >= beat_at
            if beat:
                beats, beat_at = beats + 1, time.monotonic() + settings.HEARTBEAT_SECONDS
                await self._send_own(events.Heartbeat())
            checks_access = needs_recheck or (beat and beats % BEATS_PER_CHECK == 0)
            if checks_access and not await self._is_allowed():
                return
            if needs_recheck or beat:
                now = await in_thread(replay.position, self._options.root_id)
                if now is None:
                    return
                # Deltas must be sent before the item that they add up to.
                await self._relay(self._mailbox.take())
                if now.last > self._last:
                    await self._catch_up(now)

    async def _relay(self, frames: Iterable[Frame]) -> None:
        ready: list[Frame] = []
        for frame in frames:
            if frame.number is not None:
                if frame.number <= self._last:
                    continue
                if frame.number > self._last + 1:
                    await self._send(ready)
                    ready = []
                    await self._fill(frame.number - 1)
                self._last = frame.number
            ready.append(frame)
        await self._send(ready)

    async def _catch_up(self, now: replay.Position) -> None:
        if now.pruned <= self._last <= now.last:
            await self._fill(now.last)
        else:
            self._last = now.last
            await self._send_own(events.StreamReset(), now.last)

    async def _fill(self, through: int) -> None:
        only = None if self._options.tree else self._options.session_id
        while self._last < through:
            frames, end = await in_thread(
                replay.batch, self._options.root_id, self._last, through, only
            )
            await self._send(frames)
            self._last = end

    async def _send(self, frames: list[Frame]) -> None:
        if shown := _merged(frame for frame in frames if self._should_send(frame)):
            await self._write(shown)

    def _should_send(self, frame: Frame) -> bool:
        if not self._whole_tree and frame.session_id not in self._members:
            return False
        body = frame.body
        if body["type"] == events.TextDraft.type and frame.session_id != self._options.draft_of:
            return False
        if frame.number is None:  # An interrupted runner may write a little longer.
            return self._ended.get(frame.session_id) != body.get("response_id")
        if body["type"] in ENDINGS:
            self._ended[frame.session_id] = body["response"]["id"]
        elif body["type"] == events.ChildCreated.type and self._options.tree:
            self._members.add(body["child_session_id"])
        return True

    async def _send_own(self, event: events.Event, number: int | None = None) -> None:
        await self._write([Frame(number, self._options.session_id, event.body())])


def _merged(frames: Iterable[Frame]) -> list[Frame]:
    """Joins consecutive deltas of one answer."""
    merged: list[Frame] = []
    for key, group in groupby(frames, _delta_source):
        if key is None:
            merged += group
        else:
            first, *rest = group
            text = "".join(frame.body["delta"] for frame in (first, *rest))
            merged.append(first._replace(body=first.body | {"delta": text}))
    return merged


def _delta_source(frame: Frame) -> tuple[str, str] | None:
    """None for any other frame, and for a stored delta, whose number must be sent."""
    if frame.number is None and "delta" in frame.body:
        return frame.body["type"], frame.body["response_id"]
    return None
