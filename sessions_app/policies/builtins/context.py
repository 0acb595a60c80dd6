"""Policies that detect repeated tool failures and changes of task."""

import re

from pydantic import Field, NonNegativeInt

from omnigent.core.text import Json, cut
from sessions_app.policies.builtins.base import Builtin
from sessions_app.policies.builtins.prompt import judge
from sessions_app.policies.verdict import DenyOrAsk, Verdict

# Only for results that come with no outcome, such as a client's own at the evaluation route.
FAILURE = re.compile(
    r'^\s*(error\b|traceback \(|sub-task \S+ failed:)|^\{(.*, ?)?"error": ?["{]', re.I | re.DOTALL
)
SAME_TASK = (
    "You are given a user's earlier messages and their latest one. Allow the latest if it "
    "continues, corrects or follows from the earlier work. Deny it if it starts an unrelated task."
)


def _has_failed(data: Json) -> bool:
    if "outcome" in data:
        return data["outcome"] not in ("completed", "cancelled")
    return bool(FAILURE.match(data["result"]))


class DetectThrashing(Builtin):
    """Ask or deny after consecutive tool errors, or a high error rate in the last `window`."""

    phases = ("tool_result",)

    consecutive_threshold: int = Field(5, ge=0, le=1000, description="0 switches this test off")
    window: int = Field(10, ge=1, le=1000)
    window_error_rate: float = Field(0.8, ge=0, le=1, description="0 switches this test off")
    action: DenyOrAsk = "ASK"

    def __call__(self, event: Json) -> Verdict:
        run = self.consecutive_threshold
        failed = _has_failed(event["data"])
        history = [*self.load_state(event, []), failed][-max(run, self.window) :]
        recent = history[-self.window :]
        rate = sum(recent) / self.window if failed and len(recent) == self.window else 0
        if run and sum(history[-run:]) == run:
            reason = f"The agent is thrashing: {run} consecutive tool errors"
        elif 0 < self.window_error_rate <= rate:
            reason = f"The agent is thrashing: {sum(recent)} of its last {self.window} calls failed"
        else:
            return Verdict(result="ALLOW", state_updates=self.save_state(event, history))
        return Verdict(result=self.action, reason=reason, state_updates=self.save_state(event, []))


class DetectTaskSwitch(Builtin):
    """Ask or deny when the policy model finds that a message starts an unrelated task."""

    phases = ("request",)
    needs_model = True

    min_turns: NonNegativeInt = 2
    history_window: int = Field(4, ge=1, le=100)
    action: DenyOrAsk = "ASK"

    def __call__(self, event: Json) -> Verdict:
        latest, earlier = cut(event["data"]["user_content"], 500), self.load_state(event, [])
        if earlier and len(earlier) >= self.min_turns:
            messages = {"earlier": earlier[-self.history_window :], "latest": latest}
            if judge(event, SAME_TASK, messages).result != "ALLOW":
                return Verdict(
                    result=self.action,
                    reason="This looks like a new task, which a new session would do better",
                    state_updates=self.save_state(event, [latest]) if self.action == "ASK" else [],
                )
        kept = [*earlier, latest][-max(self.min_turns, self.history_window) :]
        return Verdict(result="ALLOW", state_updates=self.save_state(event, kept))
