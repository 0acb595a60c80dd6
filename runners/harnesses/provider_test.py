"""Makes one small model call, to show whether a provider works."""

from django.utils import timezone

from omnigent.core.abort import Abort
from omnigent.core.errors import Refusal
from runners.harnesses.base import Message, ModelError, Request, SilentListener
from runners.harnesses.metering import Meter
from runners.harnesses.registry import harness_for
from sessions_app.agents.spec import Executor
from sessions_app.models import Usage


def ask(executor: Executor, user_id: int) -> None:
    """Raises a `Refusal` with the cause. A person is waiting, so it does not queue or retry."""
    request = Request(executor, "Answer in one word.", [Message("user", ["Say OK."])])
    meter, started_at = Meter(user_id, Usage.Purpose.PROVIDER_TEST), timezone.now()
    try:
        answer = meter.attempt(harness_for(executor), request, SilentListener(), Abort())
    except ModelError as error:
        raise Refusal(error.message, code=error.code) from None
    meter.charge([answer.usage], started_at)
