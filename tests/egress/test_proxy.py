"""Real clients in a real sandbox, against servers on loopback."""

import base64
import io
import json
import os
import subprocess
import tarfile
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from files.egress.credentials import Credential
from files.workspace import shell
from files.workspace.tree import TreeFolder
from omnigent.core import addresses
from omnigent.core.abort import Abort
from omnigent.core.egress_rules import Host
from sessions_app.agents.spec import OsEnv
from sessions_app.workspaces.layout import prepare_workspace
from tests.support.origin import network, trusting
from tests.support.processes import need
from tests.support.waiting import until

SECRET = "the-real-secret"
STATUS = "curl -s -o /dev/null -w '%{http_code} ' --path-as-is"


def os_env(*rules, **keys):
    return OsEnv(**network(*rules, **keys))


def bound(host, username=None):
    return Credential((Host.parse(host),), lambda host: SECRET, username, ("TOKEN",))


def basic(username):
    return "Basic " + base64.b64encode(f"{username}:{SECRET}".encode()).decode()


@pytest.fixture
def sandbox(tmp_path, monkeypatch):
    """Returns a function that runs a script, with the workspace as its `workspace`."""
    monkeypatch.setattr(addresses, "_tls", trusting)

    def make(*rules, credential=None, listed=None, ceilings=(), **keys):
        tree = TreeFolder(tmp_path / "tree")
        workspace = prepare_workspace(tree, "s", os_env(*rules, **keys), ceilings=ceilings)
        if workspace.egress:
            egress = replace(
                workspace.egress,
                credentials=(credential,) if credential else (),
                listed_hosts=listed and (lambda: [Host.parse(listed)]),
            )
            workspace = replace(workspace, egress=egress)

        def run(script, timeout=60):
            return shell.run(workspace, script, timeout, Abort())

        run.workspace = workspace
        return run

    return make


@pytest.mark.parametrize("tls", [True, False])
def test_only_what_a_rule_allows_arrives(sandbox, serve, tls):
    origin = serve(tls=tls)
    url, run = origin.url, sandbox("GET,HEAD localhost/open/**")

    done = run(f"""
        {STATUS} '{url}/shut/..//open/%61?b=../%2f'; {STATUS} -I {url}/open/
        {STATUS} -I {url}/open/%2e%2e/shut; {STATUS} -d 1 {url}/open/a
        {STATUS} -H 'Host: other' {url}/open/a; {STATUS} -H 'Upgrade: websocket' {url}/open/a
        {STATUS} -p -H 'X-HTTP-Method-Override: DELETE' -H 'X_HTTP_Method: DELETE' \
            -H 'X-Forwarded-Host: other' {url}/open/tunnel
        curl -s '{url}/shut?key=private'""")

    message = (
        f"GET {url}/shut was refused. os_env.sandbox.egress_rules needs a rule such as "
        f'"GET {origin.host}/shut".'
    )
    assert done["stdout"] == f"200 200 403 403 403 403 200 {message}\n"
    assert origin.targets == ["GET /open/a?b=../%2f", "HEAD /open/", "GET /open/tunnel"]
    assert [name for name in origin.received[-1].headers if name.startswith("x")] == []
    assert len(done["network_errors"]) == 5
    assert done["network_errors"][-1] == message


def test_each_request_of_a_connection_and_each_redirect_is_checked(sandbox, origin, serve):
    other = serve()
    origin.redirects["/open/away"] = f"{other.url}/open/a"
    run = sandbox(f"GET {origin.host}/open/**")

    done = run(f"""curl -sL -o /dev/null -o /dev/null -o /dev/null \
        -w '%{{http_code}}:%{{num_connects}} ' {origin.url}/{{open/a,shut,open/away}}""")

    assert done["stdout"] == "200:1 403:0 403:1 "
    assert origin.targets == ["GET /open/a", "GET /open/away"]
    assert other.targets == []


def test_the_proxy_is_the_only_way_out_even_with_allow_network(sandbox, origin):
    done = sandbox("* localhost", allow_network=True)(f"curl -sk --noproxy '*' {origin.url}")
    assert done["exit_code"] == 7  # It could not connect.
    assert origin.received == []


