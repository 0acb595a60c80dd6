"""What a rule matches, and what an agent file may say. Nothing here opens a connection."""

import posixpath
import re
from urllib.parse import unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from files.egress.credentials import Authorization
from files.egress.policy import Egress
from omnigent.core.egress_rules import Host, Rule, allow, normalize
from omnigent.core.errors import Forbidden, Invalid
from sessions_app.agents import archive, masking
from sessions_app.agents.load import load
from sessions_app.agents.privileges import privileges
from sessions_app.agents.secret_references import names_used_by
from sessions_app.agents.spec import Sandbox
from sessions_app.policies.builtins.safety import EnforceSandbox
from tests.support.api import bundle
from tests.support.people import PLAIN
from tests.support.processes import ROOT

BEARER = {"type": "https_bearer", "target": "a.test", "source": {"secret": "TOKEN"}}


def files(**sandbox):
    sandbox = {"egress_rules": ["* a.test", "* b.test"]} | sandbox
    return archive.unpack(bundle(PLAIN | {"os_env": {"sandbox": sandbox}}))


def credential(**keys):
    return {"credential_proxy": [BEARER | keys]}


@pytest.mark.parametrize(
    ("rule", "allowed", "refused"),
    [
        ("get, Post A.test", ["GET a.test:1/", "POST a.TEST.:443/x/y"], ["PUT a.test:1/"]),
        ("* a.test:8443", ["PROPFIND a.test:8443/x"], ["GET a.test:443/x"]),
        ("GET a.test", [], ["GET b.a.test:1/", "GET a.test.b:1/", "HEAD a.test:1/"]),
        ("GET *.a.test", ["GET a.test:1/", "GET c.b.a.test:1/"], ["GET ba.test:1/"]),
        ("GET a/", ["GET a:1/"], ["GET a:1/x"]),
        ("GET a/x/*", ["GET a:1/x/y", "GET a:1/x/y/"], ["GET a:1/x", "GET a:1/x/y/z"]),
        ("GET a/x/*", [], ["GET a:1/x/y%2Fz", "GET a:1/x%2Fy", "GET a:1/X/y"]),
        ("GET a/x/**", ["GET a:1/x", "GET a:1/x/@y%2fz", "GET a:1//y/../%78/z"], ["GET a:1/xy"]),
        ("GET a/x/**", [], ["GET a:1/x/../y", "GET a:1/x/%2e%2E/y", "GET a:1/x/./.."]),
        ("GET a/**/*.whl", ["GET a:1/b.whl", "GET a:1/x/y/b.whl"], ["GET a:1/b.whl/c"]),
        ("GET a/[x]", ["GET a:1/[x]", "GET a:1/%5Bx%5D"], ["GET a:1/x"]),
    ],
)
def test_what_a_rule_matches(rule, allowed, refused):
    def matches(request):
        method, address = request.split()
        host, _, path = address.partition("/")
        return allow([Rule.parse(rule)], method, Host.parse(host), normalize(f"/{path}"))

    assert [request for request in allowed + refused if matches(request)] == allowed


@pytest.mark.parametrize("end", ["..%2fy", "..;/y", "..\\y", "%252e%252e/y", "y%00", "y#z"])
def test_a_path_that_servers_read_differently_is_refused(end):
    with pytest.raises(Forbidden, match="disguised dot segment"):
        normalize(f"/x/{end}")


PIECES = ["/", "/x/", "x", "y", ".", "..", "%2e", "%2F", "%25", "2e", "%5c", "\\", ";", "%"]


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_an_allowed_path_stays_in_its_folder_and_a_refusal_names_a_rule_that_works(end):
    try:
        path = normalize(f"/x/{end}")
    except Forbidden:
        return
    host = Host("a", 8443)
    try:
        Egress((Rule.parse("GET a/x/**"),), listed_hosts=None).check("GET", host, path)
    except Forbidden as refusal:
        suggested = refusal.message.split('"')[1]
    else:
        for read in (path, unquote(path), unquote(unquote(path)).replace("\\", "/")):
            assert f"{posixpath.normpath(read)}/".startswith("/x/")
        return
    assert allow([Rule.parse(suggested)], "GET", host, path)


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from([b"to", b"ken", b"token", b"t", b"n", b" "])))
def test_a_secret_is_redacted_wherever_the_stream_is_split(chunks):
    relayed = b"".join(Authorization(secrets=(b"token",)).redact_stream(chunks))
    assert relayed == b"".join(chunks).replace(b"token", b"*****")


