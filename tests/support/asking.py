"""Calling a harness directly, as the engine does."""

from omnigent.core.abort import Abort
from runners.harnesses.base import Message, Request
from runners.harnesses.retry import answer
from sessions_app.agents.spec import Executor, Retry

WIRES = {
    "responses": {"harness": "openai-agents"},
    "chat": {"harness": "openai-agents", "use_responses": False},
    "anthropic": {"harness": "anthropic"},
}
QUICK = Retry(max_retries=2, backoff_base_s=0.001)


class Heard:
    def __init__(self):
        self.texts, self.thoughts, self.retries = [], [], []
        self.text, self.reasoning = self.texts.append, self.thoughts.append

    def retrying(self, attempt, attempts, delay, error):
        self.texts.clear()
        self.retries.append((attempt, attempts, delay, error.code))


def executor(wire, url, **fields):
    return Executor(**{"model": "m", "base_url": url, "retry": QUICK, **WIRES[wire], **fields})


def user(*parts):
    return Message("user", list(parts))


def ask(executor, *history, heard=None, abort=None, trusted=True, **fields):
    request = Request(executor, "Be brief.", history or [user("Hi")], trusted=trusted, **fields)
    return answer(request, heard or Heard(), abort or Abort())
