"""Having an agent use its tools."""

import json

import psutil

from tests.support.agents import calls
from tests.support.model import call

WRITABLE = {"sandbox": {"write_paths": ["."]}}
WORKSPACE = "/resources/environments/default"
FILES = f"{WORKSPACE}/filesystem"


def shell(command, **more):
    return call("sys_os_shell", {"command": command, **more})


def use(session, actor, *made):
    """Make these calls one after another in one turn. Gives their outputs, objects parsed."""
    actor.says(*map(calls, made))
    session.ask("go")
    outputs = session.outputs()[-len(made) :]
    return [json.loads(text) if text.startswith("{") else text for text in outputs]


def running(name):
    return [p for p in psutil.process_iter(["cmdline"]) if (p.info["cmdline"] or [""])[0] == name]