@pytest.mark.parametrize(
    ("sandbox", "cause"),
    [
        ({"egress_rules": ["* a.test", "b.test"]}, "egress_rules[1] is not valid. A rule has"),
        ({"egress_rules": ["FETCH a.test"]}, "'FETCH' is not a method"),
        ({"egress_rules": ["GET https://a.test/x"]}, "no https://"),
        ({"egress_rules": ["GET */**"]}, "'*' is not a host"),
        ({"egress_rules": ["GET [::1]"]}, "is not a host"),
        ({"egress_rules": ["GET a%2e.test"]}, "is not a host"),
        ({"egress_rules": ["GET a.test:65536"]}, "is not a host"),
        ({"egress_rules": ["GET a.test/x?y=1"]}, "cannot have a query"),
        ({"egress_rules": ["GET a.test/x**"]}, "whole segment"),
        ({"egress_rules": ["* a.test"] * 201}, "at most 200"),
        ({"type": "none"}, "egress_rules cannot be enforced without a sandbox"),
        ({"git_ssh": [{"key": "k"}]}, "git_ssh cannot be enforced"),
        (credential(type="databricks_cli"), "databricks_cli is not supported"),
        (credential(source={"unix_socket": "/s"}), "source.unix_socket is not supported"),
        (credential(source={}), "exactly one of"),
        (credential(source={"secret": "A", "env": "B"}), "exactly one of"),
        (credential(source={"secret": "${secrets.A}"}), "must be a name"),
        (credential(source={"file": "token"}), "absolute path"),
        (credential(source={"secret": "A", "ttl": 1}), "source.ttl is not a known key"),
        (credential(header="X-Key"), "header is not a known key"),
        (credential(target=None), "target is missing"),
        (credential(targets=["b.test"]), "together with target"),
        (credential(target="*.a.test"), "is not a host"),
        (credential(target="c.test"), "c.test, which egress_rules must allow"),
        (credential() | {"egress_rules": []}, "which egress_rules must allow"),
        (credential(env="HTTPS_PROXY"), "does not set itself"),
        (credential(type="https_basic", username="a:b"), "colon"),
        ({"credential_proxy": [BEARER, BEARER | {"target": "A.test:1/x"}]}, "already has a"),
    ],
)
def test_a_mistake_is_refused_by_name(sandbox, cause):
    with pytest.raises(Invalid) as refused:
        load(files(**sandbox))
    assert cause in refused.value.message


def test_gh_basic_binds_github_and_sets_its_variables():
    entry = {"type": "gh_basic", "source": {"secret": "GITHUB"}}
    given = files(egress_rules=["* *.github.com"], credential_proxy=[entry], allow_network=True)
    loaded = load(given)

    (bound,) = loaded.spec.os_env.sandbox.credential_proxy
    assert bound.hosts == ("github.com", "api.github.com")
    assert bound.variables == ("GH_TOKEN", "GITHUB_TOKEN")
    assert names_used_by(loaded.spec) == {"GITHUB"}
    assert masking.mask(given) == given
    assert "allow_network has no effect" in loaded.warnings[0]


@pytest.mark.parametrize(
    ("rule", "listed", "is_privileged"),
    [
        ("GET a.test:443/x", "a.test", False),
        ("GET *.b.a.test", "*.a.test", False),
        ("GET a.test", "b.test", True),
        ("GET a.test", "a.test:443", True),
        ("GET *.a.test", "a.test", True),
    ],
)
def test_a_user_may_name_only_listed_hosts(rule, listed, is_privileged):
    spec = load(files(egress_rules=[rule])).spec
    assert bool(privileges(spec, lambda: [Host.parse(listed)])) == is_privileged


@pytest.mark.parametrize("source", [{"env": "A"}, {"file": "/a"}, {"command": "a"}])
def test_a_source_on_the_server_is_for_admins(source):
    spec = load(files(**credential(source=source))).spec
    (reason,) = privileges(spec, lambda: [Host("*.test")])
    assert f"source.{next(iter(source))}" in reason


def test_a_policy_that_turns_the_network_off_removes_the_rules():
    sandbox = Sandbox(egress_rules=("* a.test",))
    assert EnforceSandbox().apply(sandbox) == sandbox
    assert EnforceSandbox(allow_network=False).apply(sandbox) == Sandbox()


@pytest.mark.parametrize("page", ["guides/install-packages.md", "reference/network.md"])
def test_the_documented_rules_load_for_a_user_once_their_hosts_are_allowed(page):
    block = re.search(r"^os_env:.*?(?=^```)", (ROOT / "docs" / page).read_text(), re.M | re.S)[0]
    loaded = load({"a.yaml": f"name: a\nprompt: Go.\nexecutor: {{model: gpt-5}}\n{block}".encode()})
    hosts = ("pypi.org", "files.pythonhosted.org", "registry.npmjs.org", "*.github.com")

    assert not loaded.warnings
    assert privileges(loaded.spec)
    assert privileges(loaded.spec, lambda: list(map(Host, hosts))) == []
