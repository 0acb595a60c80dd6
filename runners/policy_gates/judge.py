"""Calls the server's own model for policies that need a model's judgement."""

from django.conf import settings
from django.utils import timezone

from omnigent.core.abort import Abort, Aborted
from runners.harnesses import retry
from runners.harnesses.base import Message, ModelError, Request, SilentListener
from runners.harnesses.metering import Meter
from sessions_app.agents.spec import Executor, Retry
from sessions_app.lifecycle.leases import Lease
from sessions_app.models import Usage
from sessions_app.policies.checker import SessionHandle
from sessions_app.providers import resolution
from sessions_app.usage import caps

# A sender may be waiting for the verdict, so give up soon.
QUICK_RETRY = Retry(max_retries=2, backoff_base_s=0.5, timeout_per_request_s=30)


def executor() -> Executor:
    model = settings.POLICY_MODEL
    harness = "anthropic" if model.startswith("claude-") else "openai-agents"
    return resolution.resolve_for_server(Executor(harness=harness, model=model, retry=QUICK_RETRY))


class _PolicyMeter(Meter):
    """At a cap it pauses the turn, if there is one. A failed call would deny for good."""

    def __init__(self, handle: SessionHandle) -> None:
        session, self._lease = handle.session, handle if isinstance(handle, Lease) else None
        turn_id = self._lease.turn.id if self._lease else ""
        super().__init__(session.owner_id, Usage.Purpose.POLICY, session.agent_name, turn_id)

    def allow(self, executor: Executor) -> None:
        if self._lease is None:
            super().allow(executor)
        elif not caps.within_caps(self._lease, executor):
            raise Aborted


def ask(instructions: str, text: str, *, handle: SessionHandle, abort: Abort) -> str:
    """The session's owner pays."""
    meter, started_at = _PolicyMeter(handle), timezone.now()
    request = Request(executor(), instructions, [Message("user", [text])], meter=meter)
    answer = retry.answer(request, SilentListener(), abort)
    meter.charge([answer.usage], started_at)
    if answer.ending != "whole":
        raise ModelError("incomplete_answer", f"{answer.usage.model} did not finish its verdict.")
    return "".join(entry.text for entry in answer.output if isinstance(entry, Message))
