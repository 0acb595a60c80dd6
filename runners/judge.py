"""The server's own model, which judges for policies."""

from django.conf import settings

from omnigent.core.abort import Abort
from runners.deltas import Unheard
from runners.harnesses import retry
from runners.harnesses.base import Message, Request
from sessions_app.agents.spec import Executor, Retry

# A sender may be waiting for the verdict, so give up soon.
PATIENCE = Retry(max_retries=2, backoff_base_s=0.5, timeout_per_request_s=30)


def ask(instructions: str, text: str, *, abort: Abort) -> str:
    model = settings.POLICY_MODEL
    harness = "anthropic" if model.startswith("claude-") else "openai-agents"
    executor = Executor(harness=harness, model=model, retry=PATIENCE)
    request = Request(executor, instructions, [Message("user", [text])])
    answer = retry.answer(request, Unheard(), abort)
    return "".join(entry.text for entry in answer.output if isinstance(entry, Message))
