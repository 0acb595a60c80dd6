"""The base class of the built-in policies, whose fields are their parameters."""

from abc import abstractmethod
from typing import Any, ClassVar, Literal, get_args

from pydantic import ConfigDict

from omnigent.core.text import Json
from sessions_app.agents.spec import FrozenModel
from sessions_app.policies.verdict import Phase, StateUpdate, Verdict

StateScope = Literal["session", "tree", "user"]

# This server's tools, then those of other agent programs.
SHELL_TOOLS = ("sys_os_shell", "Bash", "shell")
WRITE_TOOLS = (
    *("sys_os_write", "sys_os_edit"),
    *("Write", "Edit", "MultiEdit", "NotebookEdit", "apply_patch"),
)
READ_TOOLS = ("sys_os_read", "Read", "Glob", "Grep")


class Builtin(FrozenModel):
    """A policy that is shown only its `phases`. Its docstring describes it in the registry."""

    model_config = ConfigDict(extra="forbid")

    phases: ClassVar[tuple[Phase, ...]] = get_args(Phase)
    needs_model: ClassVar[bool] = False
    state_scope: ClassVar[StateScope] = "session"  # Who shares its saved state.

    @abstractmethod
    def __call__(self, event: Json) -> Verdict | None: ...

    def handles(self, phase: Phase) -> bool:
        return phase in self.phases

    def load_state(self, event: Json, default: Any) -> Any:
        return event["session_state"].get(self._key(event), default)

    def save_state(self, event: Json, value: Any) -> list[StateUpdate]:
        return [StateUpdate(key=self._key(event), value=value)]

    def _key(self, event: Json) -> str:
        return f"omnigent.{self.state_scope}.{event['policy']}"


def is_tool(event: Json, *names: str) -> bool:
    """Whether the event is about one of these tools, with or without an MCP server's prefix."""
    target = event["target"] or ""
    return any(target == name or target.endswith(f"__{name}") for name in names)


def argument(event: Json, *names: str) -> str:
    """The first of these arguments that the call has, as text."""
    arguments = event["data"]["arguments"]
    return next((str(arguments[name]) for name in names if arguments.get(name)), "")


def paths_of(event: Json) -> list[str]:
    """A patch may touch many files."""
    more = event["data"]["arguments"].get("paths")
    first = argument(event, "path", "file_path", "notebook_path")
    return list(dict.fromkeys([first, *map(str, more if isinstance(more, list) else ())]))


def user_text(event: Json) -> str:
    """A request's text with that of its attachments."""
    data = event["data"]
    return "\n".join([data["user_content"], *(file["text"] for file in data["attachments"])])
