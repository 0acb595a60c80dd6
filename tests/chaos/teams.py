"""Random teams, and the unreliable model that drives them and logs what it was asked."""

import json
import random
import re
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
SUMMARY_TOKENS = 1000  # Only a summary reads this many, so its usage can be told from an answer's.
USABLE = ("mark", "task_", "background_", "sys_session_send", "sys_timer_set")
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
        keys = {"prompt": "Work.", "description": "Works.", "timers": True}
        return {**keys, "executor": EXECUTOR, "tools": tools}

    policies = {"gate": fixed("ask", "tool_call", tools=["mark_if_approved"])}
    return {"name": "lead", "policies": policies, **agent(0)}


@dataclass(frozen=True)
class Logged:
    """One request. A summary in its history counts as the answers and outputs that it replaces."""

    inputs: tuple  # The user texts.
    answers: tuple
    outputs: int
    prompt: tuple  # The user texts since the last answer that had no calls.
    process: str
    at: float
    usage: tuple

    @property
    def history(self):
        return (self.inputs, self.answers, self.outputs)


def _prompt(pieces):
    texts = []
    for piece, following in zip(pieces, [*pieces[1:], None], strict=True):
        if piece.kind == "user":
            texts.append(piece.text)
        elif piece.kind == "assistant" and following.kind != "call":
            texts = []
    return tuple(texts)


class Mind:
    """Every reply's text is a name that no other has, and its calls are named after it."""

    def __init__(self, seed, marks):
        self.log, self.coming = {}, deque()  # The faults that the next requests meet.
        self._seed, self._marks, self._numbers = seed, marks, count()

    def __call__(self, asked):
        number, is_summary = next(self._numbers), not asked.tools
        name = f"<summary {number}>" if is_summary else f"<answer {number}>"
        dice = random.Random(f"{self._seed} {name}")
        read = SUMMARY_TOKENS + number if is_summary else dice.randint(1, SUMMARY_TOKENS - 1)
        usage = (read, dice.randint(1, 99))
        process = asked.headers["Authorization"].removeprefix("Bearer ")
        self.log[name] = Logged(
            tuple(asked.user_texts),
            *self._steps(asked, is_summary),
            _prompt(asked.pieces),
            process,
            time.time(),
            usage,
        )

        reply = Reply(name, [] if is_summary else self._calls(asked, name, dice), usage)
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

    def _steps(self, asked, is_summary):
        """The answers, and the number of outputs, that a request follows."""
        first = asked.user_texts[0]
        answers, outputs = asked.assistant_texts, len(asked.outputs)
        if is_summary:
            answers = re.findall(r"<assistant>(<answer \d+>)</assistant>", first)
            outputs = first.count("<tool_output>")
        if earlier := re.search(r"<summary \d+>", first):
            summed_up = self.log[earlier[0]]
            return (*summed_up.answers, *answers), summed_up.outputs + outputs
        return tuple(answers), outputs

    def _calls(self, asked, name, dice):
        """Mostly on a new request, and seldom later, so that the work comes to an end."""
        last = asked.pieces[-1]
        if last.kind == "output" and '"sub_agent"' in last.text and dice.random() < 0.4:
            call_id = f"call_{name[8:-1]}_0"  # A follow-up to the child that was just sent off.
            given = {"session_id": json.loads(last.text)["conversation_id"], "args": f"<{call_id}>"}
            return [call("sys_session_send", given, call_id)]
        if dice.random() > (0.8 if last.kind == "user" and last.text.startswith("<") else 0.1):
            return []
        tools = {tool.get("function", tool)["name"]: tool for tool in asked.body["tools"]}
        usable = [tool for tool in tools if tool.startswith(USABLE)]
        made = []
        for number, tool in enumerate(dice.choices(usable, k=dice.randint(1, 3))):
            call_id = f"call_{name[8:-1]}_{number}"
            if tool.startswith("mark"):
                given = {"path": str(self._marks), "mark": call_id, "seconds": dice.uniform(0, 1.5)}
            elif tool == "sys_session_send":
                schema = tools[tool].get("function", tools[tool])["parameters"]
                agent = dice.choice(schema["properties"]["agent"]["enum"])
                title = dice.choice([None, "regular"])  # The same title is the same child.
                given = {"agent": agent, "title": title, "args": f"<{call_id}>"}
            elif tool == "sys_timer_set":
                given = {"seconds": dice.uniform(0, 3), "note": f"<{call_id}>"}
            else:
                given = {"objective": f"<{call_id}>"}
            made.append(call(tool, given, call_id))
        return made