def test_the_sandbox_keeps_its_own_loopback_and_pipes(sandbox):
    done = sandbox("GET packages.invalid")("""
        echo mine > page; python3 -m http.server -b 127.0.0.1 8123 2> /dev/null >&2 &
        until curl -s 127.0.0.1:8123/page; do sleep 0.05; done; yes | head -1""")
    assert (done["stdout"], done["stderr"]) == ("mine\ny\n", "")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"egress_allow_private_destinations": False}, "private address. That needs os_env"),
        ({"listed": "other.invalid"}, "An admin must add localhost:"),
        ({"listed": "localhost:1"}, "An admin must add localhost:"),
        ({"listed": "*.localhost"}, "itself to the allowed hosts"),
        ({"ceilings": [os_env("POST localhost")]}, "The parent agent's"),
        (
            {"ceilings": [os_env("* localhost", egress_allow_private_destinations=False)]},
            "private address",
        ),
    ],
)
def test_a_rule_alone_does_not_reach_a_private_address(sandbox, origin, keys, cause):
    done = sandbox("* localhost", **keys)(f"{STATUS} {origin.url}")
    assert done["stdout"] == "403 "
    assert cause in done["network_errors"][0]
    assert origin.received == []


def test_a_child_gets_no_more_than_its_parent(sandbox, origin):
    fetch = f"{STATUS} -k {origin.url}/a; {STATUS} -k {origin.url}/b"
    narrow, whole = [os_env("GET localhost/a")], [os_env(allow_network=True)]

    assert sandbox("* localhost", ceilings=narrow)(fetch)["stdout"] == "200 403 "
    assert sandbox(allow_network=True, ceilings=narrow)(fetch)["stdout"] == "200 403 "
    assert sandbox("* localhost/b", ceilings=whole)(fetch)["stdout"] == "403 200 "
    assert sandbox("* localhost", ceilings=[os_env()])(fetch)["stdout"] == "000 000 "
    assert sandbox("* localhost").workspace.confined().egress is None


def test_large_bodies_pass_unchanged_in_both_directions(sandbox, origin):
    origin.files["/big"] = data = os.urandom(5_000_000)
    done = sandbox("GET,PUT localhost", credential=bound("localhost"))(f"""
        curl -so big {origin.url}/big; {STATUS} -T big {origin.url}/sized
        {STATUS} -T - {origin.url}/chunked < big; {STATUS} --data-binary @big {origin.url}
        {STATUS} -H Expect: --data-binary @big {origin.url}""")
    assert done["stdout"] == "200 200 403 403 "
    assert [each.body == data for each in origin.received[1:]] == [True, True]


def test_a_failure_is_told_from_a_refusal(sandbox, origin, serve):
    misnamed = serve(host="127.0.0.1")
    done = sandbox("* localhost", credential=bound("localhost"))(f"""
        {STATUS} https://localhost:{misnamed.server_port}; curl -s {origin.url}/cut; echo " $?"
        curl -spm 9 -x $HTTP_PROXY telnet://{origin.host} <<< $'SSH-2.0\\r\\n\\r'""")

    assert done["stdout"].startswith("502 x 18\n")  # 18: the response is incomplete.
    assert misnamed.received == []
    untrusted, cut, other_protocol = done["network_errors"]
    assert "was allowed, but failed: [SSL: CERTIFICATE_VERIFY_FAILED]" in untrusted
    assert "/cut was allowed, but failed" in cut
    assert "Only HTTP/1.1" in other_protocol


def test_nothing_outlives_the_command(sandbox, origin):
    done = sandbox("GET localhost/hang")(f"""
        curl -s '{origin.url}/[1-50]' > /dev/null; echo $SSL_CERT_FILE
        curl -sN {origin.url}/hang > started & until [ -s started ]; do sleep 0.02; done""")

    assert origin.hung_up.wait(30)
    assert len(done["network_errors"]) == 11
    until(lambda: not Path(done["stdout"].strip()).parent.exists(), "the proxy's folder to go")


def test_a_credential_is_added_or_swapped_in_and_never_comes_back(sandbox, origin):
    done = sandbox("* localhost", credential=bound("localhost"))(f"""
        curl -si --compressed {origin.url}; curl -si -H "Authorization: token $TOKEN" {origin.url}
        curl -si -u me:$TOKEN {origin.url}; curl -si -H 'Authorization: mine' {origin.url}
        env; cat $SSL_CERT_FILE""")

    assert origin.authorizations == [f"Bearer {SECRET}", f"token {SECRET}", basic("me"), "mine"]
    assert origin.received[0].headers["accept-encoding"] == "identity"
    assert done["stdout"].count(f"Bearer {'*' * len(SECRET)}") == 2
    assert "TOKEN=oa_cred_" in done["stdout"]
    for hidden in (SECRET, basic("me"), "PRIVATE KEY"):
        assert hidden not in done["stdout"]


