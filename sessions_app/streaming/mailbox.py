"""What the bus has brought for one stream, held until its coroutine takes it."""

import asyncio
from collections import deque
from contextlib import suppress
from typing import Any

from sessions_app.wire import Frame

MAX_HELD = 2000


class Mailbox:
    """Bounded: for a client that does not read, the oldest frames are dropped.

    The stream then sees a gap in the numbers, and fills it from the database.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._frames: deque[Frame] = deque(maxlen=MAX_HELD)
        self._arrived = asyncio.Event()
        self._awake = False
        self._merging = False
        self.doubtful = False  # Something may have been missed, or access may have changed.

    def put(self, frames: list[Any] | None) -> None:
        """Called by the bus, on any thread."""
        if frames is None:
            self.doubtful = True
        else:
            self._frames.extend([Frame(*frame) for frame in frames])
            if self._merging and frames[-1][0] is None:
                return
        if not self._awake:
            self._awake = True
            self._loop.call_soon_threadsafe(self._arrived.set)

    async def wait(self, seconds: float, *, merging: bool) -> None:
        """Until something comes. While `merging`, deltas pile up and do not end the wait."""
        self._arrived.clear()
        self._merging, self._awake = merging, False
        held = self._frames.copy()
        if self.doubtful or any(not merging or frame.number is not None for frame in held):
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._arrived.wait()

    def take(self) -> list[Frame]:
        return [self._frames.popleft() for _ in range(len(self._frames))]
