"""Runs, in the environment of Omnigent's client, the programs that arrive on stdin."""

import asyncio
import dataclasses
import json
import sys
import traceback

from omnigent_client import OmnigentClient


def plain(value):
    return dataclasses.asdict(value) if dataclasses.is_dataclass(value) else value.model_dump()


async def run(source, name, url, headers, arguments):
    names = {}
    exec(source, names)
    async with OmnigentClient(url, headers=headers) as client, asyncio.timeout(90):
        return await names[name](client, *arguments)


for line in sys.stdin:
    job = json.loads(line, object_hook=lambda o: bytes.fromhex(o["hex"]) if "hex" in o else o)
    try:
        answer = json.dumps({"result": asyncio.run(run(**job))}, default=plain)
    except Exception:
        answer = json.dumps({"error": traceback.format_exc()})
    print(answer, flush=True)
