"""A running score of how much risky material a session has touched."""

import re

from omnigent.core.text import Json
from sessions_app.policies.builtins.base import Builtin, is_tool
from sessions_app.policies.verdict import DenyOrAsk, StateUpdate, Verdict


class RiskScore(Builtin):
    """Add up points for tools and labelled results; from `threshold` on, gate `guarded_tools`."""

    phases = ("tool_call", "tool_result")

    threshold: int = 50
    tool_points: dict[str, int] = {}
    sensitive_labels: dict[str, int] = {}
    guarded_tools: tuple[str, ...] = ()
    escalate_action: DenyOrAsk = "ASK"
    initial_scores_by_actor: dict[str, int] = {}
    state_key: str = "risk_score"
    label_keys: tuple[str, ...] = ("label_classification", "classification", "sensitivity", "label")
    reason: str | None = None

    def __call__(self, event: Json) -> Verdict | None:
        if event["type"] == "tool_result":
            return self._add(self._result_points(event["data"]["result"]))
        start = self.initial_scores_by_actor.get(event["context"]["actor"]["run_as"], 0)
        score = start + event["session_state"].get(self.state_key, 0)
        if score >= self.threshold and is_tool(event, *self.guarded_tools):
            reason = (
                f"The session's risk score is {score}, and {event['target']} is guarded "
                f"from {self.threshold} on"
            )
            return Verdict(result=self.escalate_action, reason=self.reason or reason)
        return self._add(sum(n for tool, n in self.tool_points.items() if is_tool(event, tool)))

    def _result_points(self, result: str) -> int:
        """The points of the most sensitive label in a JSON result, at any depth."""
        keys = "|".join(map(re.escape, self.label_keys))
        found = set(re.findall(rf'"(?:{keys})\\*"\s*:\s*\\*"([^"\\]*)', result.lower(), re.I))
        return max(
            (n for name, n in self.sensitive_labels.items() if name.lower() in found), default=0
        )

    def _add(self, points: int) -> Verdict | None:
        update = StateUpdate(key=self.state_key, action="increment", value=points)
        return Verdict(result="ALLOW", state_updates=[update]) if points else None
