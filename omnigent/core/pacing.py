"""Runs a burst of requests one at a time.

Python runs one thread at a time, so requests that start together all finish late. Run one by one,
they use less CPU and the first ones finish early.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress


class Pacer:
    """A lock that is released after `max_hold` seconds, and skipped after `max_wait` seconds."""

    def __init__(self, max_hold: float, max_wait: float) -> None:
        self._lock, self._max_hold, self._max_wait = asyncio.Lock(), max_hold, max_wait

    @asynccontextmanager
    async def in_order(self) -> AsyncIterator[None]:
        with ExitStack() as held:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._max_wait):
                    await self._lock.acquire()
                    held.callback(self._lock.release)
            held.callback(asyncio.get_running_loop().call_later(self._max_hold, held.close).cancel)
            yield
