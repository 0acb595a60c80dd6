"""What is timed. Every answer is checked: as it is streamed, as it is stored, and at the model."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from contextlib import suppress
from statistics import median, quantiles
from time import perf_counter
from typing import Any

from tests.bench.model import Json, echo_text
from tests.bench.rivals.servers import Server

DELTAS, SESSIONS, SECONDS, PATIENCE = 20, 256, 15, 25


def check(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem[:300])


async def together(jobs: Iterable[Coroutine[Any, Any, object]]) -> None:
    async with asyncio.TaskGroup() as group:
        for job in jobs:
            group.create_task(job)


class Chat:
    """One session, whose every answer is checked."""

    def __init__(self, server: Server, role: str, session: str) -> None:
        self.server, self.role, self.session = server, role, session
        self.answers: list[str] = []
        self.calls: list[dict[str, int]] = []  # For each turn, the model calls due to each marker.

    @classmethod
    async def new(cls, server: Server, role: str = "echo", messages: int = 0) -> Chat:
        text = "Some earlier text. " * 5
        roles = ("user", "assistant") * (messages // 2)
        history = [{"role": who, "content": f"Note {n}. {text}"} for n, who in enumerate(roles)]
        return cls(server, role, await server.create(role, history))

    async def send(self, text: str) -> AsyncIterator[str]:
        """With no session yet, the server makes one for this message."""
        if self.session:
            async for delta in self.server.send(self.role, self.session, text):
                yield delta
        else:
            async for session, delta in self.server.send_first(self.role, text):
                self.session = session
                yield delta

    async def turn(self, fan: int = 0, wait: int = 0) -> tuple[float, float]:
        """Return the time of the first token, and the whole turn's milliseconds."""
        marker, first, text = secrets.token_hex(6), 0.0, ""
        children = sorted(f"{marker}.{n}" for n in range(fan))
        quoted = " ".join(["Results:", *(f"got-{child}" for child in children)])
        self.answers.append(quoted if fan else echo_text(marker, DELTAS))
        self.calls.append({marker: 2 if fan else 1, **dict.fromkeys(children, 1)})
        ask = f"ask-{marker} fan={fan} deltas={1 if fan else DELTAS} wait={wait}"
        start = perf_counter()
        async for delta in self.send(ask):
            if delta:
                first, text = first or perf_counter(), text + delta
        check(text == self.answers[-1], f"asked for {marker}, streamed {text!r}")
        return first, 1000 * (perf_counter() - start)

    async def verify(self, history: int = 0) -> None:
        """Each answer is stored once, and the model got the due calls with the whole history."""
        stored = await self.server.stored(self.session)
        check(all(stored.count(a) == 1 for a in self.answers), "an answer is not stored once")
        due = {marker: count for turn in self.calls for marker, count in turn.items()}
        seen = dict(zip(due, await self.server.seen(list(due)), strict=True))
        check(all(seen[m][0] == due[m] for m in due), f"wrong numbers of model calls: {seen}")
        for number, (marker, *_) in enumerate(self.calls):
            check(seen[marker][1] > history + 2 * number, f"sent only {seen[marker][1]} items")


async def repeat(server: Server, name: str, count: int, fan: int = 0, history: int = 0) -> Json:
    chat = await Chat.new(server, "parent" if fan else "echo", history)
    for _ in range(2):
        await chat.turn(min(fan, 1))
    cpu = server.cpu_ms()
    times = [(await chat.turn(fan))[1] for _ in range(count)]
    cpu = server.cpu_ms() - cpu
    await chat.verify(history)
    return {f"{name}, p50 ms": median(times), f"{name}, CPU ms": cpu / count}


async def first_token(server: Server) -> Json:
    times = []
    for _ in range(20):
        start = perf_counter()
        chat = Chat(server, "echo", session="")
        times.append(1000 * ((await chat.turn())[0] - start))
        await chat.verify()
    return {"new session to first token, p50 ms": median(times)}


async def saturation(server: Server) -> Json:
    """Warm sessions start turns for 15 s; the clock runs until the last of those has ended."""
    times: list[float] = []

    async def loop(chat: Chat, delay: float) -> None:
        await asyncio.sleep(delay)  # Spread over the first second, so as not to move in step.
        while perf_counter() < start + SECONDS:
            times.append((await chat.turn(wait=1000))[1])

    chats = [await Chat.new(server) for _ in range(SESSIONS)]
    await together(chat.turn(wait=1000) for chat in chats)
    start, cpu = perf_counter(), server.cpu_ms()
    await together(loop(chat, n / SESSIONS) for n, chat in enumerate(chats))
    seconds, cpu = perf_counter() - start, server.cpu_ms() - cpu
    for chat in chats:
        await chat.verify()
    return {
        "saturation, turns/s (about 240 possible)": len(times) / seconds,
        "saturation, p95 ms": quantiles(times, n=20)[-1],
        "saturation, CPU ms per turn": cpu / len(times),
    }


async def crash(server: Server) -> Json:
    """Kill the server, but no database, while 8 workers wait for the model. Then only read."""
    chat = await Chat.new(server, "parent")
    turn = asyncio.create_task(chat.turn(fan=8, wait=3000))
    await asyncio.sleep(0)
    markers = list(chat.calls[0])
    while not turn.done() and not all(calls for calls, _ in await server.seen(markers)):
        await asyncio.sleep(0.05)
    await asyncio.sleep(0.5)
    check(not turn.done(), "the turn ended before the kill")
    turn.cancel()
    server.kill()
    start = perf_counter()
    await server.start()
    deadline, answered = perf_counter() + PATIENCE, False
    while not answered and perf_counter() < deadline:
        await asyncio.sleep(0.25)
        with suppress(ValueError):  # A session that was never stored is a 404.
            answered = chat.answers[0] in await server.stored(chat.session)
    result = {
        f"crash, answered within {PATIENCE} s of the restart": "yes" if answered else "no",
        "crash, s from the kill to the answer": perf_counter() - start if answered else None,
        "crash, model calls (10 without it)": sum(n for n, _ in await server.seen(markers)),
    }
    await (await Chat.new(server)).turn()  # A "no" counts only from a server that works again.
    return result


JOURNEYS: dict[str, Callable[[Server], Awaitable[Json]]] = {
    "warm": lambda server: repeat(server, "warm turn", 30),
    "first": first_token,
    "delegation": lambda server: repeat(server, "delegation", 10, fan=1),
    "fan": lambda server: repeat(server, "fan-out of 32", 3, fan=32),
    "history": lambda server: repeat(server, "turn on 1,000 messages", 10, history=1000),
    "saturation": saturation,
    "crash": crash,
}
