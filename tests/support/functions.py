"""Python tools for test agents."""

import asyncio
import os
import signal
import time
from pathlib import Path

from runners.tools.context import Context


def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


async def shout(text: str) -> dict:
    await asyncio.sleep(0)
    return {"loud": text.upper()}


def explode():
    raise ValueError("no fuel")


def tally(path: str, until_exists: str = "") -> str:
    """A side effect that can be counted: adds a line to a file, then waits for another file."""
    with Path(path).open("a") as file:
        file.write("ran\n")
    while until_exists and not Path(until_exists).exists():
        time.sleep(0.02)
    return "tallied"


def note_call_id(path: str, until_exists: str, context: Context) -> str:
    with Path(path).open("a") as file:
        file.write(f"{context.call_id}\n")
    while not Path(until_exists).exists():
        time.sleep(0.02)
    return context.call_id


def echo(text: str) -> str:
    return text


def remember(key: str, value: str, context: Context) -> dict:
    context.variables[key] = value
    return context.variables


def recall(context: Context) -> dict:
    return context.variables


def interview(context: Context, questions: list[str]) -> list:
    return [context.ask(question) for question in questions]


def count_to(last: int) -> str:
    """A long output, every stretch of which is unlike any other."""
    return "".join(f"{number:09}\n" for number in range(last))


def ask_about_calls(event):
    return {"result": "ASK" if event["type"] == "tool_call" else "ALLOW", "reason": "Sure?"}


def depend(name: str, context: Context) -> str:
    return context.dependencies[name]


def get_weather(city: str) -> str:
    """The weather in a city."""
    return "raining"


def leave_mark(path: str, mark: str, seconds: float) -> str:
    with Path(path).open("a") as file:
        file.write(f"{mark}\n")
    time.sleep(seconds)
    return "marked"


def kill_runner():
    os.kill(os.getpid(), signal.SIGKILL)


def garble(fail: bool) -> str:
    text = "a\x00b\ud83dc\udc00 👩‍👩‍👧 \u202eשלום مرحبا"
    if fail:
        raise ValueError(text)
    return text


async def give_up():
    errand = asyncio.create_task(asyncio.sleep(60))
    errand.cancel()
    await errand
