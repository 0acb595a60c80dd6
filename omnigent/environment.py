"""Reading settings from the environment. A value that cannot be meant stops the start."""

import builtins
import math
import os
from collections.abc import Callable
from typing import TypeVar

import environ

N = TypeVar("N", int, float)

YES, NO = ("true", "yes", "on", "1"), ("false", "no", "off", "0")


class Environment(environ.Env):
    """Stricter than its base, which reads `5m` as 5 and `ture` as false. Empty means unset."""

    def int(self, name: str, default: builtins.int, least: builtins.int = 0) -> builtins.int:
        return _number(name, default, least, int, "a whole number")

    def float(
        self, name: str, default: builtins.float, least: builtins.float = 0
    ) -> builtins.float:
        return _number(name, default, least, float, "a number")

    def bool(self, name: str, default: builtins.bool) -> builtins.bool:
        return self.choice(name, (*YES, *NO), str(default).lower()) in YES

    def choice(self, name: str, choices: tuple[str, ...], default: str) -> str:
        given = os.environ.get(name, "").strip().lower() or default
        if given not in choices:
            raise SystemExit(f"{name} must be one of {', '.join(choices)}, not {given!r}.")
        return given


def _number(name: str, default: N, least: N, read: Callable[[str], N], kind: str) -> N:
    given = os.environ.get(name, "").strip()
    try:
        if least <= (number := read(given) if given else default) < math.inf:
            return number
    except ValueError:
        pass
    raise SystemExit(f"{name} must be {kind} of at least {least}, not {given!r}.")
