"""Parses a sandbox's `egress_rules` and `credential_proxy`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from omnigent.core.egress_rules import Host, Rule, split_address
from omnigent.core.errors import Refusal
from sessions_app.agents import secret_references
from sessions_app.agents.document import KeyPath
from sessions_app.agents.section import Section
from sessions_app.agents.spec import ProxyCredential, Seconds

MAX_RULES = 200

_TYPES = ("https_bearer", "https_basic", "git_https", "gh_basic")
_SOURCES = ("secret", "env", "file", "command")
_GITHUB_HOSTS = ("github.com", "api.github.com")
_GITHUB_VARIABLES = ("GH_TOKEN", "GITHUB_TOKEN")
_SANDBOX_VARIABLES = re.compile(r"PATH|HOME|LANG|(?i:(https?|no)_proxy)")


def read_network(sandbox: Section, enabled: bool) -> dict[str, Any]:
    """Returns the fields of `Sandbox` that describe the allow-list."""
    texts, rules = sandbox.strings("egress_rules"), []
    if len(texts) > MAX_RULES:
        raise sandbox.refusal("egress_rules", f"can have at most {MAX_RULES} rules")
    for index, text in enumerate(texts):
        with _naming(sandbox, ("egress_rules", index)):
            rules.append(Rule.parse(text))
    if rules and not enabled:
        raise sandbox.refusal("egress_rules", "cannot be enforced without a sandbox")
    if rules and sandbox.get("allow_network", bool):
        sandbox.warn("allow_network", "has no effect: egress_rules decide what can be reached")
    if not rules:
        remark = "has no effect without egress_rules"
        sandbox.warn_if_set("egress_allow_private_destinations", remark=remark)
    credentials: list[ProxyCredential] = []
    for index in range(len(sandbox.items("credential_proxy"))):
        credentials.append(_credential(sandbox.section("credential_proxy", index), rules))
        _require_no_overlap(sandbox, credentials)
    return {"egress_rules": texts, "credential_proxy": tuple(credentials)}


@contextmanager
def _naming(section: Section, key: str | KeyPath) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise section.refusal(key, f"is not valid. {refusal.message}") from None


def _credential(entry: Section, rules: Sequence[Rule]) -> ProxyCredential:
    if entry.require("type").lower() == "databricks_cli":
        raise entry.refusal("type", "databricks_cli is not supported; use https_bearer")
    kind = entry.choice("type", _TYPES)
    if kind == "https_bearer" and entry.has("username"):
        raise entry.refusal("username", "is not used by https_bearer; use https_basic")
    username = None if kind == "https_bearer" else entry.get("username", str, "x-access-token")
    if username and (":" in username or not username.isprintable()):
        raise entry.refusal("username", "cannot have a colon or a control character")
    variables = entry.strings("env")
    for name in variables:
        if not re.fullmatch(secret_references.NAME, name) or _SANDBOX_VARIABLES.fullmatch(name):
            raise entry.refusal("env", "must name a variable that the sandbox does not set itself")
    credential = ProxyCredential(
        hosts=_hosts(entry, _GITHUB_HOSTS if kind == "gh_basic" else (), rules),
        username=username,
        variables=(*variables, *(_GITHUB_VARIABLES if kind == "gh_basic" else ())),
        **_source(entry.section("source")),
    )
    _refuse_unknown_keys(entry)
    return credential


def _hosts(entry: Section, default: Sequence[str], rules: Sequence[Rule]) -> tuple[str, ...]:
    if entry.has("target") and entry.has("targets"):
        raise entry.refusal("targets", "cannot be given together with target")
    key = "targets" if entry.has("targets") else "target"
    with _naming(entry, key):
        hosts = [split_address(each, wildcard=False)[0] for each in entry.strings(key) or default]
    if not hosts:
        raise entry.refusal(key, "is missing")
    for host in hosts:
        if not any(rule.host.overlaps(host) for rule in rules):
            raise entry.refusal(key, f"has {host}, which egress_rules must allow")
    return tuple(dict.fromkeys(map(str, hosts)))


def _source(source: Section) -> dict[str, Any]:
    if source.has("unix_socket"):
        raise source.refusal("unix_socket", "is not supported; use secret, file or command")
    given = [key for key in _SOURCES if source.has(key)]
    refresh = source.get("refresh_interval_seconds", Seconds)
    _refuse_unknown_keys(source)
    if len(given) != 1:
        raise source.refusal("", f"must have exactly one of: {', '.join(_SOURCES)}")
    kind, value = given[0], source.get(given[0])
    if kind in ("secret", "env") and not re.fullmatch(secret_references.NAME, value):
        raise source.refusal(kind, "must be a name, such as GITHUB_TOKEN, and not the value")
    if kind == "file" and not value.startswith(("/", "~")):
        raise source.refusal(kind, "must be an absolute path on the server")
    return {"source": kind, "reference": value, "refresh_seconds": refresh}


def _refuse_unknown_keys(section: Section) -> None:
    """A misspelt key could send a secret somewhere else than was meant."""
    for key in section.unread():
        raise section.refusal(key, "is not a known key")


def _require_no_overlap(sandbox: Section, credentials: Sequence[ProxyCredential]) -> None:
    *earlier, last = credentials
    key = ("credential_proxy", len(earlier))
    for other in earlier:
        for host in map(Host.parse, last.hosts):
            if any(host.overlaps(Host.parse(bound)) for bound in other.hosts):
                raise sandbox.refusal(key, f"binds {host}, which already has a credential")
        for name in set(last.variables) & set(other.variables):
            raise sandbox.refusal(key, f"sets {name}, which another credential already sets")
