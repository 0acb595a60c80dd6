"""Taking a burst of requests in order.

Python runs one thread at a time. Requests that start together share it and all finish late; taken
one by one, they cost less and the first finish early.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress


class Pacer:
    """A block gives way once it has run for `stint` seconds, and waits `patience` at most."""

    def __init__(self, stint: float, patience: float) -> None:
        self._lock, self._stint, self._patience = asyncio.Lock(), stint, patience

    @asynccontextmanager
    async def in_order(self) -> AsyncIterator[None]:
        with ExitStack() as held:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._patience):
                    await self._lock.acquire()
                    held.callback(self._lock.release)
            held.callback(asyncio.get_running_loop().call_later(self._stint, held.close).cancel)
            yield
