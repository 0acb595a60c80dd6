"""Policies with a fixed verdict, for simple gates and for testing a setup."""

from omnigent.core.text import Json
from sessions_app.policies.builtins.base import Builtin, user_text
from sessions_app.policies.verdict import Action, LabelValue, Phase, Verdict


class FixedAction(Builtin):
    """Return the same verdict whenever the phase and the tool match."""

    action: Action = "ALLOW"
    reason: str | None = None
    set_labels: dict[str, LabelValue] | None = None
    on_phases: tuple[Phase, ...] | None = None
    on_tools: tuple[str, ...] | None = None

    def handles(self, phase: Phase) -> bool:
        return self.on_phases is None or phase in self.on_phases

    def __call__(self, event: Json) -> Verdict | None:
        if self.on_tools is not None and event["target"] not in self.on_tools:
            return None
        return Verdict(result=self.action, reason=self.reason, set_labels=self.set_labels)


class BlockOnSentinel(Builtin):
    """Deny a message that holds BLOCK_THIS_TOKEN."""

    phases = ("request",)

    def __call__(self, event: Json) -> Verdict | None:
        if "BLOCK_THIS_TOKEN" not in user_text(event):
            return None
        return Verdict(result="DENY", reason="contains reserved token 'BLOCK_THIS_TOKEN'")


class TaintOnBanana(Builtin):
    """Label the session `tainted` when a message holds BANANA_TRIGGER."""

    phases = ("request",)

    def __call__(self, event: Json) -> Verdict | None:
        if "BANANA_TRIGGER" not in user_text(event):
            return None
        return Verdict(result="ALLOW", set_labels={"tainted": "1"})
