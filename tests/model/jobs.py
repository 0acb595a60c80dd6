"""Ten small delegation jobs for a real model, with no worked examples in the history."""

from typing import NamedTuple

from tests.support.api import ok
from tests.support.waiting import until

PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer"}},
    "required": ["name", "age"],
}
WORKERS = {
    "translator": {
        "description": "Translates text into French.",
        "prompt": "Translate the text into French. Answer with the translation alone.",
    },
    "clerk": {
        "description": "Answers questions about the office.",
        "prompt": "Answer in one sentence. The door code is 4821. Marta has the spare key.",
    },
    "reader": {
        "description": "Reads a file and answers a question about it.",
        "prompt": "Answer the question from the attached file, in one sentence.",
    },
    "extractor": {
        "description": "Extracts a person's name and age from a text.",
        "prompt": "Extract the person's name and age from the text.",
        "output_schema": PERSON,
    },
}
NOTE = ("note.txt", "The budget meeting is on Friday in room 214.\n")
STOCK = ("stock.csv", "item,count\nbolts,37\nnuts,592\n")


class Job(NamedTuple):
    call: str
    workers: tuple[str, ...]  # The last one is the right one to ask.
    request: str
    expected: str  # In that worker's result, and in the lead's last answer.
    file: tuple[str, str] | None = None


JOBS = {
    "task_translate": Job(
        "task", ("translator",), "Have this translated into French: The cat is black.", "chat"
    ),
    "task_door": Job("task", ("translator", "clerk"), "What is the office's door code?", "4821"),
    "task_key": Job("task", ("translator", "clerk"), "Ask who has the spare key.", "Marta"),
    "task_schema": Job(
        "task", ("extractor",), "Extract the person from this text: Ada is 36 years old.", "36"
    ),
    "send_translate": Job(
        "send", ("translator",), "Have this translated into French: The dog is small.", "chien"
    ),
    "send_door": Job("send", ("translator", "clerk"), "What is the office's door code?", "4821"),
    "send_key": Job("send", ("translator", "clerk"), "Ask who has the spare key.", "Marta"),
    "send_note": Job(
        "send", ("reader",), "Give the reader this file, and ask where the meeting is.", "214", NOTE
    ),
    "send_csv": Job(
        "send", ("reader",), "Ask the reader how many nuts this file lists.", "592", STOCK
    ),
    "send_schema": Job(
        "send", ("extractor",), "Extract the person from this text: Omar is 52 years old.", "52"
    ),
}


class Result(NamedTuple):
    problem: str | None
    tokens: int
    session: object


def team(job, url, toolset):
    def executor(max_tokens):
        return {
            "harness": "openai-agents",
            "use_responses": False,
            "model": "small",
            "auth": {"type": "api_key", "api_key": "unused", "base_url": url},
            "extra": {"max_tokens": max_tokens},
            "retry": {"max_retries": 0, "timeout_per_request_s": 1800},
            "max_iterations": 3,
        }

    worker = {"type": "agent", "call": job.call, "executor": executor(60)}
    return {
        "name": "lead",
        "prompt": "You lead a team. Give the work to a sub-agent, then tell the user its answer.",
        "executor": executor(150),
        "limits": {"max_sessions": 4, "max_tokens": 10_000},
        "tools": {name: worker | WORKERS[name] for name in job.workers},
        **({"toolset": toolset} if toolset else {}),
    }


def run(job, api, url, toolset):
    """A job is stopped as soon as it starts a second child or asks the user a question."""
    session, blocks = api.start(team(job, url, toolset)), []
    if job.file:
        file_id = ok(session.attach(job.file[0], job.file[1].encode()))["id"]
        blocks = [{"type": "input_file", "file_id": file_id}]
    session.send(job.request, *blocks)

    def ended():
        now = session.get()
        lost = now["pending_elicitations"] or len(session.child_rows()) > 1
        return (now["status"] != "running" or lost) and now

    snapshot = until(ended, timeout=3600)
    problem = _problem(job, session, snapshot)
    session.event("interrupt")
    used = (snapshot["usage_by_model"] or {}).values()
    return Result(problem, sum(u["input_tokens"] + u["output_tokens"] for u in used), session)


def _problem(job, session, snapshot):
    if snapshot["pending_elicitations"]:
        return "the team asked the user a question"
    if snapshot["status"] == "failed":
        return f"the lead failed with {snapshot['last_task_error']['code']}"
    children = session.children()
    if len(children) != 1:
        return f"{len(children)} children were started"
    child = children[0]
    if child.get()["sub_agent_name"] != job.workers[-1]:
        return "the wrong sub-agent was asked"
    if job.file and not child.get("/resources/files")["data"]:
        return "the file was not handed over"
    if child.get()["status"] != "idle" or job.expected not in "".join(
        child.texts("assistant")[-1:]
    ):
        return "the sub-agent's answer is wrong"
    answer = "".join(session.texts("assistant")[-1:])
    if job.expected not in answer or "<" in answer:
        return "the lead's answer is wrong, or has markup"
    return None
