"""Buffers one stream's frames between the event bus and the stream's coroutine."""

import asyncio
import json
from collections import deque
from contextlib import suppress
from typing import Any

from sessions_app.wire import Frame

MAX_HELD_BYTES = 2**20


class Mailbox:
    """A bounded buffer. If a client reads too slowly, frames are dropped until `reopen`.

    The stream then catches up from the database.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._frames: deque[Frame] = deque()
        self._arrived = asyncio.Event()
        self._awake = False
        self._merging = False
        self.needs_recheck = False  # Events may be missing, or access may have changed.
        self._busy = True  # The stream is writing or reading, so new frames accumulate.
        self._buffered_bytes = 0
        self.overflowed = False

    def reopen(self) -> None:
        self._buffered_bytes, self.overflowed = 0, False

    def put(self, frames: list[Any] | None) -> None:
        """Called by the bus, on any thread."""
        if frames is None:
            self.needs_recheck = True
        elif self._has_room(frames):
            self._frames.extend([Frame(*frame) for frame in frames])
            if self._merging and frames[-1][0] is None:
                return
        if not self._awake:
            self._awake = True
            self._loop.call_soon_threadsafe(self._arrived.set)

    def _has_room(self, frames: list[Any]) -> bool:
        if self._busy and not self.overflowed:  # Only a busy stream pays for measuring.
            self._buffered_bytes += len(json.dumps(frames))
            self.overflowed = self._buffered_bytes > MAX_HELD_BYTES
        return not self.overflowed

    async def wait(self, seconds: float, *, merging: bool) -> None:
        """Waits for a frame or the timeout. While `merging`, deltas do not end the wait."""
        self._arrived.clear()
        self._merging, self._awake = merging, False
        held = self._frames.copy()
        urgent = any(not merging or frame.number is not None for frame in held)
        if urgent or self.needs_recheck or self.overflowed:
            return
        self._busy = False
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._arrived.wait()
        self._busy = True

    def take(self) -> list[Frame]:
        self._buffered_bytes = 0
        return [self._frames.popleft() for _ in range(len(self._frames))]
