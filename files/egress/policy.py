"""Decides which requests may leave a sandbox."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from files.egress.credentials import Credential
from omnigent.core.egress_rules import METHODS, Host, Rule, allow
from omnigent.core.errors import Forbidden

KEY = "os_env.sandbox.egress_rules"


@dataclass(frozen=True)
class Egress:
    rules: tuple[Rule, ...]
    allow_private: bool = False
    ceilings: tuple[tuple[Rule, ...], ...] = ()  # Other agents' rules, which must allow it too.
    credentials: tuple[Credential, ...] = ()
    # Returns the hosts that an admin has listed. None if the agent is not limited to those.
    listed_hosts: Callable[[], Sequence[Host]] | None = tuple

    def within(self, ceiling: "Egress") -> "Egress":
        return replace(
            self,
            allow_private=self.allow_private and ceiling.allow_private,
            ceilings=(*self.ceilings, ceiling.rules, *ceiling.ceilings),
        )

    def check(self, method: str, host: Host, path: str) -> str | None:
        """Raises `Forbidden`, or returns why the host must be public. None: it may be private."""
        shown = host.name if host.port in (80, 443) else host
        missing = f'"{method if method in METHODS else "*"} {shown}{path[:200]}"'
        if not allow(self.rules, method, host, path):
            raise Forbidden(f"{KEY} needs a rule such as {missing}")
        if not all(allow(ceiling, method, host, path) for ceiling in self.ceilings):
            raise Forbidden(f"The parent agent's {KEY} needs a rule such as {missing}")
        if self.listed_hosts:
            entries = [entry for entry in self.listed_hosts() if entry.covers(host)]
            if not entries:
                raise Forbidden(f"An admin must add {shown} to the allowed hosts")
            # Whoever controls a name below a listed domain could point it at any address.
            if all(entry.name != host.name for entry in entries):
                return f"An admin must add {shown} itself to the allowed hosts, with no wildcard"
        if not self.allow_private:
            return "That needs os_env.sandbox.egress_allow_private_destinations: true"
        return None