def test_a_credential_goes_only_to_its_host_and_only_over_tls(sandbox, origin, serve):
    plain, other = serve(tls=False), serve(host="127.0.0.1")
    origin.redirects["/away"] = other.url
    done = sandbox("* localhost", "* 127.0.0.1", credential=bound("localhost"))(f"""
        {STATUS} {plain.url}; {STATUS} -L {origin.url}/away
        {STATUS} --oauth2-bearer $TOKEN {plain.url}; {STATUS} --oauth2-bearer $TOKEN {other.url}
        {STATUS} -u me:$TOKEN {other.url}; {STATUS} -H "X-Key: $TOKEN" {other.url}""")

    assert done["stdout"] == "200 200 403 403 403 403 "
    assert plain.authorizations == other.authorizations == [None]
    assert "only over TLS" in done["network_errors"][0]
    assert "not for this host" in done["network_errors"][1]


def test_pip_installs_from_a_private_index(sandbox, origin):
    need("/usr/bin/pip")
    wheel, name = io.BytesIO(), "tiny-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("tiny.py", "print('from pip')")
        archive.writestr("tiny-1.0.dist-info/METADATA", "Name: tiny\nVersion: 1.0\n")
        archive.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("tiny-1.0.dist-info/RECORD", "")
    origin.files["/simple/tiny/"] = f'<a href="/files/{name}">{name}</a>'.encode()
    origin.files[f"/files/{name}"] = wheel.getvalue()
    origin.authorization = basic("me")
    script = f"pip install -q --disable-pip-version-check -t lib -i {origin.url}/simple tiny"
    index, credential = "GET localhost/simple/*", bound("localhost", "me")

    refused = sandbox(index, credential=credential)(script)
    run = sandbox(index, "GET localhost/files/**", credential=credential)

    assert f'"GET {origin.host}/files/{name}"' in refused["stderr"]
    assert run(f"{script} && python3 lib/tiny.py")["stdout"] == "from pip\n"


def test_npm_installs_a_scoped_package(sandbox, origin):
    prefixes = [str(Path(need(name)).parent.parent) for name in ("npm", "node")]
    package, manifest = io.BytesIO(), {"name": "@acme/tiny", "version": "1.0.0"}
    with tarfile.open(fileobj=package, mode="w:gz") as archive:
        for name, text in ("package.json", json.dumps(manifest)), ("index.js", "console.log(42)"):
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    version = manifest | {"dist": {"tarball": f"{origin.url}/tiny.tgz"}}
    listing = {"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    origin.files["/@acme%2ftiny"] = json.dumps(manifest | listing).encode()
    origin.files["/tiny.tgz"] = package.getvalue()
    origin.authorization = f"Bearer {SECRET}"

    done = sandbox("GET localhost", credential=bound("localhost"), read_paths=prefixes)(
        f"""
        PATH={prefixes[0]}/bin:{prefixes[1]}/bin:$PATH
        export npm_config_fetch_retries=0 npm_config_update_notifier=false
        npm install --no-audit --registry {origin.url} @acme/tiny >&2 &&
        node -e 'require("@acme/tiny")'""",
        25,
    )

    assert done["stdout"] == "42\n", done["stderr"]
    assert origin.targets == ["GET /@acme%2ftiny", "GET /tiny.tgz"]


def test_git_clones_and_pushes_only_where_it_may(sandbox, origin, tmp_path):
    git = [need("git"), "-C", tmp_path]
    subprocess.run([*git, "init", "-q", "--bare", "app.git"], check=True)
    origin.repositories, origin.authorization = tmp_path, basic("x-access-token")
    credential = bound("localhost", "x-access-token")
    reading = ("GET localhost/app.git/info/refs", "POST localhost/app.git/git-upload-pack")
    push = "git -C app push -q origin HEAD:refs/heads/fix"

    refused = sandbox(*reading, credential=credential)(f"""
        git clone -q {origin.url}/app.git; head -c 2000000 /dev/urandom > app/big
        git -C app add big; git -C app -c user.name=A -c user.email=a@b commit -qm Add; {push}""")
    done = sandbox("GET,POST localhost/app.git/**", credential=credential)(
        f"{push} && git clone -qb fix {origin.url}/app.git again && cmp app/big again/big"
    )

    assert refused["exit_code"] != 0
    assert f'"POST {origin.host}/app.git/git-receive-pack"' in refused["network_errors"][0]
    assert done["exit_code"] == 0, done
