"""Random teams, and the unreliable model that drives them and logs what it was asked."""

import random
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

from tests.support.agents import function
from tests.support.model import Reply, call
from tests.support.policies import fixed

MODEL = "chaos"
REFUSAL = "refused for good"
EXECUTOR = {
    "harness": "openai-agents",
    "model": MODEL,
    "retry": {
        "max_retries": 50,
        "backoff_base_s": 0.05,
        "backoff_max_s": 0.5,
        "timeout_per_request_s": 4,
    },
}


def team(dice):
    """An agent file up to three levels deep, whose agents leave marks with or without asking."""
    names = (f"agent{number}" for number in count())

    def agent(depth):
        tools = {"mark": function("leave_mark"), "mark_if_approved": function("leave_mark")}
        for _ in range(dice.randint(depth == 0, 2) if depth < 2 else 0):
            forms = dice.sample(["send", "task", "background"], dice.randint(1, 3))
            tools[next(names)] = {"type": "agent", "call": forms, **agent(depth + 1)}
        return {"prompt": "Work.", "description": "Works.", "executor": EXECUTOR, "tools": tools}

    policies = {"gate": fixed("ask", "tool_call", tools=["mark_if_approved"])}
    return {"name": "lead", "policies": policies, **agent(0)}


@dataclass(frozen=True)
class Logged:
    """One request. `history` is its user texts, its assistant texts and its number of outputs."""

    history: tuple
    process: str
    at: float
    usage: tuple


class Mind:
    """Every reply's text is a name that no other has, and its calls are named after it."""

    def __init__(self, seed, marks):
        self.log, self.coming = {}, deque()  # The faults that the next requests meet.
        self._seed, self._marks, self._numbers = seed, marks, count()

    def __call__(self, asked):
        name = f"<answer {next(self._numbers)}>"
        dice = random.Random(f"{self._seed} {name}")
        history = (tuple(asked.user_texts), tuple(asked.assistant_texts), len(asked.outputs))
        usage = (dice.randint(1, 999), dice.randint(1, 99))
        process = asked.headers["Authorization"].removeprefix("Bearer ")
        self.log[name] = Logged(history, process, time.time(), usage)

        reply = Reply(name, self._calls(asked, name, dice), usage)
        time.sleep(dice.uniform(0, 1))
        faults = {
            "overload": {"status": dice.choice([429, 500, 503])},
            "cut": {"cut": True},
            "stall": {"stall": threading.Event()},
            "refuse": {"status": 400, "text": REFUSAL},
        }
        with suppress(IndexError):
            vars(reply).update(faults[self.coming.popleft()])
        return reply

    def _calls(self, asked, name, dice):
        """Mostly on a new request, and seldom later, so that the work comes to an end."""
        last = asked.pieces[-1]
        if dice.random() > (0.8 if last.kind == "user" and last.text.startswith("<") else 0.1):
            return []
        tools = {tool.get("function", tool)["name"]: tool for tool in asked.body["tools"]}
        usable = [
            t for t in tools if t.startswith(("mark", "task_", "background_", "sys_session_send"))
        ]
        made = []
        for number, tool in enumerate(dice.choices(usable, k=dice.randint(1, 3))):
            call_id = f"call_{name[8:-1]}_{number}"
            if tool.startswith("mark"):
                given = {"path": str(self._marks), "mark": call_id, "seconds": dice.uniform(0, 1.5)}
            elif tool == "sys_session_send":
                schema = tools[tool].get("function", tools[tool])["parameters"]
                agent = dice.choice(schema["properties"]["agent"]["enum"])
                given = {"agent": agent, "args": f"<{call_id}>"}
            else:
                given = {"objective": f"<{call_id}>"}
            made.append(call(tool, given, call_id))
        return made
