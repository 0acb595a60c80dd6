"""What the bus has brought for one stream, held until its coroutine takes it."""

import asyncio
import json
from collections import deque
from contextlib import suppress
from typing import Any

from sessions_app.wire import Frame

MAX_HELD_BYTES = 2**20


class Mailbox:
    """Bounded: for a client that does not read, frames are dropped until `reopen`.

    The stream then catches up from the database.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._frames: deque[Frame] = deque()
        self._arrived = asyncio.Event()
        self._awake = False
        self._merging = False
        self.doubtful = False  # Something may have been missed, or access may have changed.
        self._busy = True  # The stream is writing or reading, so what comes piles up.
        self._piled = 0
        self.overflowed = False

    def reopen(self) -> None:
        self._piled, self.overflowed = 0, False

    def put(self, frames: list[Any] | None) -> None:
        """Called by the bus, on any thread."""
        if frames is None:
            self.doubtful = True
        elif self._has_room(frames):
            self._frames.extend([Frame(*frame) for frame in frames])
            if self._merging and frames[-1][0] is None:
                return
        if not self._awake:
            self._awake = True
            self._loop.call_soon_threadsafe(self._arrived.set)

    def _has_room(self, frames: list[Any]) -> bool:
        if self._busy and not self.overflowed:  # A stream that keeps up weighs next to nothing.
            self._piled += len(json.dumps(frames))
            self.overflowed = self._piled > MAX_HELD_BYTES
        return not self.overflowed

    async def wait(self, seconds: float, *, merging: bool) -> None:
        """Until something comes. While `merging`, deltas pile up and do not end the wait."""
        self._arrived.clear()
        self._merging, self._awake = merging, False
        held = self._frames.copy()
        urgent = any(not merging or frame.number is not None for frame in held)
        if urgent or self.doubtful or self.overflowed:
            return
        self._busy = False
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._arrived.wait()
        self._busy = True

    def take(self) -> list[Frame]:
        self._piled = 0
        return [self._frames.popleft() for _ in range(len(self._frames))]
