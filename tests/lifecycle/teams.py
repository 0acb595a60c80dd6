"""Random teams, their policies, and a model that answers at random with traceable texts."""

import re
from itertools import count

from omnigent.core.text import to_json
from runners.harnesses.base import Answer, Message, ModelError, ToolCall, ToolOutput
from sessions_app.models.usage import TokenUsage
from tests.support.agents import function
from tests.support.policies import fixed

PHASES = ("request", "llm_request", "llm_response", "response", "tool_call", "tool_result")
HOUR = 3600  # Nothing is due unless a test makes it so.


def tokens(text, kind=r"\w+"):
    """The names, such as `<answer 7>`, that make each text of a walk unlike any other."""
    return re.findall(rf"<(?:{kind}) \d+>", text)


def obey_marks(event):
    """A policy that denies, or asks about, a text that says so: `<answer 7> DENY:response`."""
    found = re.search(rf"(DENY|ASK):{event['type']}\b", repr(event["data"]))
    return {"result": found[1], "reason": "Marked."} if found else None


def team(dice):
    """An agent file that is three levels deep, and can delegate in every form."""

    def agent(depth):
        tools = {
            "slow": {"type": "function", "callable": "tests.lifecycle.runners.slow_tool"},
            "interview": function("interview"),
        }
        if depth < 2:
            tools[f"worker{depth}"] = agent(depth + 1) | {
                "type": "agent",
                "description": "Works.",
                "timeout": HOUR,
                "call": ["send", "task", "background"],
                "history": dice.choice(["fresh", "persistent"]),
                **dice.choice([{}, {}, {}, {"output_schema": {"type": "object"}}]),
            }
        gate = {"gate": fixed(dice.choice(["ask", "allow"]), *dice.sample(PHASES, 2))}
        return {
            "prompt": "Work.",
            "executor": {"harness": "openai-agents", "model": "paused"},
            "tools": tools,
            "timers": True,
            "subtasks": {"max_concurrency": 1},
            "policies": gate if dice.random() < 0.15 else {},
        }

    lead = agent(0)
    if dice.random() < 0.4:
        lead["policies"]["marks"] = {"handler": "tests.lifecycle.teams.obey_marks"}
    return {"name": "lead", **lead}


class Writer:
    """Writes for the people and the models of one tree."""

    def __init__(self):
        self._numbers = count(1)
        self.calm = False  # From then on every model gives a valid last answer.

    def text(self, dice, kind, *phases):
        """A new token, sometimes marked for `obey_marks` at one of these phases."""
        token = f"<{kind} {next(self._numbers)}>"
        if self.calm or not phases or dice.random() < 0.75:
            return token
        return f"{token} {dice.choice(['DENY', 'ASK'])}:{dice.choice(phases)}"

    def reply(self, dice, request, children, depth):
        """An `Answer` or a `ModelError`."""
        luck = 1 if self.calm else dice.random()
        if luck < 0.07:
            code = dice.choice(["provider_error", "provider_error", "context_length_exceeded"])
            return ModelError(code, "The provider refused.")
        if not request.tools:
            return _answer(self.text(dice, "summary"))
        if luck < 0.12:
            return _answer("")
        if luck < 0.6 and (addressed := _follow_up(request.history[-1])):
            tool, child = addressed
            key = "answer" if tool == "sys_answer_child" else "args"
            arguments = to_json({"session_id": child, key: self.text(dice, "brief")})
            return _answer("", ToolCall(f"call_{next(self._numbers)}", tool, arguments))
        if luck < (0.7, 0.45, 0.3, 0.2)[min(depth, 3)]:
            calls = [self._call(dice, request, children) for _ in range(dice.choice([1, 1, 2]))]
            return _answer(self.text(dice, "remark", "llm_response", "response"), *calls)
        text = self.text(dice, "answer", "llm_response", "response", "tool_result")
        return _answer(text if luck < 0.8 and dice.random() < 0.3 else to_json({"text": text}))

    def _call(self, dice, request, children):
        child = dice.choice(children or ["nobody"])
        brief = self.text(dice, "brief", "request", "request", "tool_call", "llm_request")
        subtasks = {"tasks": [brief, self.text(dice, "brief")], "parallel": dice.random() < 0.5}
        about_child, offered = bool(children), {tool.name for tool in request.tools}
        worker = "worker0" if "task_worker0" in offered else "worker1"
        weighted = [
            (8, "sys_session_send", {"agent": worker, "title": "a", "args": brief}),
            (3, f"task_{worker}", {"objective": brief}),
            (3, f"background_task_{worker}", {"objective": brief}),
            (1, "run_subtasks", subtasks),
            (5 * about_child, "sys_session_send", {"session_id": child, "args": brief}),
            (2 * about_child, "sys_answer_child", {"session_id": child, "answer": brief}),
            (about_child, "sys_session_close", {"conversation_id": child}),
            (about_child, "sys_cancel_task", {"task_id": child}),
            (8, "sys_ask_parent", {"question": self.text(dice, "question", "tool_result")}),
            (2, "sys_read_inbox", {}),
            (3, "sys_timer_set", {"seconds": HOUR, "repeat": dice.random() < 0.5}),
            (1, "sys_call_async", {"tool": "interview", "args": {"questions": ["Who?"]}}),
            (1, "interview", {"questions": ["Who?"]}),
            (2, "slow", {}),
        ]
        possible = [each for each in weighted if each[1] in offered]
        ((_, name, arguments),) = dice.choices(possible, [each[0] for each in possible])
        return ToolCall(f"call_{next(self._numbers)}", name, to_json(arguments))


def _follow_up(last):
    """The tool and the child, if that has just asked a question or been sent a message."""
    if isinstance(last, ToolOutput):
        sent = re.search(r'"conversation_id": "(\w+)", "kind": "sub_agent"', last.output)
        return sent and ("sys_session_send", sent[1])
    asking = re.search(r"Answer with (\w+) and session_id (\w+)", last.text)
    return asking and asking.groups()


def _answer(text, *calls):
    said = [Message("assistant", [text])] if text else []
    return Answer([*said, *calls], TokenUsage("scripted", "scripted", 1, 1))
