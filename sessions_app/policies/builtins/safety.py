"""Guards on tools, skills, personal data and the sandbox."""

import hashlib
import json
import re
from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from omnigent.core.text import Json, cut
from sessions_app.agents.privileges import leaves_workspace
from sessions_app.agents.spec import Sandbox
from sessions_app.policies.builtins.base import (
    READ_TOOLS,
    SHELL_TOOLS,
    WRITE_TOOLS,
    Builtin,
    argument,
    is_tool,
    paths_of,
    user_text,
)
from sessions_app.policies.verdict import DenyOrAsk, Verdict

PiiType = Literal["ssn", "credit_card", "email", "phone"]

# Every repeat is bounded, so a scan takes time in proportion to the text.
PII: dict[PiiType, str] = {
    "ssn": r"\b\d{3}-\d{2}-\d{4}\b",
    "credit_card": r"\b(?:\d{4}[ -]?){3}\d{4}\b|\b3[47]\d{2}[ -]?\d{6}[ -]?\d{5}\b",
    "email": r"\b[\w.%+-]{1,64}@(?:[\w-]{1,63}\.){1,8}[A-Za-z]{2,24}\b",
    "phone": r"(?<![\w+])(?:\+\d(?:[ .-]?\d){7,14}|(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4})\b",
}


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


class AskOnOsTools(Builtin):
    """Ask before any file or shell tool."""

    phases = ("tool_call",)

    def __call__(self, event: Json) -> Verdict | None:
        if not is_tool(event, *SHELL_TOOLS, *WRITE_TOOLS, *READ_TOOLS):
            return None
        is_shell = is_tool(event, *SHELL_TOOLS)
        subject = argument(event, "command") if is_shell else ", ".join(paths_of(event))
        call = f"{event['target']}('{cut(subject, 500)}')"
        return Verdict(result="ASK", reason=f"Agent wants to call {call}. Approve?")


class MaxToolCalls(Builtin):
    """Deny tool calls once a session has made `limit` of them."""

    phases = ("tool_call",)

    limit: NonNegativeInt = 100

    def __call__(self, event: Json) -> Verdict:
        made = self.load_state(event, 0)
        if made >= self.limit:
            return Verdict(result="DENY", reason=f"Exceeded {self.limit} tool calls this session")
        return Verdict(result="ALLOW", state_updates=self.save_state(event, made + 1))


class DetectLoop(Builtin):
    """Ask when the same call is made `threshold` times within the last `window` calls."""

    phases = ("tool_call",)

    window: int = Field(10, ge=1, le=1000)
    threshold: PositiveInt = 3

    def __call__(self, event: Json) -> Verdict:
        call = _digest(event["data"])
        recent = [*self.load_state(event, []), call][-self.window :]
        if (times := recent.count(call)) < self.threshold:
            return Verdict(result="ALLOW", state_updates=self.save_state(event, recent))
        return Verdict(
            result="ASK",
            reason=f"Possible loop: {event['target']} was called {times} times with the same "
            "arguments. Go on?",
            state_updates=self.save_state(event, [other for other in recent if other != call]),
        )


class BlockSkills(Builtin):
    """Deny loading the skills in `blocked`, or reading their files."""

    phases = ("request", "tool_call")

    blocked: tuple[str, ...]

    def __call__(self, event: Json) -> Verdict | None:
        if event["type"] == "request":
            command = re.match(r"\s*/(\S+)", event["data"]["user_content"])
            skill = command[1] if command else ""
        elif is_tool(event, "load_skill"):
            skill = argument(event, "name")
        elif is_tool(event, "read_skill_file", "Skill"):
            skill = argument(event, "skill_name", "skill")
        else:
            return None
        if skill.strip().lower() not in map(str.lower, self.blocked):
            return None
        return Verdict(result="DENY", reason=f"Skill '{skill}' is blocked")


class DenyPii(Builtin):
    """Scan user messages, their text attachments and prompts for personal data."""

    phases = ("request", "llm_request")

    pii_types: tuple[PiiType, ...] = tuple(PII)
    action: DenyOrAsk = "DENY"

    def __call__(self, event: Json) -> Verdict | None:
        if event["type"] == "request":
            text = user_text(event)
        else:
            text = f"{event['data']['system_prompt_preview']}\n{event['data']['last_user_message']}"
        approved = set(self.load_state(event, []))
        found = {
            digest: kind
            for kind in self.pii_types
            for match in re.findall(PII[kind], text)
            if (digest := _digest(match)) not in approved
        }
        if not found:
            return None
        reason = f"PII detected ({', '.join(dict.fromkeys(found.values()))})"
        # What was approved in a message is not asked about again at each model call.
        updates = (
            self.save_state(event, sorted({*approved, *found})) if self.action == "ASK" else []
        )
        return Verdict(result=self.action, reason=reason, state_updates=updates)


class EnforceSandbox(Builtin):
    """Override the agent's sandbox. A setting that is left out stays as the agent has it."""

    phases = ()

    sandbox_type: Literal["linux_bwrap", "auto", "none"] = "linux_bwrap"
    allow_network: bool | None = None
    write_paths: tuple[str, ...] | None = None
    read_paths: tuple[str, ...] | None = None
    env_passthrough: tuple[str, ...] | None = None

    def __call__(self, event: Json) -> None:
        return None

    def apply(self, sandbox: Sandbox) -> Sandbox:
        forced = self.model_dump(exclude={"sandbox_type"}, exclude_none=True)
        if self.write_paths is not None:
            forced["write_files"] = ()
        if self.allow_network is False:
            forced["egress_rules"] = ()
        return sandbox.model_copy(update={"enabled": self.sandbox_type != "none", **forced})

    def without_widening(self, sandbox: Sandbox, *, frozen_paths: bool = False) -> "EnforceSandbox":
        """Return a copy without the settings that would open `sandbox` beyond its workspace.

        With `frozen_paths`, the copy adds no paths inside the workspace either.
        """
        kept: Json = {}
        if sandbox.enabled:
            kept["sandbox_type"] = "auto"
        if self.allow_network:
            kept["allow_network"] = None
        if self.env_passthrough:
            names = (name for name in self.env_passthrough if name in sandbox.env_passthrough)
            kept["env_passthrough"] = tuple(names)
        for key in ("write_paths", "read_paths"):
            if paths := getattr(self, key):
                kept[key] = tuple(
                    path
                    for path in paths
                    if path in getattr(sandbox, key) or not (frozen_paths or leaves_workspace(path))
                )
        return self.model_copy(update=kept)

    def widens_access(self, *, frozen_paths: bool = False) -> bool:
        """Whether it would open a default sandbox beyond its workspace."""
        plain = Sandbox()
        return self.apply(plain) != self.without_widening(plain, frozen_paths=frozen_paths).apply(
            plain
        )
