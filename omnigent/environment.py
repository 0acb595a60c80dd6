"""Reads settings from the environment, and exits with a message if one is invalid."""

import builtins
import inspect
import math
import os
import re
from collections.abc import Callable
from typing import TypeVar
from urllib.parse import parse_qsl, urlsplit

import environ

N = TypeVar("N", int, float)

YES, NO = ("true", "yes", "on", "1"), ("false", "no", "off", "0")
REDIS_URL = re.compile(
    r"""rediss?://
    ([^/?#;\[\]]*@)?              # User and password. Kombu would split the URL at a semicolon.
    ([\w.-]*|\[[\w:.%]+\])(:\d{0,5})?
    (/\d*)?
    (\?[^#;@]*)?""",
    re.VERBOSE,
)


class Environment(environ.Env):
    """Stricter than its base, which reads `5m` as 5 and `ture` as false. Empty means unset."""

    def int(self, name: str, default: builtins.int, minimum: builtins.int = 0) -> builtins.int:
        return _number(name, default, minimum, int, "a whole number")

    def float(
        self, name: str, default: builtins.float, minimum: builtins.float = 0
    ) -> builtins.float:
        return _number(name, default, minimum, float, "a number")

    def bool(self, name: str, default: builtins.bool) -> builtins.bool:
        return self.choice(name, (*YES, *NO), str(default).lower()) in YES

    def choice(self, name: str, choices: tuple[str, ...], default: str) -> str:
        given = os.environ.get(name, "").strip().lower() or default
        if given not in choices:
            raise SystemExit(f"{name} must be one of {', '.join(choices)}, not {given!r}.")
        return given

    def redis_url(self, name: str) -> str:
        """Accept only a URL that redis-py and kombu parse in the same way."""
        url = os.environ.get(name, "").strip()
        if not url:
            return url
        if not REDIS_URL.fullmatch(url):
            raise SystemExit(
                f"{name} must look like redis://user:password@host:6379/0, or start with "
                "rediss://. Percent-encode the password."
            )
        for option, _ in parse_qsl(urlsplit(url).query):
            if option == "db":
                raise SystemExit(f"{name} must give `db` as its path, as in redis://host:6379/3.")
            if not (url.startswith("rediss:") and _is_tls_option(option)):
                raise SystemExit(
                    f"{name} must not have the option `{option}`. "
                    "Only redis-py's ssl_ options are supported, with rediss://."
                )
        return url


def _is_tls_option(option: str) -> bool:
    from redis import SSLConnection

    return option.startswith("ssl_") and option in inspect.signature(SSLConnection).parameters


def _number(name: str, default: N, minimum: N, read: Callable[[str], N], kind: str) -> N:
    given = os.environ.get(name, "").strip()
    try:
        if minimum <= (number := read(given) if given else default) < math.inf:
            return number
    except ValueError:
        pass
    raise SystemExit(f"{name} must be {kind} of at least {minimum}, not {given!r}.")
